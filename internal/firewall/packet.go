package firewall

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// Packet is the first IPv4 packet of a connection.
type Packet struct {
	// In is the link on which the packet arrives.
	In string
	// Out is the link on which it leaves, or empty if the packet is for this machine.
	Out string
	// From and To may be zero, for any address.
	From, To netip.Addr
	Port     Port
	// Range, if set, is the range of pods or services that From is in, all of which must be let in.
	Range netip.Prefix
}

// FromRanges returns the same packet from each of these ranges that is IPv4.
func (p Packet) FromRanges(ranges ...netip.Prefix) []Packet {
	var packets []Packet
	for _, prefix := range ranges {
		if !prefix.Addr().Is4() {
			continue
		}
		packet := p
		packet.Range = prefix
		packet.From = prefix.Addr().Next().Next() // The first address is the bridge's, and the second a pod's.
		packets = append(packets, packet)
	}
	return packets
}

// ToPorts returns the same packet for each of these ports.
func (p Packet) ToPorts(ports ...Port) []Packet {
	var packets []Packet
	for _, port := range ports {
		packet := p
		packet.Port = port
		packets = append(packets, packet)
	}
	return packets
}

// meta returns what a meta expression loads for the packet, or nil if that is not known.
func (p Packet) meta(key expr.MetaKey, linkIndex func(string) []byte) []byte {
	switch key {
	case expr.MetaKeyIIFNAME:
		return linkName(p.In)
	case expr.MetaKeyOIFNAME:
		return linkName(p.Out)
	case expr.MetaKeyIIF:
		return linkIndex(p.In)
	case expr.MetaKeyOIF:
		return linkIndex(p.Out)
	case expr.MetaKeyL4PROTO:
		return []byte{p.Port.protocol()}
	case expr.MetaKeyNFPROTO:
		return []byte{unix.NFPROTO_IPV4}
	case expr.MetaKeyMARK:
		return nativeWord(0)
	default:
		return nil
	}
}

// payload returns the field of the packet's headers that an expression loads, or nil if that is not known.
func (p Packet) payload(e *expr.Payload) []byte {
	if e.Base == expr.PayloadBaseTransportHeader && e.Offset == destinationPortOffset {
		return binary.BigEndian.AppendUint16(nil, p.Port.Number)
	}
	if e.Base != expr.PayloadBaseNetworkHeader {
		return nil
	}

	switch e.Offset {
	case ipv4ProtocolOffset:
		return []byte{p.Port.protocol()}
	case ipv4SourceOffset:
		return p.From.AsSlice()
	case ipv4DestinationOffset:
		return p.To.AsSlice()
	default:
		return nil
	}
}

// conntrack returns what a ct expression loads for a first packet, or nil if that is not known.
func conntrack(key expr.CtKey) []byte {
	if key == expr.CtKeySTATE {
		return nativeWord(expr.CtStateBitNEW)
	}
	return nil
}

func nativeWord(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

// matchExtension judges the match extensions that iptables uses most.
func (p Packet) matchExtension(e *expr.Match) testResult {
	anyPort := [2]uint16{0, 65535}
	switch info := e.Info.(type) {
	case *xt.Tcp:
		if info.SrcPorts == anyPort && info.InvFlags == 0 && info.FlagsMask == 0 {
			return matchesIf(p.Port.within(info.DstPorts))
		}
	case *xt.Udp:
		if info.SrcPorts == anyPort && info.InvFlags == 0 {
			return matchesIf(p.Port.within(info.DstPorts))
		}
	case *xt.ConntrackMtinfo3:
		otherTests := xt.ConntrackFlags(info.MatchFlags) &^ (xt.ConntrackState | xt.ConntrackStateAlias)
		if otherTests == 0 && info.InvertFlags == 0 {
			return matchesIf(uint32(info.StateMask)&expr.CtStateBitNEW != 0)
		}
	}

	if e.Name == "comment" {
		return matches
	}
	return mayMatch
}

func (p Port) within(ports [2]uint16) bool { return ports[0] <= p.Number && p.Number <= ports[1] }
