package k3s

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
)

func TestANodeIsReadyOnlyInThisBootAndAtOurAddress(t *testing.T) {
	address := netip.MustParseAddr("10.207.0.2")
	here := []netip.Addr{address}
	require.NoError(t, CheckNode(&kube.Node{Ready: true, Addresses: here}, address))
	for want, node := range map[string]kube.Node{
		"since this machine booted": {Ready: true, Addresses: here, BootID: "earlier"},
		"is not Ready\n  no CNI":    {Addresses: here, Reason: "no CNI"},
		"tainted as uninitialized":  {Ready: true, Addresses: here, Uninitialized: true},
		"not 10.207.0.2":            {Ready: true, Addresses: []netip.Addr{address.Next()}},
	} {
		require.ErrorContains(t, CheckNode(&node, address), want)
	}
}
