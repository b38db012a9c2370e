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

const addressFix = "give the address at which workers reach this machine with: wgjoin hub init --public-address ADDRESS"

// checkPublicAddress calls an address that is none of this machine's, since a NAT or a floating address may lead here.
func (m machineChecks) checkPublicAddress(e doctor.Exam) (string, error) {
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	name := m.cfg.PublicAddress
	addrs, err := resolve.LastGood{}.Lookup(ctx, name)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(addrs, netip.Addr.IsLoopback) { // /etc/hosts often has the machine's own name so.
		return "", doctor.Warn(fault.New("here, "+name+" is a loopback address, which says nothing of what workers get",
			"if it is a name, check its record from another machine; otherwise "+addressFix))
	}
	if slices.ContainsFunc(addrs, netdump.IsLocal) {
		return name + " is this machine's", nil
	}

	err = m.callSelf(ctx)
	if err == nil {
		return name + " leads to this hub", nil
	}
	failure := fault.New("the public address "+name+" is not this machine's", addressFix)
	if fault.Has(err, fault.WrongHub) {
		failure.Why = "another hub answers there"
		return "", failure
	}
	own, err := m.publicAddresses(addrs[0].Is4())
	if err != nil {
		return "", err
	}
	if len(own) > 0 {
		failure.Why = "nothing answers there for this hub, and this machine has " + strings.Join(own, ", ")
		return "", e.UnlessCausedBy(failure, doctor.Service)
	}
	failure.Why = "this machine is behind a NAT, and that cannot be tested from here"
	failure.Fix = fmt.Sprintf("see that the NAT passes TCP and UDP %d on to it; or %s", m.cfg.Port, addressFix)
	return "", doctor.Warn(failure)
}

// callSelf fails unless a hub with this hub's key answers at the public address.
func (m machineChecks) callSelf(ctx context.Context) error {
	ours := []protocol.Fingerprint{m.cfg.Keys.Fingerprint(), m.cfg.PreviousFingerprint()}
	client := protocol.NewClient(m.cfg.Endpoint(), ours, protocol.NewKeys())
	defer client.Close()
	_, err := protocol.StatusRoute.Post(ctx, client, struct{}{})
	return err
}

// publicAddresses returns this machine's, of one family.
func (m machineChecks) publicAddresses(ipv4 bool) ([]string, error) {
	addresses, err := netdump.Addresses(nil)
	if err != nil {
		return nil, err
	}
	clusterRanges := slices.Concat(m.cfg.PodRanges, m.cfg.ServiceRanges, m.cfg.Addresses())
	var public []string
	for _, address := range addresses {
		addr := netdump.Prefix(address.IPNet).Addr()
		inCluster := slices.ContainsFunc(clusterRanges, func(r netip.Prefix) bool { return r.Contains(addr) })
		if netdump.IsPublic(addr) && addr.Is4() == ipv4 && !inCluster {
			public = append(public, addr.String())
		}
	}
	return public, nil
}
