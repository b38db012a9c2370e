package address

import (
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// maxFreed bounds what is stored of the order in which addresses were freed. An address that drops out has been free
// for longer than all that stay.
const maxFreed = 4096

// Free notes that an address has been given back.
func Free(freed registry.FreedAddresses, addr netip.Addr) registry.FreedAddresses {
	var newest uint64
	for _, number := range freed.All() {
		newest = max(newest, number)
	}
	if freed.Len() >= maxFreed {
		oldest, _ := freedFirst(freed, netip.Addr.IsValid)
		freed = freed.Without(oldest.String())
	}
	return freed.With(addr.String(), newest+1)
}

// freedFirst returns the usable address that has been free for longest.
func freedFirst(freed registry.FreedAddresses, usable func(netip.Addr) bool) (netip.Addr, bool) {
	var oldest netip.Addr
	var oldestNumber uint64
	for text, number := range freed.All() {
		if oldest.IsValid() && number >= oldestNumber {
			continue
		}
		if addr, err := netip.ParseAddr(text); err == nil && usable(addr) {
			oldest = addr
			oldestNumber = number
		}
	}
	return oldest, oldest.IsValid()
}
