package lab

import (
	"crypto/rand"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// changeNFTables makes the changes of edit in one transaction, inside ns.
func changeNFTables(t T, ns namespaces, edit func(*nftables.Conn)) {
	err := ns.do(func() error {
		conn := &nftables.Conn{}
		edit(conn)
		return conn.Flush()
	})
	require.NoError(t, err)
}

func filterChain(table *nftables.Table, name string, hook *nftables.ChainHook) *nftables.Chain {
	return &nftables.Chain{
		Table:    table,
		Name:     name,
		Type:     nftables.ChainTypeFilter,
		Hooknum:  hook,
		Priority: nftables.ChainPriorityFilter,
	}
}

// drop adds a table that drops, at a hook, each packet that all of matches hold for. Calling undo removes the table.
func drop(t T, ns namespaces, hook *nftables.ChainHook, matches ...match) (undo func()) {
	table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "lab" + rand.Text()[:8]}
	chain := filterChain(table, "block", hook)
	exprs := append(slices.Concat(matches...), &expr.Verdict{Kind: expr.VerdictDrop})
	changeNFTables(t, ns, func(conn *nftables.Conn) {
		conn.AddTable(table)
		conn.AddChain(chain)
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
	})
	return func() {
		changeNFTables(t, ns, func(conn *nftables.Conn) { conn.DelTable(table) })
	}
}

// match is one condition of a rule.
type match = []expr.Any

// Offsets of fields in an IPv4 header.
const (
	lengthOffset      = 2
	checksumOffset    = 10
	sourceOffset      = 12
	destinationOffset = 16
)

// destinationPortOffset holds for both TCP's and UDP's header.
const destinationPortOffset = 2

func matchInputLink(name string) match { return matchMeta(expr.MetaKeyIIFNAME, []byte(name+"\x00")) }

func matchOutputLink(name string) match { return matchMeta(expr.MetaKeyOIFNAME, []byte(name+"\x00")) }

func matchProtocol(protocol byte) match { return matchMeta(expr.MetaKeyL4PROTO, []byte{protocol}) }

func matchMeta(key expr.MetaKey, value []byte) match {
	return match{
		&expr.Meta{Key: key, Register: 1},
		&expr.Cmp{Register: 1, Data: value},
	}
}

func matchSource(prefix netip.Prefix) match { return matchPrefix(sourceOffset, prefix) }

func matchDestination(prefix netip.Prefix) match { return matchPrefix(destinationOffset, prefix) }

func matchPrefix(offset uint32, prefix netip.Prefix) match {
	mask := net.CIDRMask(prefix.Bits(), 32)
	return match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: mask, Xor: make([]byte, 4)},
		&expr.Cmp{Register: 1, Data: prefix.Masked().Addr().AsSlice()},
	}
}

func matchSourceAddress(address netip.Addr) match { return matchAddress(sourceOffset, address) }

func matchDestinationAddress(address netip.Addr) match {
	return matchAddress(destinationOffset, address)
}

func matchAddress(offset uint32, address netip.Addr) match {
	return match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Cmp{Register: 1, Data: address.AsSlice()},
	}
}

func matchDestinationPort(port uint16) match {
	return match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: destinationPortOffset, Len: 2},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
	}
}

func matchLengthAtLeast(bytes uint16) match {
	return match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: lengthOffset, Len: 2},
		&expr.Cmp{Op: expr.CmpOpGte, Register: 1, Data: binary.BigEndian.AppendUint16(nil, bytes)},
	}
}

// matchRandomShare holds for this share of all packets.
func matchRandomShare(percent uint32) match {
	return match{
		&expr.Numgen{Register: 1, Modulus: 100, Type: unix.NFT_NG_RANDOM},
		&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 4, Size: 4},
		&expr.Cmp{Op: expr.CmpOpLt, Register: 1, Data: binary.BigEndian.AppendUint32(nil, percent)},
	}
}
