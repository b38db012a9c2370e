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
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// fakeHubs are three hosts that stand in for a cluster's hubs, so that a test can say what each of them knows.
type fakeHubs struct {
	t       *testing.T
	network *lab.Network
	keys    protocol.Keys
	hosts   []*lab.Host
	all     []protocol.Hub
	ca      string
	token   string

	mu sync.Mutex
	// size is how many of all are in the roster.
	size int
	// stale holds the hubs whose records are out of date.
	stale   []netip.Addr
	workers map[protocol.Fingerprint]protocol.Worker
	// polled is the hub that each worker has last asked for the list, by the worker's name.
	polled   map[string]int
	revision uint64
}

// newFakeHubs starts all three hubs, and has only the first in the roster.
func newFakeHubs(t *testing.T) *fakeHubs {
	f := &fakeHubs{
		t:       t,
		network: lab.NewNetwork(t),
		keys:    protocol.NewKeys(),
		size:    1,
		workers: map[protocol.Fingerprint]protocol.Worker{},
		polled:  map[string]int{},
	}
	for hub := range 3 {
		f.startMachine(hub)
		f.serve(hub)
	}
	return f
}

// startMachine gives a hub its host, its tunnel, and a k3s server with the first hub's CA.
func (f *fakeHubs) startMachine(hub int) {
	name := fmt.Sprint("hub", hub)
	public := fmt.Sprintf("203.0.%d.7", 113+hub)
	address := netip.AddrFrom4([4]byte{10, 207, 0, byte(1 + hub)})
	key := lab.NewKey(f.t)

	h := f.network.Internet(public).NewHost(f.t, name)
	h.StartWireGuard("wg0", wgtypes.Config{PrivateKey: &key, ListenPort: new(51820)}, address.String()+"/16")
	h.Must("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
	if hub > 0 {
		h.CopyFrom(f.hosts[0], "/var/lib/rancher/k3s/server")
	}
	h.Start("k3s", "server", "--disable-agent", "--node-ip="+address.String())

	f.token = lab.Administer(h).Token()
	f.ca = h.Read("/var/lib/rancher/k3s/server/tls/server-ca.crt")
	f.hosts = append(f.hosts, h)
	f.all = append(f.all, protocol.Hub{
		Name:      name,
		Address:   address,
		PublicKey: key.PublicKey().String(),
		Endpoint:  public + ":51820",
		Server:    fmt.Sprintf("https://%s:6443", address),
	})
}

// serve answers the workers' protocol on a hub until the test ends.
func (f *fakeHubs) serve(hub int) {
	certificate, err := f.keys.Certificate()
	require.NoError(f.t, err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert}
	listener := tls.NewListener(f.hosts[hub].ListenTCP(":51820"), config)

	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.answer(hub, w, r) }),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	f.t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
}

func (f *fakeHubs) answer(hub int, w http.ResponseWriter, r *http.Request) {
	var request struct {
		protocol.Request
		protocol.PeersRequest
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	key := protocol.FingerprintOf(r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
	out := json.NewEncoder(w)

	switch r.URL.Path {
	case string(protocol.EnrolRoute):
		_ = out.Encode(f.enrol(hub, key, request.Request))
	case string(protocol.PeersRoute):
		f.answerPoll(r.Context(), w, hub, key, request.PeersRequest)
	default:
		_ = out.Encode(protocol.Status{Time: time.Now()})
	}
}

// lease returns the lease that a hub gives, in which that hub comes first and relays. The caller holds mu.
func (f *fakeHubs) lease(hub int, address netip.Addr) *protocol.Lease {
	lease := &protocol.Lease{Address: netip.PrefixFrom(address, 16), MTU: 1420, Server: f.all[hub].Server, CA: f.ca}
	for i, h := range slices.Concat(f.all[hub:f.size], f.all[:hub]) {
		allowed := netip.PrefixFrom(h.Address, 32)
		if i == 0 {
			allowed = lease.Address.Masked()
		}
		peer := protocol.Peer{PublicKey: h.PublicKey, Endpoint: h.Endpoint, AllowedIPs: []netip.Prefix{allowed}}
		lease.Hubs = append(lease.Hubs, h.Endpoint)
		lease.Peers = append(lease.Peers, peer)
	}
	if f.size > 1 {
		lease.Roster = f.all[:f.size]
	}
	return lease
}

func (f *fakeHubs) enrol(hub int, key protocol.Fingerprint, request protocol.Request) protocol.Reply {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.workers[key]; !known {
		f.addWorker(key, request)
	}
	return protocol.Reply{Lease: *f.lease(hub, f.workers[key].Address), Token: f.token, TokenSeconds: 900}
}

// addWorker gives a worker the next address, and makes it a peer of every hub. The caller holds mu.
func (f *fakeHubs) addWorker(key protocol.Fingerprint, request protocol.Request) {
	address := netip.AddrFrom4([4]byte{10, 207, 1, byte(1 + len(f.workers))})
	f.workers[key] = protocol.Worker{Name: request.Name, Address: address, PublicKey: request.WireGuardKey}
	f.revision++

	public, err := wgtypes.ParseKey(request.WireGuardKey)
	assert.NoError(f.t, err)
	peer := wgtypes.PeerConfig{
		PublicKey:  public,
		AllowedIPs: []net.IPNet{*netdump.IPNet(netip.PrefixFrom(address, 32))},
	}
	for _, h := range f.hosts {
		assert.NoError(f.t, h.TryConfigure("wg0", wgtypes.Config{Peers: []wgtypes.PeerConfig{peer}}))
	}
}

// answerPoll holds a worker's long poll until there is news.
func (f *fakeHubs) answerPoll(
	ctx context.Context, w http.ResponseWriter, hub int, key protocol.Fingerprint, request protocol.PeersRequest,
) {
	for ctx.Err() == nil {
		news, refusal := f.news(hub, key, request)
		time.Sleep(20 * time.Millisecond)
		if refusal != nil {
			w.WriteHeader(http.StatusConflict)
			_ = json.NewEncoder(w).Encode(refusal)
			return
		}
		if news != nil {
			_ = json.NewEncoder(w).Encode(news)
			return
		}
	}
}

// news returns neither a reply nor a refusal if the worker is up to date. A reply lists no workers, so that all traffic
// is relayed.
func (f *fakeHubs) news(
	hub int, key protocol.Fingerprint, request protocol.PeersRequest,
) (*protocol.PeersReply, *fault.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	own := f.all[hub].Address
	if !f.lease(hub, own).IsCurrent(request.LeaseVersion) {
		return nil, &fault.Error{Code: protocol.Outdated, What: "the hubs have changed"}
	}
	cursor := protocol.Cursor{Epoch: f.all[hub].Name, Revision: f.revision}
	if request.Since == cursor {
		return nil, nil
	}

	f.polled[f.workers[key].Name] = hub
	reply := &protocol.PeersReply{Cursor: cursor, Whole: true, StaleHubs: f.stale}
	if slices.Contains(f.stale, own) {
		reply.StaleHubs = []netip.Addr{own}
	}
	return reply, nil
}

// change runs edit under the lock, and wakes every long poll.
func (f *fakeHubs) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.revision++
}

// join starts an agent that is given these hubs, and waits until it has joined.
func (f *fakeHubs) join(h *lab.Host, hubs ...string) *lab.Process {
	h.Write("/etc/invite", protocol.NewInvite().Text.Reveal())
	access := report.HubAccess{Hub: strings.Join(hubs, ","), Fingerprint: f.keys.Fingerprint()}
	return awaitReady(runAgent(h, accessFlags(access, "--invite-file=/etc/invite")...))
}

// awaitUse waits until each worker relays through a hub, and asks that hub for the list.
func (f *fakeHubs) awaitUse(hub int, workers ...*lab.Host) {
	f.t.Helper()
	for _, w := range workers {
		f.awaitRelay(hub, w)
		lab.Eventually(f.t, w.Name+" asks "+f.all[hub].Name, func() bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.polled[w.Name] == hub
		})
	}
}

func (f *fakeHubs) awaitRelay(hub int, w *lab.Host) {
	f.t.Helper()
	lab.Eventually(f.t, w.Name+" relays through "+f.all[hub].Name, func() bool {
		return netmap.Relay(w.Device("wg0")).PublicKey.String() == f.all[hub].PublicKey
	})
}
