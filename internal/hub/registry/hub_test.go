package registry

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func server(name string) Hub {
	profile := Profile{PublicKey: name, Endpoint: name + ":51820"}
	return Hub{Name: name, Key: protocol.Fingerprint(name), Profile: profile}
}

func withServerInvite(r Records) (_ Records, text string) {
	made := protocol.NewInvite()
	r.Invites = r.Invites.With(made.ID,
		Invite{ID: made.ID, Hash: made.Hash(), Uses: 1, Server: true, Expires: newYear.Add(time.Minute)})
	return r, made.Text.Reveal()
}

func firstHub() (Records, Pool) {
	first := server("first")
	first.Address, first.Added = netip.MustParseAddr("10.207.0.1"), newYear.Add(time.Hour) // Its clock is ahead.
	return Records{}.WithHub(first), Pool{Own: netip.MustParsePrefix("10.207.0.1/16")}
}

func TestAServersInviteServesOneKeyAndBriefly(t *testing.T) {
	r, pool := firstHub()
	r, invite := withServerInvite(r)
	_, err := r.AdmitHub(server("second"), invite, pool, newYear.Add(2*time.Minute))
	require.ErrorContains(t, err, "expired")
	_, err = r.CheckInvite(invite, newYear)
	require.ErrorContains(t, err, "is for a server")

	r, err = r.AdmitHub(server("second"), invite, pool, newYear)
	require.NoError(t, err)
	assert.Equal(t, "second", r.Roster()[1].Name, "a newcomer never takes the relay over")
	again, err := r.AdmitHub(server("second"), invite, pool, newYear.Add(30*time.Minute))
	require.NoError(t, err)
	assert.Equal(t, r.Roster(), again.Roster())
	_, err = r.AdmitHub(server("third"), invite, pool, newYear)
	require.ErrorContains(t, err, "used up")
	_, err = r.AdmitHub(server("second"), invite, pool, newYear.Add(3*time.Hour))
	require.ErrorContains(t, err, "used up")
}

func TestAServerTakesNothingThatAnotherMachineHas(t *testing.T) {
	r, pool := firstHub()
	r, invite := withServerInvite(r)
	pool.Nodes = []*kube.Node{{Name: "static", Addresses: []netip.Addr{netip.MustParseAddr("10.207.0.2")}}}
	for cause, change := range map[string]func(*Hub){
		"name first is taken":  func(h *Hub) { h.Name = "first" },
		"name static is taken": func(h *Hub) { h.Name = "static" },
		"this WireGuard key":   func(h *Hub) { h.PublicKey = "first" },
		"is at first:51820":    func(h *Hub) { h.Endpoint = "first:51820" },
	} {
		applicant := server("second")
		change(&applicant)
		_, err := r.AdmitHub(applicant, invite, pool, newYear)
		require.ErrorContains(t, err, cause)
	}
	r, err := r.AdmitHub(server("second"), invite, pool, newYear)
	require.NoError(t, err)
	assert.Equal(t, "10.207.0.3", r.Roster()[1].Address.String())
	r, err = r.RemoveHub("first")
	require.NoError(t, err)
	_, err = r.RemoveHub("second")
	require.ErrorContains(t, err, "the only hub")
}

func TestEachHubTakesItsOwnShareFirstAndThenAnyAddress(t *testing.T) {
	r, pool := firstHub()
	pool.Own = netip.MustParsePrefix("10.207.0.1/29")
	r, invite := withServerInvite(r)
	r, err := r.AdmitHub(server("second"), invite, pool, newYear)
	require.NoError(t, err)
	var last []byte
	for _, name := range []string{"a", "b", "c", "d"} {
		r, err = r.AddPeer(name, name, pool, newYear)
		require.NoError(t, err)
		last = append(last, r.Cursor.As4()[3])
	}
	assert.Equal(t, []byte{4, 6, 3, 5}, last)
}

func TestAMemberIsSilentOnlyIfNoHubHearsIt(t *testing.T) {
	const round = 5 * time.Second
	other, self := netip.MustParseAddr("10.207.0.1"), netip.MustParseAddr("10.207.0.3")
	l := Lease{NodeUID: "uid", Member: Member{Address: netip.MustParseAddr("10.207.0.9"), State: NotReady}}
	r, _ := firstHub()
	var hearsay Hearsay
	var v Liveness
	serial := time.Duration(0)
	watch := func(span time.Duration, inTouch, hears bool) {
		for range span / round {
			if inTouch {
				serial++
			}
			word := Word{Serial: serial.String(), Unheard: map[netip.Addr]bool{l.Address: !hears}}
			hearsay = hearsay.After(Hearsay{other: word}, r, self, round)
			v = v.Among(l, hearsay, round).After(l, round, FromInternet)
		}
	}
	watch(time.Hour, true, true)
	assert.Zero(t, v.Silent)
	assert.True(t, v.Unheard(), "it passes on only what it hears itself")
	watch(time.Minute, true, false)
	assert.Equal(t, time.Minute, v.Silent)

	watch(time.Minute, true, true)
	watch(time.Hour, false, true)
	assert.Zero(t, v.Silent, "the hub that is out of touch may hear it yet")
	v.Heard = true
	watch(time.Minute+round, false, true)
	assert.Equal(t, time.Minute, v.Silent, "it has been heard since, so it does not depend on that hub")
}
