package api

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

	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const secrets = "/api/v1/namespaces/kube-system/secrets"

func TestSilenceIsNotCountedWhileTheAPIOrTheHubIsAwayOrFromTheClock(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	f.register(instance, f.mustJoin(keys, instance, true), "")
	f.watch(0)
	f.watch(4 * time.Minute)

	f.setAPIDown(true)
	_, err := f.Control.Round(f.ctx, time.Hour)
	require.Error(t, err)
	f.setAPIDown(false)
	f.watch(control.Round)
	require.Equal(t, 1, f.leases(), "the API was away")

	long := time.Now().AddDate(-1, 0, 0)
	_, err = store.Amend(f.ctx, f.Store, store.Durable, keys.Fingerprint(),
		func(l *registry.Lease) { l.Enrolled, l.Handshake = long, long })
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
	reply := f.mustJoin(protocol.NewKeys(), instance, true)
	f.register(instance, reply, providerID)
	f.watch(0)
	f.api.Call(http.MethodDelete, standin.NodePath(instance), nil)
	f.register(instance, reply, providerID)
	f.watch(time.Hour)
	assert.Zero(t, f.leases())
	assert.Equal(t, 1, f.count(standin.Nodes), "it has another UID, and came while the machine was silent")

	f.api.Call(http.MethodDelete, standin.NodePath(instance), nil)
	f.eventually("the cache has lost it", func() bool { return f.Control.Cluster.Cache().Node(instance) == nil })
	f.mustJoin(protocol.NewKeys(), instance, true)
	f.register(instance, reply, "aws:///us-east-1a/i-0fffffffffffffff0")
	f.watch(0)
	f.watch(time.Hour)
	assert.Zero(t, f.leases())
	assert.Equal(t, 1, f.count(standin.Nodes), "it has another provider ID and address")
}

func TestANodeThatTheAutoscalerMarkedGoesSooner(t *testing.T) {
	f := newFixture(t)
	mark := standin.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "1", Effect: "NoSchedule"}
	f.register(instance, f.mustJoin(protocol.NewKeys(), instance, true), "", mark)
	f.watch(0)
	f.watch(35 * time.Second)
	assert.Zero(t, f.count(standin.Nodes))
}

func TestAReapedInvitedNodeReturnsByItsKeyAfterARestartOfTheHub(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	f.useInvite(InviteTerms{Uses: 1, Ephemeral: true})
	f.mustJoin(keys, "n", false)
	f.watch(0)
	f.watch(time.Hour)
	require.Zero(t, f.leases())
	f.restart()
	f.inviteText = ""
	assert.NotEmpty(t, f.mustJoin(keys, "n", false).Token)
}

func TestACacheThatIsBehindReapsNobody(t *testing.T) {
	f := newFixture(t)
	f.register(instance, f.mustJoin(protocol.NewKeys(), instance, true), "")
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
	f.register(instance, f.mustJoin(protocol.NewKeys(), instance, true), "")
	f.watch(0)
	f.eventually("the cache has the Node's mark", func() bool {
		return f.Control.Cluster.Cache().Node(instance).Ephemeral
	})
	f.watch(0)
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Contains(t, []string{"/readyz", "/version"}, r.URL.Path)
		return false
	}))
	for range 10 {
		f.watch(control.Round)
	}
	f.intercept.Store(nil)
	ready := standin.Patch{"status": standin.Patch{"conditions": []standin.Condition{{Type: "Ready", Status: "True"}}}}
	f.api.Call(http.MethodPatch, standin.NodePath(instance), ready)
	f.eventually("the watch alone has the token deleted", func() bool { return f.count(secrets) == 0 })
	assert.Equal(t, registry.Ready, f.Control.Members()[0].State)
}

// stallDrain begins a drain of a new node, and returns once that hangs in the request with this method and path.
func (f *fixture) stallDrain(name, method, path string) (who caller, finish func()) {
	keys := protocol.NewKeys()
	f.register(name, f.mustJoin(keys, name, false), "")
	stalled, release, done := make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == method && r.URL.Path == path && len(stalled) == 0 {
			stalled <- struct{}{}
			<-release
		}
		return false
	}))
	who = caller{key: keys.Fingerprint(), version: protocol.Current}
	go func() {
		defer close(done)
		_, err := f.notice(f.ctx, who, protocol.Notice{Kind: protocol.Stop})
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
	f.register(instance, f.mustJoin(protocol.NewKeys(), instance, true), "")
	_, finish := f.stallDrain("slow", http.MethodGet, "/api/v1/pods")
	defer finish()
	f.watch(0)
	f.watch(time.Hour)
	f.mustJoin(protocol.NewKeys(), "new", false)
	members, err := f.nodes(f.ctx, Listing{})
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
	_, err := f.notice(f.ctx, who, protocol.Notice{})
	require.NoError(t, err)
	finish()
	node, _ := f.api.Call(http.MethodGet, standin.NodePath("slow"), nil)
	assert.False(t, node.Spec.Unschedulable)
}

func TestAThousandNodesThatVanishLeakNothing(t *testing.T) {
	const events = "/api/v1/namespaces/default/events"
	f := newFixture(t)
	f.useInvite(InviteTerms{Ephemeral: true})
	type usage struct{ goroutines, heap, database int64 }
	cycles := 0
	run := func(until int) usage {
		for ; cycles < until; cycles += 10 {
			for i := cycles; i < cycles+10; i++ {
				name := fmt.Sprintf("i-%017x", i)
				reply := f.mustJoin(protocol.NewKeys(), name, i%5 == 0)
				if i%10 != 1 {
					f.register(name, reply, "")
				}
			}
			f.watch(0)
			f.watch(time.Hour)
			require.Empty(t, f.link.keys())
			require.Zero(t, f.leases()+f.count(standin.Nodes)+f.count(secrets))
			recorded, _ := f.api.Call(http.MethodGet, events, nil)
			require.Len(t, recorded.Items, 10)
			for _, event := range recorded.Items { // The API server lets them expire.
				f.api.Call(http.MethodDelete, events+"/"+event.Metadata.Name, nil)
			}
		}
		// How many idle connections there are depends on how many removals happened to overlap.
		goroutines := runtime.NumGoroutine()
		f.Control.Cluster.Close()
		for settled := 0; settled < 100; settled++ {
			time.Sleep(time.Millisecond)
			if runtime.NumGoroutine() != goroutines {
				goroutines, settled = runtime.NumGoroutine(), 0
			}
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // This one empties the pools.
		runtime.ReadMemStats(&memory)
		info, err := os.Stat(f.root.At("hub.db"))
		require.NoError(t, err)
		return usage{int64(goroutines), int64(memory.HeapAlloc), info.Size()}
	}
	half, whole := run(500), run(1000)
	t.Logf("after 500 cycles %+v, after 1,000 %+v", half, whole)
	assert.LessOrEqual(t, whole.goroutines, half.goroutines)
	assert.Equal(t, half.database, whole.database)
	assert.Less(t, whole.heap-half.heap, int64(500*200), "a member alone takes more than 200 bytes")
	assert.Equal(t, 250, f.Store.Snapshot().Returns.Len())
}
