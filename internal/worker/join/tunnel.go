package join

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// handshakeLimit is how long one attempt waits before it gives its verdict.
	handshakeLimit = 30 * time.Second
	// WireGuard repeats a lost handshake after 5 s. wgjoin starts another after 1, 2 and 4 s.
	firstRedial = time.Second
	lastRedial  = 4 * firstRedial
)

// tunnel is the step that gives the machine its link, and the wait for that link's handshake.
type tunnel struct {
	spec    spec.Spec
	network *network.Network
	// session is nil in a static join.
	session *hubclient.Session
	up      func(spec.Settings, spec.Access)
}

func (t tunnel) bringUp(ctx context.Context, access spec.Access, sink progress.Sink) error {
	if err := t.apply(ctx, access, sink); err != nil {
		return err
	}
	status, err := wireguard.Inspect(t.spec.Interface, netip.Addr{})
	if err != nil {
		return err
	}
	done(sink, network.Describe(t.spec.Link(access), status))
	return nil
}

func (t tunnel) apply(ctx context.Context, access spec.Access, sink progress.Sink) error {
	s := t.spec
	ports := s.ClosedPorts(access.Network)
	if err := t.network.BringUp(ctx, s.Link(access), ports, sink); err != nil {
		return err
	}
	t.up(s.Settings, access)
	if s.StartK3s {
		return nil
	}

	// Whoever runs k3s may want the install env while the server is away, and may start k3s from then on.
	if err := t.network.Ports.Apply(ctx, ports, sink); err != nil {
		return err
	}
	return writeEnv(ctx, s, s.AgentConfig(s.Identity, access, nil), sink)
}

// awaitHandshake returns once any server is known to answer, with the access as it is by then.
func (t tunnel) awaitHandshake(ctx context.Context, access spec.Access, retrying bool, sink progress.Sink) (
	spec.Access, network.Path, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()

	path, err := t.findPath(ctx, access)
	if err != nil {
		return access, path, err
	}
	wait := handshakeWait{began: time.Now(), retrying: retrying}
	redialAfter := firstRedial
	for {
		path, err = wait.forAnswer(ctx, path, access.Confirmed, redialAfter, sink)
		if !errors.Is(err, errRedialIsDue) {
			return access, path, err
		}

		if redialAfter == firstRedial {
			access, err = t.reportStall(ctx, access, sink)
			if err != nil {
				return access, path, err
			}
		}
		path, err = t.redial(ctx, access, sink)
		if err != nil {
			return access, path, err
		}
		redialAfter *= 2
	}
}

func (t tunnel) findPath(ctx context.Context, access spec.Access) (network.Path, error) {
	link := t.spec.Link(access)
	return network.FindPath(ctx, link, link.Server)
}

// redial starts new handshakes, and returns the path with the new peers' counters.
func (t tunnel) redial(ctx context.Context, access spec.Access, sink progress.Sink) (network.Path, error) {
	path, err := t.findPath(ctx, access)
	if err != nil {
		return path, err
	}
	if err := t.network.Link.Redial(ctx, path, sink); err != nil {
		return path, err
	}
	return path.Reread()
}

// reportStall tells the hub that the handshake gets no answer. The hub may have reaped a lease that was saved here.
func (t tunnel) reportStall(ctx context.Context, access spec.Access, sink progress.Sink) (spec.Access, error) {
	if t.session == nil || t.session.Applied() {
		return access, nil
	}
	access, err := t.session.Refresh(ctx, access, true, sink)
	if err != nil {
		return access, err
	}
	return access, t.apply(ctx, access, sink)
}

var errRedialIsDue = errors.New("a new handshake is due")

// handshakeWait looks at the link until something shows that a server answers.
type handshakeWait struct {
	began time.Time
	// retrying says that the last attempt failed, so that a session which has yet to run out proves nothing.
	retrying bool
}

func (w handshakeWait) hasSession(link wireguard.Status) bool {
	isNew := time.Since(link.Handshake).Abs() < firstRedial
	return link.Alive(time.Now()) && (isNew || !w.retrying)
}

// forAnswer returns errRedialIsDue once redialAfter has passed since the wait began, unless that is beyond lastRedial.
func (w handshakeWait) forAnswer(ctx context.Context, path network.Path, hubAnswers bool, redialAfter time.Duration,
	sink progress.Sink) (network.Path, error) {
	if w.hasSession(path.Newest) {
		return path, nil
	}
	sink.Waiting(network.NoHandshake(path.Newest, hubAnswers))
	path.Knock()

	for {
		// Each look takes about a millisecond of CPU. Looking this often costs at most a tenth more time.
		if !retry.Sleep(ctx, min(time.Millisecond+time.Since(w.began)/10, time.Second)) {
			return path, network.NoHandshake(path.Newest, hubAnswers)
		}
		before := path.Newest.Received
		var err error
		path, err = path.Reread()
		if err != nil {
			return path, err
		}

		if w.hasSession(path.Newest) || path.Newest.Received > before {
			return path, nil
		}
		if redialAfter <= lastRedial && time.Since(w.began) > redialAfter {
			return path, errRedialIsDue
		}
	}
}
