package link

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/address"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

func TestTheLinkWantsWorkersPeopleAndOtherHubs(t *testing.T) {
	leaving := hubfake.Lease("leaving", 3)
	leaving.State = registry.Leaving
	records := hubfake.Records(hubfake.Lease("worker", 2), leaving, laptop())
	roster := []registry.Hub{hubfake.Hub("self", 1, "a.test:1"), hubfake.Hub("other", 5, "b.test:1")}
	network := address.Network{Own: hubfake.Range(), Own6: netip.MustParsePrefix("fd07::1/64")}

	got := map[string]string{}
	for key, peer := range WantedPeers(records, roster, network) {
		assert.Equal(t, hubfake.WireGuardKey(peer.Name), key)
		got[peer.Name] = fmt.Sprintf("%v %q %v", peer.AllowedIPs, peer.Endpoint, peer.Keepalive)
	}
	assert.Equal(t, map[string]string{
		"worker": `[10.207.0.2/32 fd07::2/128] "" 0s`,
		"laptop": `[10.207.0.9/32 fd07::9/128] "" 0s`,
		"other":  `[10.207.0.5/32 fd07::5/128] "b.test:1" 25s`,
	}, got)
}

func TestUpdatesThatReadOnlyTheChangesEndAtTheWantedPeers(t *testing.T) {
	network := address.Network{Own: hubfake.Range()}
	rapid.Check(t, func(t *rapid.T) {
		device := &hubfake.Device{}
		writer := peerWriter{link: Link{device: device, network: network}}
		var records registry.Records
		name := rapid.SampledFrom([]string{"a", "b", "c"})
		number := rapid.IntRange(2, 5)
		add := func(holder registry.Holder) {
			if !records.HasRival(holder) {
				records = records.Grant(holder)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"join": func(t *rapid.T) { add(hubfake.Lease(name.Draw(t, "name"), number.Draw(t, "number"))) },
			"add a person": func(t *rapid.T) {
				lease := hubfake.Lease(name.Draw(t, "name"), number.Draw(t, "number"))
				add(registry.Peer{Name: lease.Name, Address: lease.Address, PublicKey: lease.WireGuardKey})
			},
			"leave": func(t *rapid.T) {
				lease, _ := records.ByName(name.Draw(t, "name"))
				records = records.StartRemoval(lease.Key, registry.Reaped, "")
			},
			"go": func(t *rapid.T) {
				who := name.Draw(t, "name")
				if lease, found := records.ByName(who); found {
					records = records.Without(lease)
				} else if person, found := records.Peers.Get(who); found {
					records = records.Without(person)
				}
			},
			"apply": func(t *rapid.T) {
				_, err := writer.update(records, nil)
				require.NoError(t, err)
				want := map[wgtypes.Key][]netip.Prefix{}
				for key, peer := range WantedPeers(records, nil, network) {
					want[key] = peer.AllowedIPs
				}
				have := map[wgtypes.Key][]netip.Prefix{}
				for _, key := range device.Keys() {
					peer, _ := device.Peer(key)
					have[key] = allowedIPs(peer)
				}
				require.Equal(t, want, have)
			},
		})
	})
}
