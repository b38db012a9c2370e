package hubclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// cluster plays hubs inside a synctest bubble, with no socket. It also records what a client's subscribers are told.
type cluster struct {
	t      *testing.T
	root   host.Root
	client *Client

	mu sync.Mutex
	// changed is closed at each change, which ends the polls that wait.
	changed  chan struct{}
	revision uint64
	roster   protocol.Roster
	mtu      int
	dead     map[netip.Addr]bool
	stale    map[netip.Addr]bool
	workers  []protocol.Worker
	// knows says whether the hubs know the client's key. refusal, if set, answers every enrolment and poll.
	knows    bool
	refusal  error
	noICMP   bool
	applyErr error

	seen record
}

// record is what has crossed between the client and its surroundings.
type record struct {
	enrolments []protocol.Request
	enrolledAt netip.Addr
	reports    []protocol.Report
	polls      []protocol.PeersRequest
	polledAt   netip.Addr
	echoes     int
	linkReads  int
	outdated   []string
	moves      []string
	warnings   []string
	list       Workers
}

func newCluster(t *testing.T, hubs ...netip.Addr) *cluster {
	c := &cluster{
		t:       t,
		root:    host.Root(t.TempDir()),
		changed: make(chan struct{}),
		mtu:     1420,
		dead:    map[netip.Addr]bool{},
		stale:   map[netip.Addr]bool{},
	}
	for _, hub := range hubs {
		c.addHub(hub)
	}

	c.client = New(c.root)
	c.client.connect = func(hubs protocol.Hubs, _ state.Enrolment) connection {
		return &playedConnection{cluster: c, addresses: hubs.Addresses}
	}
	c.client.openEchoes = c.openEchoes
	c.client.readLink = func(string) (wgtypes.Device, error) {
		c.note(func(seen *record) { seen.linkReads++ })
		return wgtypes.Device{}, nil
	}
	return c
}

func (c *cluster) addHub(address netip.Addr) {
	c.roster = append(c.roster, protocol.Hub{
		Name:      address.String(),
		Address:   address,
		PublicKey: protocol.NewKeys().Tunnel().PublicKey().String(),
		Endpoint:  fmt.Sprintf("203.0.113.%d:51820", address.As4()[3]),
		Server:    "https://" + address.String() + ":6443",
	})
}

// change edits the cluster, and returns once the client has done all that it does at once.
func (c *cluster) change(edit func()) {
	c.mu.Lock()
	edit()
	c.revision++
	close(c.changed)
	c.changed = make(chan struct{})
	c.mu.Unlock()
	synctest.Wait()
}

func (c *cluster) note(add func(*record)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	add(&c.seen)
}

// after lets time pass, and returns the record.
func (c *cluster) after(length time.Duration) record {
	time.Sleep(length)
	synctest.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

func (c *cluster) applicant() Applicant {
	saved, err := state.ReadEnrolment(c.root)
	require.NoError(c.t, err)
	return Applicant{
		Hubs:         []string{c.roster[0].Endpoint},
		Fingerprints: []protocol.Fingerprint{"sha256:hub"},
		Saved:        saved,
		Node:         state.Node{Name: "worker", Interface: "wg0"},
		Invite:       protocol.NewInvite(),
		Cloud:        cloud.None(),
	}
}

func (c *cluster) open(applicant Applicant) *Session {
	session, err := c.client.Open(applicant, progress.Discard)
	require.NoError(c.t, err)
	c.t.Cleanup(session.Close)
	return session
}

// enrol is the credentials step of an attempt.
func (c *cluster) enrol() spec.Access {
	access, err := c.open(c.applicant()).Ask(c.t.Context(), false, progress.Discard)
	require.NoError(c.t, err)
	return access
}

// follow enrols, and follows the hubs until the test ends. It returns once the first list is there.
func (c *cluster) follow() {
	c.enrol()
	to := Subscribers{
		Outdated:   func(why string) { c.note(func(seen *record) { seen.outdated = append(seen.outdated, why) }) },
		RelayMoved: func(line string) { c.note(func(seen *record) { seen.moves = append(seen.moves, line) }) },
		Redial:     func(netip.Addr) {},
		Offer:      func(context.Context) protocol.Offer { return protocol.Offer{Ability: protocol.Able} },
		Workers:    c.takeList,
	}
	warn := func(event progress.Event) {
		c.note(func(seen *record) { seen.warnings = append(seen.warnings, event.Text) })
	}
	go c.client.Follow(c.t.Context(), to, warn)
	require.NotNil(c.t, c.after(pollDelay).list.ByAddress)
}

func (c *cluster) takeList(list Workers) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	list.ByAddress = maps.Clone(list.ByAddress)
	c.seen.list = list
	return c.applyErr
}

// leaseFrom leaves the roster out for a single hub, as a real hub does.
func (c *cluster) leaseFrom(giver protocol.Hub) protocol.Lease {
	lease := protocol.Lease{Address: netip.MustParsePrefix("10.207.1.1/16"), MTU: c.mtu, Server: giver.Server}
	add := func(hub protocol.Hub, allowed netip.Prefix) {
		peer := protocol.Peer{PublicKey: hub.PublicKey, Endpoint: hub.Endpoint, AllowedIPs: []netip.Prefix{allowed}}
		lease.Peers = append(lease.Peers, peer)
		lease.Hubs = append(lease.Hubs, hub.Endpoint)
	}
	add(giver, lease.Address.Masked())
	for _, hub := range c.roster {
		if hub != giver {
			add(hub, netip.PrefixFrom(hub.Address, 32))
			lease.Roster = slices.Clone(c.roster)
		}
	}
	return lease
}

// playedConnection goes to the first of its addresses whose hub lives, and stays there.
type playedConnection struct {
	cluster   *cluster
	addresses []string
	// hub is guarded by the cluster's mutex.
	hub protocol.Hub
}

// dial needs the cluster's mutex.
func (p *playedConnection) dial() error {
	c := p.cluster
	for _, address := range slices.Concat([]string{p.hub.Endpoint}, p.addresses) {
		i := slices.Index(c.roster.Endpoints(), address)
		if i >= 0 && !c.dead[c.roster[i].Address] {
			p.hub = c.roster[i]
			return c.refusal
		}
	}
	return &fault.Error{Code: fault.NoHub, What: "no answer"}
}

func (p *playedConnection) InUse() protocol.Remote {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()

	at, _ := netip.ParseAddrPort(p.hub.Endpoint)
	return protocol.Remote{Address: p.hub.Endpoint, At: at}
}

func (p *playedConnection) Close() {}

func (p *playedConnection) Enrol(_ context.Context, request protocol.Request) (protocol.Reply, error) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()

	if err := p.dial(); err != nil {
		return protocol.Reply{}, err
	}
	c.seen.enrolments = append(c.seen.enrolments, request)
	c.seen.enrolledAt = p.hub.Address
	if !c.knows && request.Invite == "" && len(request.Proofs) == 0 {
		return protocol.Reply{}, fault.Refusal(protocol.UnknownKey, "unknown key", "")
	}
	c.knows = true
	return protocol.Reply{Lease: c.leaseFrom(p.hub), Token: "abcdef.0123456789abcdef", TokenSeconds: 900}, nil
}

func (p *playedConnection) Report(_ context.Context, news protocol.Report) error {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()

	c.seen.reports = append(c.seen.reports, news)
	return p.dial()
}

// Peers holds a request as a hub does. A hub that dies meanwhile never answers.
func (p *playedConnection) Peers(ctx context.Context, request protocol.PeersRequest) (protocol.PeersReply, error) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()

	if err := p.dial(); err != nil {
		return protocol.PeersReply{}, err
	}
	c.seen.polls = append(c.seen.polls, request)
	c.seen.polledAt = p.hub.Address
	if lease := c.leaseFrom(p.hub); !lease.IsCurrent(request.LeaseVersion) {
		return protocol.PeersReply{}, &fault.Error{Code: protocol.Outdated, What: "the lease has changed"}
	}

	if request.Since == p.cursor() {
		p.wait(ctx, protocol.PeersWait, c.changed)
	}
	if c.dead[p.hub.Address] {
		p.wait(ctx, 30*time.Second, nil)
		return protocol.PeersReply{}, errors.New("timed out")
	}
	if err := ctx.Err(); err != nil {
		return protocol.PeersReply{}, err
	}
	return p.reply(request.Since), c.refusal
}

// wait gives the cluster's mutex up meanwhile.
func (p *playedConnection) wait(ctx context.Context, limit time.Duration, wake <-chan struct{}) {
	p.cluster.mu.Unlock()
	defer p.cluster.mu.Lock()

	select {
	case <-wake:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

func (p *playedConnection) cursor() protocol.Cursor {
	return protocol.Cursor{Epoch: p.hub.Name, Revision: p.cluster.revision}
}

func (p *playedConnection) reply(since protocol.Cursor) protocol.PeersReply {
	c := p.cluster
	reply := protocol.PeersReply{Cursor: p.cursor(), Whole: since != p.cursor()}
	if c.stale[p.hub.Address] { // A stale hub names only itself, and knows no worker.
		reply.StaleHubs = []netip.Addr{p.hub.Address}
		return reply
	}
	reply.StaleHubs = slices.Collect(maps.Keys(c.stale))
	if reply.Whole {
		reply.Workers = slices.Clone(c.workers)
	}
	return reply
}

// playedEchoes are answered at once by each hub that lives.
type playedEchoes struct {
	cluster *cluster
	answers chan pathprobe.Answer
}

func (c *cluster) openEchoes() (echoes, error) {
	if c.noICMP {
		return nil, os.ErrPermission
	}
	return playedEchoes{cluster: c, answers: make(chan pathprobe.Answer)}, nil
}

func (e playedEchoes) Send(to netip.Addr, _ pathprobe.Mark, _ int) {
	e.cluster.mu.Lock()
	e.cluster.seen.echoes++
	dead := e.cluster.dead[to]
	e.cluster.mu.Unlock()

	if !dead {
		e.answers <- pathprobe.Answer{From: to}
	}
}

func (e playedEchoes) Receive(use func(pathprobe.Answer)) {
	for answer := range e.answers {
		use(answer)
	}
}

func (e playedEchoes) Close() { close(e.answers) }
