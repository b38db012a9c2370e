package checks

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// checkPublicAddress calls an address that is none of this machine's, since a NAT or a floating address may lead here.
func (f *found) checkPublicAddress(e doctor.Exam) (string, error) {
	const fix = "give the address at which workers reach this machine with: wgjoin hub init --public-address ADDRESS"
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	name := f.config.PublicAddress
	addrs, err := resolve.LastGood{}.Lookup(ctx, name)
	switch {
	case err != nil:
		return "", err
	case slices.ContainsFunc(addrs, netip.Addr.IsLoopback): // /etc/hosts often has the machine's own name so.
		return "", doctor.Warn(fault.New("here, "+name+" is a loopback address, which says nothing of what workers get",
			"if it is a name, check its record from another machine; otherwise "+fix))
	case slices.ContainsFunc(addrs, netdump.IsLocal):
		return name + " is this machine's", nil
	}
	ours := []protocol.Fingerprint{f.config.Keys.Fingerprint(), f.config.PreviousFingerprint()}
	client := protocol.NewClient(f.config.Endpoint(), ours, protocol.NewKeys())
	defer client.Close()
	_, err = protocol.StatusRoute.Post(ctx, client, struct{}{})
	failure := fault.New("the public address "+name+" is not this machine's", fix)
	own := f.publicAddresses(addrs[0].Is4())
	switch {
	case err == nil:
		return name + " leads to this hub", nil
	case fault.Has(err, fault.WrongHub):
		failure.Why = "another hub answers there"
	case len(own) > 0:
		failure.Why = "nothing answers there for this hub, and this machine has " + strings.Join(own, ", ")
		return "", e.Unless(failure, doctor.Service)
	default:
		failure.Why = "this machine is behind a NAT, and that cannot be tested from here"
		failure.Fix = fmt.Sprintf("see that the NAT passes TCP and UDP %d on to it; or %s", f.config.Port, fix)
		return "", doctor.Warn(failure)
	}
	return "", failure
}

// publicAddresses returns this machine's of one family.
func (f *found) publicAddresses(ipv4 bool) (own []string) {
	addresses, _ := netdump.Addresses(nil) // With none known, the check only warns.
	cluster := slices.Concat(f.config.PodRanges, f.config.ServiceRanges, f.config.Addresses())
	for _, address := range addresses {
		addr := netdump.Prefix(address.IPNet).Addr()
		inner := slices.ContainsFunc(cluster, func(r netip.Prefix) bool { return r.Contains(addr) })
		if netdump.IsPublic(addr) && addr.Is4() == ipv4 && !inner {
			own = append(own, addr.String())
		}
	}
	return own
}
