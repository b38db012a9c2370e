package firewall

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

func swapTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: SwapTable}
}

type swapSets struct {
	// aliases maps each other worker's address to its alias, and addresses maps it back.
	aliases, addresses *nftables.Set
	// accepting holds our own alias, for as long as the hub's list may be trusted.
	accepting *nftables.Set
	// The packets themselves fill these two.
	busy, direct *nftables.Set
}

func newSwapSets() swapSets {
	kind := nftables.TypeIPAddr
	mapping := func(name string) *nftables.Set {
		return &nftables.Set{Table: swapTable(), Name: name, KeyType: kind, IsMap: true, DataType: kind}
	}
	timed := func(name string, dynamic bool) *nftables.Set {
		return &nftables.Set{Table: swapTable(), Name: name, KeyType: kind, HasTimeout: true, Dynamic: dynamic}
	}
	return swapSets{
		mapping("aliases"), mapping("addresses"), timed("accepting", false), timed("busy", true), timed("direct", true),
	}
}

// clause is a part of a rule. All work in register 1.
type clause = []expr.Any

// field is the offset of an address in the IPv4 header.
type field uint32

const (
	source      field = 12
	destination field = 16
)

func (f field) load() expr.Any {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: uint32(f), Len: 4}
}

// store mends no checksum: see netmap.Alias.
func (f field) store() expr.Any {
	return &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: 1,
		Base: expr.PayloadBaseNetworkHeader, Offset: uint32(f), Len: 4,
	}
}

func (f field) is(op expr.CmpOp, addr []byte) clause {
	return clause{f.load(), &expr.Cmp{Op: op, Register: 1, Data: addr}}
}

// in also loads a map's value: before Linux 6.5, a map cannot be asked without that.
func (f field) in(set *nftables.Set) clause {
	return clause{f.load(), &expr.Lookup{
		SourceRegister: 1, DestRegister: 1, IsDestRegSet: set.IsMap, SetName: set.Name, SetID: set.ID,
	}}
}

func (f field) becomes(addr []byte) clause {
	return clause{&expr.Immediate{Register: 1, Data: addr}, f.store()}
}

// mappedBy ends the rule for an address that the map lacks.
func (f field) mappedBy(set *nftables.Set) clause { return append(f.in(set), f.store()) }

func (f field) notedIn(set *nftables.Set, life time.Duration) clause {
	return clause{f.load(), &expr.Dynset{
		SrcRegKey: 1, SetName: set.Name, SetID: set.ID, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: life,
	}}
}

// icmpHas matches an ICMP packet that has these bytes at an offset.
func icmpHas(offset uint32, data []byte) clause {
	return append(match(unix.IPPROTO_ICMP, 0),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: uint32(len(data))},
		&expr.Cmp{Register: 1, Data: data})
}

func marked(mark pathprobe.Mark) clause { return icmpHas(8, []byte(mark)) }

type swapChain struct {
	*nftables.Chain
	rules [][]clause
}

// chains swap after everything else on the way out, and before defragmentation and conntrack on the way in.
// So flannel, kube-proxy and the operator's firewall never see an alias.
func (s *Swap) chains(sets swapSets) []swapChain {
	hooked := func(name string, hook *nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
		return &nftables.Chain{
			Table: swapTable(), Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: &priority,
		}
	}
	offTunnel := func(key expr.MetaKey) clause {
		return clause{
			&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: linkName(s.Tunnel)},
		}
	}
	own, alias := s.Own.AsSlice(), aliasOf(s.Own)
	accept, drop := clause{&expr.Verdict{Kind: expr.VerdictAccept}}, clause{&expr.Verdict{Kind: expr.VerdictDrop}}
	toAliases := slices.Concat(destination.mappedBy(sets.aliases), source.becomes(alias))
	fromAlias := clause{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: uint32(source), Len: 1},
		&expr.Cmp{Register: 1, Data: netmap.AliasRange().Addr().AsSlice()[:1]},
	}
	return []swapChain{
		{&nftables.Chain{Table: swapTable(), Name: "arrived"}, [][]clause{
			{marked(pathprobe.Direct), icmpHas(0, []byte{byte(ipv4.ICMPTypeEchoReply)}),
				source.notedIn(sets.direct, DirectFor)},
		}},
		{hooked("in", nftables.ChainHookPrerouting, -450), [][]clause{
			{offTunnel(expr.MetaKeyIIFNAME), accept},
			// WireGuard has checked that the source is the alias of the peer that sent it.
			{destination.in(sets.accepting), source.mappedBy(sets.addresses), destination.becomes(own),
				{&expr.Verdict{Kind: expr.VerdictGoto, Chain: "arrived"}}},
			{fromAlias, drop},
			{marked(pathprobe.MarkPrefix), accept},
			{source.in(sets.aliases), source.notedIn(sets.busy, BusyFor)}, // Both ends must call to cross two NATs.
		}},
		{hooked("out", nftables.ChainHookPostrouting, math.MaxInt32), [][]clause{
			{offTunnel(expr.MetaKeyOIFNAME), accept},
			{source.is(expr.CmpOpNeq, own), accept},
			{marked(pathprobe.Direct), toAliases},
			{marked(pathprobe.MarkPrefix), accept}, // Probes are no traffic, or two workers would never fall idle.
			{destination.notedIn(sets.busy, BusyFor), destination.in(sets.direct), toAliases},
		}},
	}
}

// create queues a table that replaces any old one, in one transaction.
func (s *Swap) create(conn *nftables.Conn, sets swapSets) error {
	exists, err := tableExists(conn, swapTable())
	if exists {
		conn.DelTable(swapTable())
	}
	conn.AddTable(swapTable())
	for _, set := range []*nftables.Set{sets.aliases, sets.addresses, sets.accepting, sets.busy, sets.direct} {
		err = errors.Join(err, conn.AddSet(set, nil))
	}
	for _, c := range s.chains(sets) {
		conn.AddChain(c.Chain)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: c.Table, Chain: c.Chain, Exprs: slices.Concat(rule...)})
		}
	}
	return err
}
