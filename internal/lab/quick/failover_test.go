package quick

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// playedHubs are three hosts that play a cluster's hubs, so that a test can say what each of them knows.
type playedHubs struct {
	t         *testing.T
	network   *lab.Network
	keys      protocol.Keys
	hosts     []*lab.Host
	all       []protocol.Hub
	ca, token string

	mu sync.Mutex
	// size is how many of all are in the roster.
	size    int
	behind  []netip.Addr
	workers map[protocol.Fingerprint]protocol.Worker
	// polled is the hub that each worker has last asked for the list, by name.
	polled   map[string]int
	revision uint64
}

func playHubs(t *testing.T) *playedHubs {
	p := &playedHubs{
		t: t, network: lab.NewNetwork(t), keys: protocol.NewKeys(), size: 1,
		workers: map[protocol.Fingerprint]protocol.Worker{}, polled: map[string]int{},
	}
	for i := range 3 {
		name, public, key := fmt.Sprint("hub", i), fmt.Sprintf("203.0.%d.7", 113+i), lab.NewKey(t)
		h, address := p.network.Internet(public).NewHost(t, name), netip.AddrFrom4([4]byte{10, 207, 0, byte(1 + i)})
		h.StartWireGuard("wg0", wgtypes.Config{PrivateKey: &key, ListenPort: new(51820)}, address.String()+"/16")
		h.Must("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
		if i > 0 {
			h.CopyFrom(p.hosts[0], "/var/lib/rancher/k3s/server")
		}
		h.Start("k3s", "server", "--disable-agent", "--node-ip="+address.String())
		p.token, p.ca = lab.Administer(h).Token(), h.Read("/var/lib/rancher/k3s/server/tls/server-ca.crt")
		p.hosts, p.all = append(p.hosts, h), append(p.all, protocol.Hub{
			Name: name, Address: address, PublicKey: key.PublicKey().String(), Endpoint: public + ":51820",
			Server: fmt.Sprintf("https://%s:6443", address),
		})
		p.serve(i)
	}
	return p
}

func (p *playedHubs) serve(hub int) {
	certificate, err := p.keys.Certificate()
	require.NoError(p.t, err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			protocol.Request
			protocol.PeersRequest
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		key := protocol.FingerprintOf(r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
		var reply any = protocol.Status{Time: time.Now()}
		switch r.URL.Path {
		case string(protocol.EnrolRoute):
			reply = p.enrol(hub, key, request.Request)
		case string(protocol.PeersRoute):
			reply = p.peers(r.Context(), hub, key, request.PeersRequest)
		}
		if _, refused := reply.(*fault.Error); refused {
			w.WriteHeader(http.StatusConflict)
		}
		_ = json.NewEncoder(w).Encode(reply)
	})
	p.t.Cleanup(func() { _ = server.Close() })
	p.hosts[hub].Do(func() error {
		listener, err := tls.Listen("tcp", ":51820", config)
		if err == nil {
			go func() { _ = server.Serve(listener) }()
		}
		return err
	})
}

func (p *playedHubs) lease(hub int, address netip.Addr) *protocol.Lease {
	l := &protocol.Lease{Address: netip.PrefixFrom(address, 16), MTU: 1420, Server: p.all[hub].Server, CA: p.ca}
	for i, h := range slices.Concat(p.all[hub:p.size], p.all[:hub]) {
		allowed := netip.PrefixFrom(h.Address, 32)
		if i == 0 {
			allowed = l.Address.Masked()
		}
		l.Hubs = append(l.Hubs, h.Endpoint)
		l.Peers = append(l.Peers,
			protocol.Peer{PublicKey: h.PublicKey, Endpoint: h.Endpoint, AllowedIPs: []netip.Prefix{allowed}})
	}
	if p.size > 1 {
		l.Roster = p.all[:p.size]
	}
	return l
}

func (p *playedHubs) enrol(hub int, key protocol.Fingerprint, request protocol.Request) protocol.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.workers[key]; !known {
		address := netip.AddrFrom4([4]byte{10, 207, 1, byte(1 + len(p.workers))})
		p.workers[key] = protocol.Worker{Name: request.Name, Address: address, PublicKey: request.WireGuardKey}
		p.revision++
		public, _ := wgtypes.ParseKey(request.WireGuardKey)
		peer := wgtypes.PeerConfig{
			PublicKey: public, AllowedIPs: []net.IPNet{*netdump.IPNet(netip.PrefixFrom(address, 32))},
		}
		for _, h := range p.hosts {
			assert.NoError(p.t, h.TryConfigure("wg0", wgtypes.Config{Peers: []wgtypes.PeerConfig{peer}}))
		}
	}
	return protocol.Reply{Lease: *p.lease(hub, p.workers[key].Address), Token: p.token, TokenSeconds: 900}
}

// peers lists no workers, so that all traffic is relayed.
func (p *playedHubs) peers(ctx context.Context, hub int, key protocol.Fingerprint, request protocol.PeersRequest) (
	reply any) {
	for ; reply == nil && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		p.mu.Lock()
		own, cursor := p.all[hub].Address, protocol.Cursor{Epoch: p.all[hub].Name, Revision: p.revision}
		news := (protocol.PeersReply{Cursor: cursor, Whole: true, StaleHubs: p.behind})
		switch {
		case !p.lease(hub, own).IsCurrent(request.LeaseVersion):
			reply = &fault.Error{Code: protocol.Outdated, What: "the hubs have changed"}
		case request.Since != cursor:
			if slices.Contains(p.behind, own) {
				news.StaleHubs = []netip.Addr{own}
			}
			reply, p.polled[p.workers[key].Name] = news, hub
		}
		p.mu.Unlock()
	}
	return reply
}

func (p *playedHubs) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	p.revision++
}

func (p *playedHubs) join(h *lab.Host, hubs ...string) *lab.Process {
	h.Write("/etc/invite", protocol.NewInvite().Text.Reveal())
	run := runAgent(h, "--hub", strings.Join(hubs, ","), "--hub-fingerprint", string(p.keys.Fingerprint()),
		"--invite-file=/etc/invite")
	run.Await(ready)
	return run
}

// awaitUse waits until each worker relays through the hub, and asks it for the list.
func (p *playedHubs) awaitUse(hub int, workers ...*lab.Host) {
	p.t.Helper()
	for _, w := range workers {
		p.awaitRelay(hub, w)
		lab.Eventually(p.t, w.Name+" asks "+p.all[hub].Name, func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.polled[w.Name] == hub
		})
	}
}

func (p *playedHubs) awaitRelay(hub int, w *lab.Host) {
	p.t.Helper()
	lab.Eventually(p.t, w.Name+" relays through "+p.all[hub].Name, func() bool {
		return netmap.Relay(w.Device("wg0")).PublicKey.String() == p.all[hub].PublicKey
	})
}

func TestWorkersChangeTheirRelayAndTheirHubWhenOneIsLost(t *testing.T) {
	p := playHubs(t)
	a, b := p.network.NewHost(t, "a"), p.network.NewHost(t, "b")
	runA := p.join(a, p.all[0].Endpoint)
	link, env := a.Link("wg0").Index, a.Read(lab.InstallEnv)
	a.Serve(":7000", http.NotFoundHandler())

	p.change(func() { p.size = 3 })
	lab.Eventually(t, "a has joined again", func() bool { return strings.Count(runA.Output(), ready) == 2 })
	assert.Len(t, a.Device("wg0").Peers, 3, "a worker of the single hub learns the roster")
	a.Write("/var/lib/rancher/k3s/agent/etc/k3s-agent-load-balancer.json",
		`{"ServerURL": "https://10.207.0.1:6443", "ServerAddresses": ["10.207.0.1:6443", "10.207.0.2:6443"]}`)

	mend, cut := p.hosts[0].CutUplink(), time.Now()
	runB := p.join(b, p.all[0].Endpoint, "gone.test", p.all[1].Endpoint)
	t.Logf("b has joined after %s", time.Since(cut))
	p.awaitUse(1, a, b)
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
	hub := diagnosis.Checks[slices.IndexFunc(diagnosis.Checks, func(c report.Check) bool { return c.ID == doctor.Hub })]
	assert.Equal(t, report.Warned, hub.Status)
	assert.Contains(t, hub.Cause, "the hub hub0 at 203.0.113.7:51820 does not answer")
	assert.Equal(t, 1, strings.Count(runA.Output(), "joining again"), "only for the roster")

	runA.Stop(syscall.SIGTERM)
	p.join(a, p.all[0].Endpoint) // The only hub that its settings name is dead.
	p.change(func() { p.behind = []netip.Addr{p.all[1].Address} })
	p.awaitUse(2, a, b)

	mend()
	p.awaitRelay(0, a)
	p.awaitRelay(0, b)
	lab.Eventually(t, "b reaches a", func() bool { return b.Reaches("10.207.1.1:7000") })
	assert.Equal(t, link, a.Link("wg0").Index)
	assert.Equal(t, env, a.Read(lab.InstallEnv), "k3s keeps its server")
	assert.NotContains(t, runB.Output(), "joining again")
	assert.NotContains(t, runB.Output(), "repair:", "the repair agrees with the choice")
}
