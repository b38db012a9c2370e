package lab

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// drop adds a table that drops what matches at a hook, and returns what removes it.
func drop(t T, ns namespaces, hook *nftables.ChainHook, match ...expr.Any) (undo func()) {
	table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "lab" + rand.Text()[:8]}
	change := func(edit func(*nftables.Conn)) {
		require.NoError(t, ns.do(func() error {
			conn := &nftables.Conn{}
			edit(conn)
			return conn.Flush()
		}))
	}
	change(func(conn *nftables.Conn) {
		chain := conn.AddChain(&nftables.Chain{
			Table:    conn.AddTable(table),
			Name:     "block",
			Type:     nftables.ChainTypeFilter,
			Hooknum:  hook,
			Priority: nftables.ChainPriorityFilter,
		})
		conn.AddRule(&nftables.Rule{
			Table: table, Chain: chain, Exprs: append(match, &expr.Verdict{Kind: expr.VerdictDrop}),
		})
	})
	return func() { change(func(conn *nftables.Conn) { conn.DelTable(table) }) }
}

func matchProtocol(protocol byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}}}
}

func (h *Host) dropAtRouter(match ...expr.Any) (undo func()) {
	return drop(h.t, h.port.network.router, nftables.ChainHookForward,
		append(matchLink(expr.MetaKeyIIFNAME, h.port.name), match...)...)
}

// BlockUDP makes the router drop the UDP that this host sends, until unblock is called.
func (h *Host) BlockUDP() (unblock func()) { return h.dropAtRouter(matchProtocol(unix.IPPROTO_UDP)...) }

// BlockTCP does so for TCP.
func (h *Host) BlockTCP() (unblock func()) { return h.dropAtRouter(matchProtocol(unix.IPPROTO_TCP)...) }

// Partition does so for everything.
func (h *Host) Partition() (heal func()) { return h.dropAtRouter() }

// CutOff makes the router drop all between this host and these addresses, both ways.
func (h *Host) CutOff(others ...netip.Addr) (heal func()) {
	var undo []func()
	for _, other := range others {
		prefix := other.String() + "/32"
		undo = append(undo, h.dropAtRouter(matchPrefix(destination, prefix)...),
			drop(h.t, h.port.network.router, nftables.ChainHookForward,
				append(matchLink(expr.MetaKeyOIFNAME, h.port.name), matchPrefix(source, prefix)...)...))
	}
	return func() {
		for _, one := range undo {
			one()
		}
	}
}

// CutUplink leaves the host its cable, and nothing beyond: not even the router answers.
func (h *Host) CutUplink() (mend func()) {
	router := h.port.network.router
	from := drop(h.t, router, nftables.ChainHookPrerouting, matchLink(expr.MetaKeyIIFNAME, h.port.name)...)
	to := drop(h.t, router, nftables.ChainHookPostrouting, matchLink(expr.MetaKeyOIFNAME, h.port.name)...)
	return func() {
		from()
		to()
	}
}

// SilenceNAT makes the router drop what is sent to its own address, as AWS's NAT gateway does.
func (n *Network) SilenceNAT(t T) { drop(t, n.router, nftables.ChainHookInput) }

// LosePackets makes the router drop this share of the packets from the host, and of those to it.
func (h *Host) LosePackets(percent uint32) {
	for _, key := range []expr.MetaKey{expr.MetaKeyIIFNAME, expr.MetaKeyOIFNAME} {
		drop(h.t, h.port.network.router, nftables.ChainHookForward, append(matchLink(key, h.port.name),
			&expr.Numgen{Register: 1, Modulus: 100, Type: unix.NFT_NG_RANDOM},
			&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 4, Size: 4},
			&expr.Cmp{Op: expr.CmpOpLt, Register: 1, Data: binary.BigEndian.AppendUint32(nil, percent)})...)
	}
}

// Firewall gives the host a rule that drops what arrives on a link for a port, from one address unless that is zero.
func (h *Host) Firewall(
	hook *nftables.ChainHook, link string, protocol byte, port uint16, from netip.Addr,
) (undo func()) {
	match := slices.Concat(matchLink(expr.MetaKeyIIFNAME, link), matchProtocol(protocol), []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
	})
	if from.IsValid() {
		match = append(match, &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4},
			&expr.Cmp{Register: 1, Data: from.AsSlice()})
	}
	return drop(h.t, h.ns, hook, match...)
}

// LimitMTU makes the router silently drop the larger packets that this host sends.
func (h *Host) LimitMTU(mtu int) {
	require.NoError(h.t, h.port.network.router.do(func() error {
		link, err := netlink.LinkByName(h.port.name)
		if err != nil {
			return err
		}
		return netlink.LinkSetMTU(link, mtu)
	}))
}

// SetClock returns the words to put before a command whose wall clock should be off by this much. Called again, it
// steps the clock of those that run.
func (h *Host) SetClock(offset time.Duration) []string {
	const file = "/etc/clock-offset"
	h.Write(file+".new", offset.String())
	h.Do(func() error { return os.Rename(file+".new", file) })
	return []string{Program("tracer"), "-clock", file}
}

// SmallDisk puts a file system of its own at dir. fill takes all of its space, until free is called.
func (h *Host) SmallDisk(dir string) (fill, free func()) {
	h.Do(func() error { return os.MkdirAll(dir, 0o700) })
	h.Do(func() error { return unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m") })
	filler := dir + "/filler"
	return func() {
			err := h.try(func() error { return os.WriteFile(filler, make([]byte, 2<<20), 0o600) })
			require.ErrorIs(h.t, err, unix.ENOSPC)
		}, func() {
			h.Do(func() error { return os.Remove(filler) })
		}
}

// Remount makes the file system at dir read-only, or writable again.
func (h *Host) Remount(dir string, readOnly bool) {
	flags := uintptr(unix.MS_REMOUNT)
	if readOnly {
		flags |= unix.MS_RDONLY
	}
	if err := h.try(func() error { return unix.Mount("", dir, "", flags, "") }); err != nil {
		require.NoError(h.t, fmt.Errorf("remount %s: %w", dir, err))
	}
}
