package control

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/unixsock"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

// onePeer knows the worker "b".
type onePeer struct{}

func (onePeer) Busy(context.Context) []report.Peer { return []report.Peer{{Name: "b"}} }

func (onePeer) Neighbours(context.Context) ([]report.Peer, error) {
	return nil, &fault.Error{Code: direct.Off, What: "off"}
}

func (onePeer) Ping(_ context.Context, name string) (report.Peer, error) {
	if name != "b" {
		return report.Peer{}, fault.Usage("no such worker", "")
	}
	return report.Peer{Name: name}, nil
}

func serve(t *testing.T, service Service) host.Root {
	root := host.Root(t.TempDir())
	stop, err := Serve(root, service)
	require.NoError(t, err)
	t.Cleanup(stop)
	return root
}

func listen(t *testing.T, path string) net.Listener {
	listener, err := unixsock.Listen(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func isVerdict(event progress.Event) bool { return event.Kind == progress.Succeeded }

func TestQuestionsGetTheServicesAnswersAndRefusals(t *testing.T) {
	root := serve(t, Service{Paths: func() Paths { return onePeer{} }})

	busy, err := Busy.Ask(t.Context(), root, struct{}{})
	require.NoError(t, err)
	assert.Equal(t, []report.Peer{{Name: "b"}}, busy)
	peer, err := Ping.Ask(t.Context(), root, "b")
	require.NoError(t, err)
	assert.Equal(t, "b", peer.Name)

	_, err = Ping.Ask(t.Context(), root, "nobody")
	assert.Equal(t, fault.Invalid, fault.From(err).Kind)
	_, err = Neighbours.Ask(t.Context(), root, struct{}{})
	assert.True(t, fault.Has(err, direct.Off), err)
}

func TestAStaticWorkerAndAStoppedServiceHaveNoList(t *testing.T) {
	static := serve(t, Service{Paths: func() Paths { return nil }})
	for _, root := range []host.Root{static, host.Root(t.TempDir())} {
		_, err := Ping.Ask(t.Context(), root, "b")
		assert.True(t, fault.Has(err, direct.NoList), err)
	}
}

func TestAWatcherGetsEachEventAsItComesAndIsMissedWhenItGoes(t *testing.T) {
	gone := make(chan struct{})
	root := serve(t, Service{Join: func(ctx context.Context) iter.Seq[progress.Event] {
		return func(yield func(progress.Event) bool) {
			defer close(gone)
			if yield(progress.Event{Kind: progress.Changed}) && yield(progress.Event{Kind: progress.Succeeded}) {
				<-ctx.Done()
			}
		}
	}})

	var kinds []progress.Kind
	require.NoError(t, Watch(t.Context(), root, func(event progress.Event) bool {
		kinds = append(kinds, event.Kind)
		return isVerdict(event)
	}))
	assert.Equal(t, []progress.Kind{progress.Changed, progress.Succeeded}, kinds)
	<-gone
}

func TestAServiceFromBeforeAnUpgradeIsReachedOnItsOwnSockets(t *testing.T) {
	root := host.Root(t.TempDir())
	var joins atomic.Int32
	joinSocket := listen(t, root.At(oldJoinSocket))
	go func() {
		conn, err := joinSocket.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		joins.Add(1)
		_ = json.NewEncoder(conn).Encode(progress.Event{Kind: progress.Succeeded})
	}()

	_, err := Busy.Ask(t.Context(), root, struct{}{})
	assert.True(t, fault.Has(err, direct.NoList), "a static worker has no socket for questions: %v", err)

	pathsSocket := listen(t, root.At(oldPathsSocket))
	answer := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `[{"name": "b"}]`) }
	go func() { _ = http.Serve(pathsSocket, http.HandlerFunc(answer)) }()
	busy, err := Busy.Ask(t.Context(), root, struct{}{})
	require.NoError(t, err)
	assert.Equal(t, []report.Peer{{Name: "b"}}, busy)
	assert.Zero(t, joins.Load(), "no question sets off a join")

	require.NoError(t, Watch(t.Context(), root, isVerdict))
}
