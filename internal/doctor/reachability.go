package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
)

// CheckNames fails if one of the hosts is a name that does not resolve.
func CheckNames(ctx context.Context, hosts ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, AnswerLimit)
	defer cancel()

	detail := "no name needs it"
	for _, host := range hosts {
		if _, err := netip.ParseAddr(host); err == nil {
			continue
		}
		addr, err := resolve.First(ctx, host)
		if err != nil {
			return "", fault.Wrap(err, "cannot resolve "+host,
				"check that name's record, and this machine's /etc/resolv.conf")
		}
		detail = fmt.Sprintf("%s is %s", host, addr)
	}
	return detail, nil
}

// CheckServiceAddress connects to the address at which pods find the API: the first address of the services' range.
func CheckServiceAddress(ctx context.Context, services []netip.Prefix) (string, error) {
	if len(services) == 0 {
		return "", Skip("the services' range is not known")
	}
	ctx, cancel := context.WithTimeout(ctx, AnswerLimit)
	defer cancel()

	const httpsPort = 443
	address := netip.AddrPortFrom(services[0].Masked().Addr().Next(), httpsPort).String()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // Nothing is sent.
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		what := fmt.Sprintf("the API's service address %s cannot be reached from this node, "+
			"so its pods cannot use the API", address)
		const fix = "`kubectl get endpoints kubernetes` must show the server's tunnel address; if not, " +
			"set its advertise-address. If it does, see kube-proxy's lines in k3s's journal here"
		return "", fault.Wrap(err, what, fix)
	}
	return address + " answers", conn.Close()
}

// maxRoundTrip is the usual bound for etcd's peers, and a third of the time at which etcd's own alert rules fire. With
// k3s's heartbeat of 500 ms the members would stay together over a longer path, but every write waits for a round trip.
const maxRoundTrip = 50 * time.Millisecond

// CheckRoundTrip fails if the server of this name is too far from this machine for etcd.
func CheckRoundTrip(name string, rtt time.Duration) error {
	if rtt <= maxRoundTrip {
		return nil
	}
	return &fault.Error{
		What: fmt.Sprintf("a round trip to the server %s takes %s, and etcd wants at most %s",
			name, rtt.Round(time.Millisecond), maxRoundTrip),
		Why: "every write to the cluster waits for it, and k3s supports etcd only within one site",
		Fix: "put all servers in one site; workers may be anywhere",
	}
}
