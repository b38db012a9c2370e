package hub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestSilenceIsNotCountedWhileTheAPIOrTheHubIsAwayOrFromTheClock(t *testing.T) {
	f := newFixture(t)
	keys := protocol.NewKeys()
	f.addInstance(keys)
	f.watch(0)
	f.watch(4 * time.Minute)

	f.setAPIDown(true)
	_, err := f.controllers.reaper.Round(f.t.Context(), time.Hour)
	require.Error(t, err)
	f.setAPIDown(false)
	f.watch(controller.Period)
	require.Equal(t, 1, f.leases(), "the API was away")

	long := time.Now().AddDate(-1, 0, 0)
	_, err = store.Amend(f.t.Context(), f.store, store.Durable, keys.Fingerprint(),
		func(l *registry.Lease) {
			l.Enrolled = long
			l.Handshake = long
		})
	require.NoError(t, err)
	f.restart()
	f.watch(4 * time.Minute)
	require.Equal(t, 1, f.leases(), "the hub was away, or its clock has jumped")
	f.watch(time.Minute)
	assert.Zero(t, f.leases())
	assert.Zero(t, f.count(standin.Nodes))
}

func TestOnlyTheNodeThatWasEnrolledIsDeleted(t *testing.T) {
	const providerID = "aws:///us-east-1a/" + instance
	f := newFixture(t)
	reply := f.must(f.joinByRole(protocol.NewKeys(), instance))
	f.register(instance, reply, providerID)
	f.watch(0)
	f.api.Call(http.MethodDelete, standin.NodePath(instance), nil)
	f.register(instance, reply, providerID)
	f.watch(time.Hour)
	assert.Zero(t, f.leases())
	assert.Equal(t, 1, f.count(standin.Nodes), "it has another UID, and came while the machine was silent")

	f.api.Call(http.MethodDelete, standin.NodePath(instance), nil)
	f.eventually("the cache has lost it", f.cacheIsCurrent)
	f.must(f.joinByRole(protocol.NewKeys(), instance))
	f.register(instance, reply, "aws:///us-east-1a/i-0fffffffffffffff0")
	f.watch(0)
	f.watch(time.Hour)
	assert.Zero(t, f.leases())
	assert.Equal(t, 1, f.count(standin.Nodes), "it has another provider ID and address")
}

func TestANodeThatTheAutoscalerMarkedGoesSooner(t *testing.T) {
	f := newFixture(t)
	mark := standin.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "1", Effect: "NoSchedule"}
	f.addInstance(protocol.NewKeys(), mark)
	f.watch(0)
	f.watch(35 * time.Second)
	assert.Zero(t, f.count(standin.Nodes))
}

func TestAReapedInvitedNodeReturnsByItsKeyAfterARestartOfTheHub(t *testing.T) {
	f := newFixture(t)
	keys := protocol.NewKeys()
	f.useInvite(admin.InviteTerms{Uses: 1, Ephemeral: true})
	f.must(f.joinByInvite(keys, "n"))
	f.watch(0)
	f.watch(time.Hour)
	require.Zero(t, f.leases())
	f.restart()
	f.inviteText = ""
	assert.NotEmpty(t, f.must(f.joinByInvite(keys, "n")).Token)
}

func TestACacheThatIsBehindReapsNobody(t *testing.T) {
	f := newFixture(t)
	f.addInstance(protocol.NewKeys())
	f.watch(0)
	node, _ := f.api.Call(http.MethodGet, standin.NodePath(instance), nil)
	node.Status.Conditions[0].Status = "True"
	f.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool { // The watch never hears of this.
		if r.URL.Path != standin.NodePath(instance) {
			return false
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(node) == nil
	}))
	f.watch(time.Hour)
	assert.Equal(t, 1, f.leases())
}

func TestRoundsListNoNodes(t *testing.T) {
	f := newFixture(t)
	f.addInstance(protocol.NewKeys())
	f.watch(0)
	f.eventually("the cache has the Node's mark", func() bool { return f.cachedEphemeral(instance) })
	f.watch(0)
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Contains(t, []string{"/readyz", "/version"}, r.URL.Path)
		return false
	}))
	for range 10 {
		f.watch(controller.Period)
	}
	f.intercept.Store(nil)
	ready := standin.Patch{"status": standin.Patch{"conditions": []standin.Condition{{Type: "Ready", Status: "True"}}}}
	f.api.Call(http.MethodPatch, standin.NodePath(instance), ready)
	f.eventually("the watch alone has the token deleted", func() bool { return f.count(secrets) == 0 })
	assert.Equal(t, registry.Ready, f.lister().Recorded()[0].State)
}

// stallDrain begins a drain of a new node, and returns once that hangs in the request with this method and path.
func (f *fixture) stallDrain(name, method, path string) (who api.Caller, finish func()) {
	keys := protocol.NewKeys()
	f.register(name, f.must(f.joinByInvite(keys, name)), "")
	stalled := make(chan struct{}, 1)
	release := make(chan struct{})
	done := make(chan struct{})
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == method && r.URL.Path == path && len(stalled) == 0 {
			stalled <- struct{}{}
			<-release
		}
		return false
	}))
	who = f.caller(keys)
	go func() {
		defer close(done)
		_, err := f.routes.Workers.Notice(f.t.Context(), who, protocol.Notice{Kind: protocol.Stop})
		assert.NoError(f.t, err, "it was still waiting when it was let go")
	}()
	f.eventually("the drain hangs", func() bool { return len(stalled) == 1 })
	return who, func() {
		close(release)
		<-done
	}
}

func TestASlowDrainHoldsUpNeitherTheReaperNorTheListNorAJoin(t *testing.T) {
	f := newFixture(t)
	f.addInstance(protocol.NewKeys())
	_, finish := f.stallDrain("slow", http.MethodGet, "/api/v1/pods")
	defer finish()
	f.watch(0)
	f.watch(time.Hour)
	f.must(f.joinByInvite(protocol.NewKeys(), "new"))
	members, err := f.admin.Nodes(f.t.Context(), admin.Listing{})
	require.NoError(t, err)
	var got []string
	for _, m := range members {
		got = append(got, fmt.Sprint(m.Name, " ", m.State, m.Notice))
	}
	assert.Equal(t, []string{"slow joiningstop", "new joining", instance + " gone"}, got)
}

func TestACordonThatLandsAfterItsNoticeWasLiftedIsLiftedToo(t *testing.T) {
	f := newFixture(t)
	who, finish := f.stallDrain("slow", http.MethodPatch, standin.NodePath("slow"))
	_, err := f.routes.Workers.Notice(f.t.Context(), who, protocol.Notice{})
	require.NoError(t, err)
	finish()
	node, _ := f.api.Call(http.MethodGet, standin.NodePath("slow"), nil)
	assert.False(t, node.Spec.Unschedulable)
}

// vanishTen has ten nodes join, and reaps them.
func (f *fixture) vanishTen(first int) {
	const events = "/api/v1/namespaces/default/events"
	for i := first; i < first+10; i++ {
		name := fmt.Sprintf("i-%017x", i)
		join := f.joinByInvite
		if i%5 == 0 {
			join = f.joinByRole
		}
		reply := f.must(join(protocol.NewKeys(), name))
		if i%10 != 1 {
			f.register(name, reply, "")
		}
	}
	f.watch(0)
	f.watch(time.Hour)
	require.Empty(f.t, f.peers.Keys())
	require.Zero(f.t, f.leases()+f.count(standin.Nodes)+f.count(secrets))

	recorded, _ := f.api.Call(http.MethodGet, events, nil)
	require.Len(f.t, recorded.Items, 10)
	for _, event := range recorded.Items { // The API server lets them expire.
		f.api.Call(http.MethodDelete, events+"/"+event.Metadata.Name, nil)
	}
}

type usage struct {
	goroutines     int
	heap, database int64
}

func (f *fixture) usage() usage {
	// How many idle connections there are depends on how many removals happened to overlap.
	f.server.Close()
	goroutines := runtime.NumGoroutine()
	for settled := 0; settled < 200; settled++ {
		time.Sleep(time.Millisecond)
		if now := runtime.NumGoroutine(); now != goroutines {
			goroutines = now
			settled = 0
			f.server.Close()
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // This one empties the pools.
	runtime.ReadMemStats(&memory)
	info, err := os.Stat(f.databasePath())
	require.NoError(f.t, err)
	return usage{goroutines: goroutines, heap: int64(memory.HeapAlloc), database: info.Size()}
}

func TestAThousandNodesThatVanishLeakNothing(t *testing.T) {
	f := newFixture(t)
	f.useInvite(admin.InviteTerms{Ephemeral: true})
	vanishFiveHundred := func(first int) usage {
		for i := first; i < first+500; i += 10 {
			f.vanishTen(i)
		}
		return f.usage()
	}
	half := vanishFiveHundred(0)
	whole := vanishFiveHundred(500)
	t.Logf("after 500 nodes %+v, after 1,000 %+v", half, whole)
	assert.LessOrEqual(t, whole.goroutines, half.goroutines)
	assert.Equal(t, half.database, whole.database)
	assert.Less(t, whole.heap-half.heap, int64(500*200), "a member alone takes more than 200 bytes")
	assert.Equal(t, 250, f.store.Snapshot().Returns.Len())
}
