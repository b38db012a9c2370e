package leasing

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

func newTemplate(hubs Hubs) *Template {
	settings := config.Config{
		PublicAddress: "vps.test", Port: 51820, Address: hubfake.Range(), MTU: 1420, APIPort: 6443,
	}
	return NewTemplate(config.Hub{Config: settings, Identity: config.NewIdentity("")}, hubs)
}

func TestASingleHubsLeaseHasNoRoster(t *testing.T) {
	hubs := &hubfake.Hubs{}
	template := newTemplate(hubs)
	want := template.cfg.Lease()
	want.Address = netip.MustParsePrefix("10.207.0.9/16")
	assert.Equal(t, want, template.At(hubfake.Address(9)))

	arriving := hubfake.Hub("other", 2, "198.51.100.7:51820")
	arriving.State = registry.Arriving
	hubs.SetOthers(arriving)
	assert.Equal(t, want, template.At(hubfake.Address(9)), "a hub that is still joining serves no worker")
}

func TestALeaseHasEveryHubAndTheSmallestMTU(t *testing.T) {
	hubs := &hubfake.Hubs{}
	template := newTemplate(hubs)
	other := hubfake.Hub("other", 2, "198.51.100.7:51820")
	other.MTU = 1380
	hubs.SetOthers(other)

	lease := template.Common()
	require.Len(t, lease.Roster, 2)
	assert.Equal(t, []netip.Prefix{hubfake.Range().Masked()}, lease.Peers[0].AllowedIPs)
	assert.Equal(t, []netip.Prefix{netip.PrefixFrom(other.Address, 32)}, lease.Peers[1].AllowedIPs)
	assert.Equal(t, "https://10.207.0.2:6443", lease.Roster[1].Server)
	assert.Equal(t, []string{"vps.test:51820", "198.51.100.7:51820"}, lease.Hubs)
	assert.Equal(t, 1380, lease.MTU)
	assert.Same(t, lease, template.Common())
}
