package tokens

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// secrets are the cluster's bootstrap tokens, by ID.
type secrets struct {
	mu      sync.Mutex
	tokens  map[string]kube.Token
	created int
}

func (s *secrets) Get(_ context.Context, id string) (*kube.Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token, found := s.tokens[id]; found {
		return &token, nil
	}
	return nil, nil
}

func (s *secrets) Create(_ context.Context, text secret.Text, _ string, expires time.Time) (*kube.Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, _, _ := strings.Cut(text.Reveal(), ".")
	if _, exists := s.tokens[id]; exists {
		return nil, nil
	}
	s.created++
	s.tokens[id] = kube.Token{Text: text, Expires: expires, UID: fmt.Sprint(s.created)}
	return new(s.tokens[id]), nil
}

func (s *secrets) DeleteIfUID(_ context.Context, id, uid string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if uid == "" || s.tokens[id].UID == uid {
		delete(s.tokens, id)
	}
	return nil
}

// slowAPI is the way of a hub whose creations take a while to land.
type slowAPI struct {
	API
	delay time.Duration
}

func (s slowAPI) Create(ctx context.Context, text secret.Text, name string, expires time.Time) (*kube.Token, error) {
	time.Sleep(s.delay)
	return s.API.Create(ctx, text, name, expires)
}

// recordedStatus takes the records for current.
type recordedStatus struct {
	records hubfake.Store
}

func (s recordedStatus) RefreshCaller(_ context.Context, lease registry.Lease) (registry.Lease, *kube.Node, error) {
	return s.records.Current(lease), nil, nil
}

type fixture struct {
	t       *testing.T
	lease   registry.Lease
	records hubfake.Store
	secrets *secrets
}

func newFixture(t *testing.T) *fixture {
	lease := hubfake.Lease("a", 2)
	return &fixture{
		t:       t,
		lease:   lease,
		records: hubfake.NewStore(t, lease),
		secrets: &secrets{tokens: map[string]kube.Token{}},
	}
}

func (f *fixture) startHub(records store.Store, api API, leads bool) *Controller {
	hubs := &hubfake.Hubs{}
	hubs.SetLeads(leads)
	status := recordedStatus{records: f.records}
	c := &Controller{Store: records, API: api, Status: status, Leader: hubs, Log: hubfake.Quiet()}
	hubfake.Start(f.t, c.Run)
	return c
}

func (f *fixture) startLeader() *Controller { return f.startHub(f.records, f.secrets, true) }

// issueLate has a second hub begin a request whose write lands after 10 s. That hub reads these records.
func (f *fixture) issueLate(records store.Store) {
	slow := f.startHub(records, slowAPI{API: f.secrets, delay: 10 * time.Second}, false)
	go func() { _, _ = slow.Issue(f.t.Context(), f.lease.Key) }()
	synctest.Wait()
}

func (f *fixture) issue(hub *Controller) string {
	token, err := hub.Issue(f.t.Context(), f.lease.Key)
	require.NoError(f.t, err)
	return token.Text.Reveal()
}

// live returns the token that the cluster takes, or "".
func (f *fixture) live() string {
	if token, _ := f.secrets.Get(f.t.Context(), f.lease.TokenID); token != nil {
		return token.Text.Reveal()
	}
	return ""
}

func (f *fixture) turnReady(nodeUID string) {
	f.records.Amend(f.lease, func(l *registry.Lease) {
		l.State = registry.Ready
		l.NodeUID = nodeUID
	})
}

func TestARequestThatFailedOverCannotReplaceTheTokenInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.issueLate(f.records)
		inUse := f.issue(f.startLeader())
		hubfake.Pass(time.Minute)
		assert.Equal(t, inUse, f.live())
	})
}

func TestATokenThatLandsAfterAnotherHubsRemovalIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		lagging := hubfake.NewStore(t, f.lease) // The second hub hears of the removal only after its write.
		f.issueLate(lagging)
		f.records.StartRemoval(f.lease, registry.Reaped)
		require.NoError(t, f.startLeader().Revoke(t.Context(), f.lease))
		hubfake.Pass(11 * time.Second)
		require.NotEmpty(t, f.live())

		lagging.StartRemoval(f.lease, registry.Reaped)
		hubfake.Pass(time.Second)
		assert.Empty(t, f.live())
	})
}

func TestATokenThatLandsAfterItsNodeIsReadyIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.issueLate(f.records)
		f.issue(f.startLeader())
		f.turnReady("uid")
		hubfake.Pass(time.Minute)
		assert.Equal(t, 2, f.secrets.created)
		assert.Empty(t, f.live())
	})
}

func TestATokenIsGivenAgainForHalfOfItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		hub := f.startLeader()
		first := f.issue(hub)
		assert.Regexp(t, `^token-a\.[a-z0-9]{16}$`, first)
		hubfake.Pass(protocol.TokenLife / 2)
		assert.Equal(t, first, f.issue(hub))
		hubfake.Pass(time.Second)
		second := f.issue(hub)
		assert.NotEqual(t, first, second)
		assert.Equal(t, second, f.live())
	})
}

func TestATokenGoesOnceANewNodeIsReadyOrItsMachineSaysThatItHasJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		hub := f.startLeader()
		f.issue(hub)
		require.NoError(t, hub.ConfirmJoin(t.Context(), f.lease))
		assert.NotEmpty(t, f.live(), "its Node is not Ready yet")
		f.turnReady("uid")
		hubfake.Pass(time.Second)
		assert.Empty(t, f.live())
		assert.False(t, f.records.Current(f.lease).TokenLive)

		f.issue(hub)
		hubfake.Pass(time.Minute)
		assert.NotEmpty(t, f.live(), "a Node that was Ready before may only seem so")
		require.NoError(t, hub.ConfirmJoin(t.Context(), f.lease))
		assert.Empty(t, f.live())
	})
}

func TestALeaseThatIsLeavingGetsNoToken(t *testing.T) {
	f := newFixture(t)
	f.records.StartRemoval(f.lease, registry.ByOperator)
	_, err := f.startLeader().Issue(t.Context(), f.lease.Key)
	require.Error(t, err)
	assert.Zero(t, f.secrets.created)
}
