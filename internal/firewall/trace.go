package firewall

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Packet is the first IPv4 packet of a connection.
type Packet struct {
	In string
	// Out is empty for a packet that is for this machine.
	Out string
	// From and To may be zero, for any address.
	From, To netip.Addr
	Port     Port
	// Range, if set, is the range of pods or services that From is in, all of which must be let in.
	Range netip.Prefix
}

// FromRanges returns the same packet from each of these ranges that is IPv4.
func (p Packet) FromRanges(ranges ...netip.Prefix) (packets []Packet) {
	for _, p.Range = range ranges {
		p.From = p.Range.Addr().Next().Next()
		if p.From.Is4() {
			packets = append(packets, p)
		}
	}
	return packets
}

// ToPorts returns the same packet for each of these ports.
func (p Packet) ToPorts(ports ...Port) (packets []Packet) {
	for _, p.Port = range ports {
		packets = append(packets, p)
	}
	return packets
}

// Blocker returns the nftables chain that is sure to drop p. A rule that cannot be
// judged may match or not, so a packet that has any way through counts as passing.
func Blocker(p Packet) (chain Chain, blocked bool, err error) {
	t := tracer{conn: &nftables.Conn{}, packet: p, seen: map[Chain]outcomes{}}
	chains, err := t.conn.ListChains()
	if err != nil {
		return chain, false, classify(err)
	}
	hook := nftables.ChainHookInput
	if p.Out != "" {
		hook = nftables.ChainHookForward
	}
	for _, c := range chains {
		if !hooked(c, hook, false) {
			continue
		}
		possible := t.walk(c.Table, c.Name)
		if possible&accepted == 0 && (possible&returned == 0 || dropsByPolicy(c)) {
			return describe(c), true, nil
		}
	}
	return chain, false, nil
}

// outcomes is the set of things that may happen to the packet.
type outcomes uint8

const (
	accepted outcomes = 1 << iota
	dropped
	returned
	nextRule
)

type tracer struct {
	conn   *nftables.Conn
	packet Packet
	seen   map[Chain]outcomes
}

// walk needs no limit on depth: the kernel refuses loops.
func (t *tracer) walk(table *nftables.Table, name string) (possible outcomes) {
	chain := &nftables.Chain{Table: table, Name: name}
	if known, found := t.seen[describe(chain)]; found {
		return known
	}
	defer func() { t.seen[describe(chain)] = possible }()
	rules, err := t.conn.GetRules(table, chain)
	if err != nil {
		return accepted
	}
	for _, rule := range rules {
		next := t.apply(table, rule)
		possible |= next &^ nextRule
		if next&nextRule == 0 {
			return possible
		}
	}
	return possible | returned
}

func (t *tracer) apply(table *nftables.Table, rule *nftables.Rule) (possible outcomes) {
	var value []byte // what was loaded last; nil if that is not known
	for _, e := range rule.Exprs {
		matches, known := true, true
		switch e := e.(type) {
		case *expr.Meta, *expr.Payload, *expr.Ct:
			value = t.packet.load(e)
			continue
		case *expr.Bitwise:
			value = mask(value, e)
			continue
		case *expr.Counter, *expr.Log:
		case *expr.Cmp:
			known = len(value) >= len(e.Data)
			if known {
				matches = compare(e.Op, bytes.Compare(value[:len(e.Data)], e.Data))
			}
		case *expr.Range:
			inside := bytes.Compare(value, e.FromData) >= 0 && bytes.Compare(value, e.ToData) <= 0
			matches, known = inside == (e.Op == expr.CmpOpEq), value != nil
		case *expr.Lookup:
			if e.IsDestRegSet { // a verdict map
				return accepted | nextRule
			}
			matches, known = t.inSet(table, e, value)
		case *expr.Match:
			matches, known = t.packet.match(e)
		case *expr.Verdict:
			return possible | t.follow(table, e)
		case *expr.Reject:
			return possible | dropped
		case *expr.Target:
			if e.Name == "REJECT" {
				return possible | dropped
			}
		case *expr.Queue:
			return accepted | nextRule
		default:
			known = false
		}
		value = nil
		if !known {
			possible = nextRule
		} else if !matches {
			break
		}
	}
	return nextRule
}

func (t *tracer) follow(table *nftables.Table, verdict *expr.Verdict) outcomes {
	switch verdict.Kind {
	case expr.VerdictDrop:
		return dropped
	case expr.VerdictReturn:
		return returned
	case expr.VerdictContinue:
		return nextRule
	case expr.VerdictGoto:
		return t.walk(table, verdict.Chain)
	case expr.VerdictJump:
		inner := t.walk(table, verdict.Chain)
		if inner&returned != 0 {
			return inner&^returned | nextRule
		}
		return inner
	default:
		return accepted
	}
}

func (t *tracer) inSet(table *nftables.Table, lookup *expr.Lookup, value []byte) (matches, known bool) {
	set, err := t.conn.GetSetByName(table, lookup.SetName)
	if err != nil || value == nil || set.Interval {
		return false, false
	}
	elements, err := t.conn.GetSetElements(set)
	if err != nil || len(elements) > 0 && len(elements[0].Key) != len(value) { // The key joins several values.
		return false, false
	}
	found := slices.ContainsFunc(elements, func(e nftables.SetElement) bool { return bytes.Equal(e.Key, value) })
	return found != lookup.Invert, true
}

func compare(op expr.CmpOp, order int) bool {
	return map[expr.CmpOp]bool{
		expr.CmpOpEq: order == 0, expr.CmpOpNeq: order != 0,
		expr.CmpOpLt: order < 0, expr.CmpOpLte: order <= 0,
		expr.CmpOpGt: order > 0, expr.CmpOpGte: order >= 0,
	}[op]
}

func mask(value []byte, e *expr.Bitwise) []byte {
	if len(value) < len(e.Mask) || len(e.Xor) != len(e.Mask) {
		return nil
	}
	masked := make([]byte, len(e.Mask))
	for i := range masked {
		masked[i] = value[i]&e.Mask[i] ^ e.Xor[i]
	}
	return masked
}

// load returns the bytes that an expression reads from the packet, or nil if they are not known.
func (p Packet) load(e expr.Any) []byte {
	word := func(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }
	index := func(name string) []byte {
		if link, _ := netdump.Link(name); link != nil {
			return word(uint32(link.Attrs().Index))
		}
		return nil
	}
	switch e := e.(type) {
	case *expr.Meta:
		return map[expr.MetaKey][]byte{
			expr.MetaKeyIIFNAME: linkName(p.In), expr.MetaKeyOIFNAME: linkName(p.Out),
			expr.MetaKeyIIF: index(p.In), expr.MetaKeyOIF: index(p.Out),
			expr.MetaKeyL4PROTO: {p.Port.protocol()}, expr.MetaKeyNFPROTO: {unix.NFPROTO_IPV4},
			expr.MetaKeyMARK: word(0),
		}[e.Key]
	case *expr.Ct:
		if e.Key == expr.CtKeySTATE {
			return word(expr.CtStateBitNEW)
		}
	case *expr.Payload:
		type field struct {
			base   expr.PayloadBase
			offset uint32
		}
		return map[field][]byte{
			{expr.PayloadBaseNetworkHeader, 9}:   {p.Port.protocol()},
			{expr.PayloadBaseNetworkHeader, 12}:  p.From.AsSlice(),
			{expr.PayloadBaseNetworkHeader, 16}:  p.To.AsSlice(),
			{expr.PayloadBaseTransportHeader, 2}: binary.BigEndian.AppendUint16(nil, p.Port.Number),
		}[field{e.Base, e.Offset}]
	}
	return nil
}

// match judges the extensions that iptables uses most.
func (p Packet) match(e *expr.Match) (matches, known bool) {
	anyPort := [2]uint16{0, 65535}
	within := func(ports [2]uint16) bool { return ports[0] <= p.Port.Number && p.Port.Number <= ports[1] }
	switch info := e.Info.(type) {
	case *xt.Tcp:
		return within(info.DstPorts), info.SrcPorts == anyPort && info.InvFlags == 0 && info.FlagsMask == 0
	case *xt.Udp:
		return within(info.DstPorts), info.SrcPorts == anyPort && info.InvFlags == 0
	case *xt.ConntrackMtinfo3:
		others := xt.ConntrackFlags(info.MatchFlags) &^ (xt.ConntrackState | xt.ConntrackStateAlias)
		return uint32(info.StateMask)&expr.CtStateBitNEW != 0, others == 0 && info.InvertFlags == 0
	}
	return true, e.Name == "comment"
}
