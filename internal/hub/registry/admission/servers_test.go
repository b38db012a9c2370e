package admission

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func server(name string) registry.Hub {
	profile := registry.Profile{PublicKey: name, Endpoint: name + ":51820"}
	return registry.Hub{Name: name, Key: protocol.Fingerprint(name), Profile: profile}
}

// firstHub returns the records of a hub whose clock is ahead, and for which pass is a server's invite.
func firstHub() registry.Records {
	first := server("first")
	first.Address = pool.Own.Addr()
	first.Added = now.Add(time.Hour)
	return inviting(registry.Invite{Uses: 1, Server: true, Expires: now.Add(time.Minute)}).WithHub(first)
}

func TestAServersInviteServesOneKeyAndBriefly(t *testing.T) {
	records := firstHub()
	invite := pass.Text.Reveal()
	_, err := AdmitHub(records, server("second"), invite, pool, now.Add(2*time.Minute))
	require.ErrorContains(t, err, "expired")
	_, err = CheckInvite(records.Invites, invite, now)
	require.ErrorContains(t, err, "is for a server")
	_, err = CheckServerInvite(inviting(registry.Invite{}).Invites, invite, now)
	require.ErrorContains(t, err, "is for workers")

	records, err = AdmitHub(records, server("second"), invite, pool, now)
	require.NoError(t, err)
	assert.Equal(t, "second", records.Roster()[1].Name, "a newcomer never takes the relay over")
	again, err := AdmitHub(records, server("second"), invite, pool, now.Add(30*time.Minute))
	require.NoError(t, err)
	assert.Equal(t, records.Roster(), again.Roster())
	_, err = AdmitHub(records, server("third"), invite, pool, now)
	require.ErrorContains(t, err, "used up")
	_, err = AdmitHub(records, server("second"), invite, pool, now.Add(3*time.Hour))
	require.ErrorContains(t, err, "used up")
}

func TestAServerTakesNothingThatAnotherMachineHas(t *testing.T) {
	beside := pool
	beside.Nodes = []*kube.Node{{Name: "static", Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.2")}}}
	for cause, change := range map[string]func(*registry.Hub){
		"name first is taken":  func(h *registry.Hub) { h.Name = "first" },
		"name static is taken": func(h *registry.Hub) { h.Name = "static" },
		"this WireGuard key":   func(h *registry.Hub) { h.PublicKey = "first" },
		"is at first:51820":    func(h *registry.Hub) { h.Endpoint = "first:51820" },
	} {
		applicant := server("second")
		change(&applicant)
		_, err := AdmitHub(firstHub(), applicant, pass.Text.Reveal(), beside, now)
		require.ErrorContains(t, err, cause)
	}
	records, err := AdmitHub(firstHub(), server("second"), pass.Text.Reveal(), beside, now)
	require.NoError(t, err)
	assert.Equal(t, "10.0.0.3", records.Roster()[1].Address.String())
}
