package quick

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestWorkersChangeTheirRelayAndTheirHubWhenOneIsLost(t *testing.T) {
	hubs := newFakeHubs(t)
	a := hubs.network.NewHost(t, "a")
	b := hubs.network.NewHost(t, "b")
	runA := hubs.join(a, hubs.all[0].Endpoint)
	link := a.Link("wg0").Index
	env := a.Read(lab.InstallEnv)
	a.Serve(":7000", http.NotFoundHandler())

	hubs.change(func() { hubs.size = 3 })
	lab.Eventually(t, "a has joined again", func() bool { return strings.Count(runA.Output(), ready) == 2 })
	assert.Len(t, a.Device("wg0").Peers, 3, "a worker of the single hub learns the roster")
	a.Write("/var/lib/rancher/k3s/agent/etc/k3s-agent-load-balancer.json",
		`{"ServerURL": "https://10.207.0.1:6443", "ServerAddresses": ["10.207.0.1:6443", "10.207.0.2:6443"]}`)

	mend := hubs.hosts[0].CutUplink()
	cut := time.Now()
	runB := hubs.join(b, hubs.all[0].Endpoint, "gone.test", hubs.all[1].Endpoint)
	t.Logf("b has joined after %s", time.Since(cut))
	hubs.awaitUse(1, a, b)
	lab.Eventually(t, "b reaches a", func() bool { return b.Reaches("10.207.1.1:7000") })
	t.Logf("relayed traffic passes after %s", time.Since(cut))

	examined := b.Start("wgjoin", "doctor", "-o", "json")
	now := status(t, a)
	assert.True(t, now.Healthy, "%v", now.Problems)
	assert.Equal(t, "[hub0 (10.207.0.1) at 203.0.113.7:51820, does not answer "+
		"hub1 (10.207.0.2) at 203.0.114.7:51820, answers, relays hub2 (10.207.0.3) at 203.0.115.7:51820, answers]",
		fmt.Sprint(now.Hubs))
	assert.Len(t, now.Warnings, 1)

	var diagnosis report.Diagnosis
	assert.Zero(t, examined.Wait(), examined.Output())
	require.NoError(t, json.Unmarshal([]byte(examined.Stdout()), &diagnosis))
	hub := checkIn(t, diagnosis, doctor.Hub)
	assert.Equal(t, report.Warned, hub.Status)
	assert.Contains(t, hub.Cause, "the hub hub0 at 203.0.113.7:51820 does not answer")
	assert.Equal(t, 1, strings.Count(runA.Output(), "joining again"), "only for the roster")

	runA.Stop(syscall.SIGTERM)
	hubs.join(a, hubs.all[0].Endpoint) // The only hub that its settings name is dead.
	hubs.change(func() { hubs.stale = []netip.Addr{hubs.all[1].Address} })
	hubs.awaitUse(2, a, b)

	mend()
	hubs.awaitRelay(0, a)
	hubs.awaitRelay(0, b)
	lab.Eventually(t, "b reaches a", func() bool { return b.Reaches("10.207.1.1:7000") })
	assert.Equal(t, link, a.Link("wg0").Index)
	assert.Equal(t, env, a.Read(lab.InstallEnv), "k3s keeps its server")
	assert.NotContains(t, runB.Output(), "joining again")
	assert.NotContains(t, runB.Output(), "repair:", "the repair agrees with the choice of relay")
}
