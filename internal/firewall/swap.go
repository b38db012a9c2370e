package firewall

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"

	"github.com/wgjoin/wgjoin/internal/netmap"
)

const (
	// DirectFor is how long an answered probe keeps traffic on a direct path. The kernel
	// counts it down, so the traffic returns to the hub even if wgjoin has died.
	DirectFor = 2 * time.Second
	// BusyFor is how long a packet to or from a worker counts as traffic.
	BusyFor = 10 * time.Second
	// elementsAtOnce keeps a message within netlink's limits.
	elementsAtOnce = 500
)

// SwapTable is the name of Swap's table.
const SwapTable = "wgjoin-direct"

// Swap is the table that puts packets on direct paths, by swapping addresses for their aliases.
// docs/direct-paths.md explains it. Its methods must not run concurrently. Close it after use.
type Swap struct {
	Tunnel string
	Own    netip.Addr

	conn *nftables.Conn
	// known are the addresses in the table's maps. It is nil until the table has been made.
	known map[netip.Addr]bool
}

// use keeps one connection, since closing one after a change makes the kernel wait for every CPU.
func (s *Swap) use(work func(*nftables.Conn) error) (err error) {
	if s.conn == nil {
		s.conn, err = nftables.New(nftables.AsLasting())
		if err != nil {
			return classify(err)
		}
	}
	err = work(s.conn)
	if err != nil { // Replies may be left unread.
		s.Close()
		s.known = nil
	}
	return err
}

// Close leaves the table in the kernel.
func (s *Swap) Close() {
	if s.conn != nil {
		_ = s.conn.CloseLasting()
		s.conn = nil
	}
}

// Whole reports whether the table that Apply made is still there with all its rules.
func (s *Swap) Whole() bool {
	return s.known != nil && s.use(func(conn *nftables.Conn) error {
		for _, c := range s.chains(newSwapSets()) {
			if have, err := conn.GetRules(c.Table, c.Chain); err != nil || len(have) != len(c.rules) {
				return errors.New("the table has been changed")
			}
		}
		return nil
	}) == nil
}

// Apply makes the table if it is not whole, and lets these workers use direct paths for a time.
func (s *Swap) Apply(workers []netip.Addr, life time.Duration) error {
	whole := s.Whole()
	return s.use(func(conn *nftables.Conn) error {
		sets, wanted := newSwapSets(), make(map[netip.Addr]bool, len(workers))
		if !whole {
			s.known = map[netip.Addr]bool{}
			if err := s.create(conn, sets); err != nil {
				return err
			}
		}
		for _, addr := range workers {
			wanted[addr] = true
		}
		gone := slices.DeleteFunc(slices.Collect(maps.Keys(s.known)), func(a netip.Addr) bool { return wanted[a] })
		added := slices.DeleteFunc(slices.Clone(workers), func(a netip.Addr) bool { return s.known[a] })
		s.known = wanted
		conn.FlushSet(sets.accepting)
		own := []nftables.SetElement{{Key: aliasOf(s.Own), Timeout: life}}
		return errors.Join(conn.SetAddElements(sets.accepting, own),
			sets.change(conn, gone, false), sets.change(conn, added, true), conn.Flush())
	})
}

func aliasOf(addr netip.Addr) []byte {
	alias, _ := netmap.Alias(addr)
	return alias.AsSlice()
}

// change adds workers to both maps, or deletes them.
func (sets swapSets) change(conn *nftables.Conn, workers []netip.Addr, add bool) error {
	for chunk := range slices.Chunk(workers, elementsAtOnce) {
		var aliases, addresses []nftables.SetElement
		for _, addr := range chunk {
			there, back := nftables.SetElement{Key: addr.AsSlice()}, nftables.SetElement{Key: aliasOf(addr)}
			if add {
				there.Val, back.Val = back.Key, there.Key
			}
			aliases, addresses = append(aliases, there), append(addresses, back)
		}
		edit := conn.SetDeleteElements
		if add {
			edit = conn.SetAddElements
		}
		if err := errors.Join(edit(sets.aliases, aliases), edit(sets.addresses, addresses), conn.Flush()); err != nil {
			return err
		}
	}
	return nil
}

// Busy returns the addresses that have had traffic within BusyFor. It fails if the table is gone.
func (s *Swap) Busy() ([]netip.Addr, error) { return s.read(newSwapSets().busy) }

// Direct returns the addresses whose packets take a direct path now.
func (s *Swap) Direct() ([]netip.Addr, error) { return s.read(newSwapSets().direct) }

func (s *Swap) read(set *nftables.Set) (addresses []netip.Addr, _ error) {
	err := s.use(func(conn *nftables.Conn) error {
		elements, err := conn.GetSetElements(set)
		for _, element := range elements {
			addr, _ := netip.AddrFromSlice(element.Key)
			addresses = append(addresses, addr)
		}
		return err
	})
	return addresses, err
}

// Remove deletes the table, and reports whether there was one.
func (s *Swap) Remove() (existed bool, _ error) {
	s.known = nil
	err := s.use(func(conn *nftables.Conn) (err error) {
		existed, err = tableExists(conn, swapTable())
		if existed {
			conn.DelTable(swapTable())
		}
		return errors.Join(err, conn.Flush())
	})
	if errors.Is(err, ErrUnavailable) {
		return false, nil
	}
	return existed, err
}
