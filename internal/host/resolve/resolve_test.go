package resolve

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errNoSuchHost = errors.New("no such host")

// fakeDNS gives the same answer for every name. Without addresses, it fails.
type fakeDNS struct {
	addresses []string
	takes     time.Duration
}

func (d fakeDNS) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	select {
	case <-time.After(d.takes):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if len(d.addresses) == 0 {
		return nil, errNoSuchHost
	}

	var addrs []netip.Addr
	for _, address := range d.addresses {
		addrs = append(addrs, netip.MustParseAddr(address))
	}
	return addrs, nil
}

func TestTheLastGoodAddressComesFirstAndStandsInForDNS(t *testing.T) {
	last := LastGood{Host: "hub.test", Address: netip.MustParseAddr("192.0.2.2")}
	both := []string{"::ffff:192.0.2.1", "::ffff:192.0.2.2"}
	tests := []struct {
		name, host string
		dns        fakeDNS
		want       string
		took       time.Duration
	}{
		{name: "still listed", host: "hub.test", dns: fakeDNS{addresses: both}, want: "[192.0.2.2 192.0.2.1]"},
		{name: "no longer listed", host: "hub.test", dns: fakeDNS{addresses: both[:1]}, want: "[192.0.2.1]"},
		{name: "DNS fails", host: "hub.test", want: "[192.0.2.2]"},
		{
			name: "DNS is slow",
			host: "hub.test",
			dns:  fakeDNS{addresses: both, takes: time.Minute},
			want: "[192.0.2.2]",
			took: 1500 * time.Millisecond,
		},
		{
			name: "another name waits for DNS",
			host: "other.test",
			dns:  fakeDNS{addresses: both, takes: time.Minute},
			want: "[192.0.2.1 192.0.2.2]",
			took: time.Minute,
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				addrs, err := last.lookup(t.Context(), test.dns, test.host)
				require.NoError(t, err)
				assert.Equal(t, test.want, fmt.Sprint(addrs))
				assert.Equal(t, test.took, time.Since(began))
			})
		})
	}

	_, err := last.lookup(t.Context(), fakeDNS{}, "other.test")
	require.ErrorIs(t, err, errNoSuchHost)
	_, err = LastGood{Host: "hub.test"}.lookup(t.Context(), fakeDNS{}, "hub.test")
	require.ErrorIs(t, err, errNoSuchHost)
}

func TestEndpointsNeedAHostAndAPortsNumber(t *testing.T) {
	dns := fakeDNS{addresses: []string{"192.0.2.1", "2001:db8::1"}}
	endpoints, err := LastGood{}.endpoints(t.Context(), dns, "hub.test:51820")
	require.NoError(t, err)
	assert.Equal(t, "[192.0.2.1:51820 [2001:db8::1]:51820]", fmt.Sprint(endpoints))

	for _, address := range []string{"hub.test", "hub.test:", "hub.test:https", "hub.test:65536"} {
		_, err := LastGood{}.endpoints(t.Context(), dns, address)
		require.Error(t, err, address)
	}
}
