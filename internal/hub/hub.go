package hub

import (
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// member is a lease, and what is known of its node only while the hub runs.
type member struct {
	lease
	// name repeats the lease's, for use without hub.mu.
	name string
	// dirty says that the lease has news which can wait for the next flush.
	dirty bool
	pulse

	// api keeps this member's calls to the Kubernetes API in order. It is taken before hub.mu.
	api          sync.Mutex
	token        string
	tokenExpires time.Time
}

func newMember(l lease) *member {
	return &member{lease: l, name: l.Name, pulse: pulse{heard: l.NodeUID == ""}}
}

// hub is the hub's state. Memory mirrors the database: what must last is committed first.
type hub struct {
	config   Config
	identity Identity
	log      *slog.Logger
	device   device
	cluster  *Cluster
	sts      protocol.STS
	limits   limits
	started  time.Time

	applications applications

	mu           sync.Mutex
	db           *bolt.DB
	members      roster
	pool         pool
	absent       map[protocol.Fingerprint]absentee
	invites      map[protocol.InviteID]invite
	roles        map[protocol.Role]bool
	bans         map[string]string
	history      []report.Member
	historyDirty bool
	foreign      foreignPeers
	counts       counts
	version      string // k3s's, or "" until it has told
}

func open(root string, log *slog.Logger) (*hub, error) {
	config, err := ReadConfig(root)
	if err != nil {
		return nil, err
	}
	identity, found, err := ReadIdentity(root)
	if err == nil && !found {
		err = &fault.Error{Kind: fault.Final, What: "the hub's keys are missing from " + filepath.Join(root, StateDir), Fix: restoreFix}
	}
	if err != nil {
		return nil, err
	}
	db, all, err := openDatabase(filepath.Join(root, databaseFile))
	if err != nil {
		return nil, err
	}
	h := &hub{
		config: config, identity: identity, log: log, device: link(config.Interface), cluster: NewCluster(root, config.DataDir, config.APIPort), started: time.Now(),
		sts: protocol.STS{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxConnsPerHost: maxSTSCalls, MaxIdleConnsPerHost: maxSTSCalls, IdleConnTimeout: time.Minute}},
		db:  db, members: newRoster(), pool: newPool(config.Address, all.cursor, all.resting), counts: newCounts(),
		absent: all.absent, invites: all.invites, roles: all.roles, bans: all.bans, history: all.history,
	}
	if config.STSEndpoint != "" {
		h.sts.Endpoint, _ = settings.ParseOrigin(config.STSEndpoint) // ReadConfig checked it.
	}
	for _, l := range all.leases {
		h.members.add(newMember(l))
	}
	return h, nil
}

func (h *hub) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cluster.Close()
	return errors.Join(h.flush(), h.db.Close())
}

// flush saves what nobody had to wait for. The caller holds mu, as for every method below.
func (h *hub) flush() error {
	var edits []edit
	for key, m := range h.members.byKey {
		if m.dirty {
			edits = append(edits, put(membersBucket, key, m.lease))
		}
	}
	if h.historyDirty {
		edits = append(edits, put(historyBucket, "all", h.history))
	}
	if err := commit(h.db, edits...); err != nil {
		return err
	}
	for _, m := range h.members.byKey {
		m.dirty = false
	}
	h.historyDirty = false
	return nil
}

// update commits a change to a lease, and only then makes it in memory.
func (h *hub) update(m *member, change func(*lease), also ...edit) error {
	next := m.lease
	change(&next)
	err := commit(h.db, append(also, put(membersBucket, next.Key, next))...)
	if err == nil {
		m.lease, m.dirty = next, false
	}
	return err
}

func (h *hub) allowedRoles() []protocol.Role { return slices.Sorted(maps.Keys(h.roles)) }
