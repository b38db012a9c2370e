package hub

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// lastWord is how long a node that is expected to go may be silent. It is the 25 s keepalive, and two rounds.
const lastWord = 35 * time.Second

// pulse is what the patrol has seen of a member. Its times are sums of rounds that the hub
// really watched, so downtime, a clock that jumps and an API that is away add nothing to them.
type pulse struct {
	received int64
	// heard says that the member has shown life since the last round.
	heard           bool
	silent, unready time.Duration
	scaledDown      bool
}

// count takes the peer's counter of bytes, which starts at 0 whenever the peer is made anew.
func (p *pulse) count(received int64) {
	p.heard, p.received = p.heard || received != 0 && received != p.received, received
}

// called notes a request. It does not keep a Node whose tunnel is dead, since that serves nobody.
func (m *member) called() { m.heard = m.heard || m.NodeUID == "" || m.Notice.Final() }

// judge adds a round to the member's pulse, and returns why it must go, if it must.
func (m *member) judge(watched, reapAfter time.Duration) (c cause, why string) {
	if m.silent += watched; m.heard {
		m.silent, m.heard = 0, false
	}
	if m.unready += watched; m.State == report.Ready {
		m.unready = 0
	}
	switch silent := m.silent.Round(time.Second); {
	case m.Notice.Final() && m.silent >= lastWord:
		return afterNotice, fmt.Sprintf("silent for %s after its notice (%s)", silent, m.Notice)
	case reapAfter == 0:
	case m.NodeUID == "" && m.silent >= reapAfter:
		why = fmt.Sprintf("never became a Node, and silent for %s", silent)
		if m.Error != "" {
			why += "; its last error: " + m.Error
		}
		return expired, why
	case !m.Ephemeral:
	case m.silent >= reapAfter && m.unready >= reapAfter:
		return reaped, fmt.Sprintf("reaped: not Ready, and silent for %s", silent)
	case m.scaledDown && m.silent >= lastWord && m.unready > 0:
		return reaped, fmt.Sprintf("reaped: marked for deletion by the autoscaler, not Ready, and silent for %s", silent)
	}
	return "", ""
}

// listen notes who has been heard on the tunnel.
func (h *hub) listen() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, _, err := h.observePeers()
	return err
}

// patrol is one round, which counts as the time watched. It removes the members that are gone, and calls those that seem to be.
func (h *hub) patrol(ctx context.Context, watched time.Duration) (saw bool, err error) {
	if err := h.listen(); err != nil {
		return false, err
	}
	if err := h.watchNodes(ctx); err != nil {
		return false, err
	}
	var leaving []*member
	var suspects []netip.Addr
	h.mu.Lock()
	for _, m := range h.members.byKey {
		if m.State != report.Leaving {
			if c, why := m.judge(watched, h.config.ReapAfter); c != "" {
				err = errors.Join(err, h.startLeaving(m, c, why, false))
			}
		}
		if m.State == report.Leaving {
			leaving = append(leaving, m)
		} else if m.silent > 0 && m.unready > 0 && m.Endpoint.IsValid() && (m.Ephemeral || m.NodeUID == "") {
			suspects = append(suspects, m.Address)
		}
	}
	h.mu.Unlock()
	for _, m := range leaving {
		err = errors.Join(err, h.finishLeaving(ctx, m))
	}
	h.call(ctx, suspects)
	return true, err
}

// call makes idle workers answer.
func (h *hub) call(ctx context.Context, addresses []netip.Addr) {
	for _, address := range addresses {
		h.limits.pace(ctx)
		pathprobe.Nudge(address)
	}
}

// pause is the time between two rounds. Each lists every Node, so a large cluster gets fewer of them, and the API server a steady load.
func (h *hub) pause() time.Duration {
	const perNode = 20 * time.Millisecond
	h.mu.Lock()
	defer h.mu.Unlock()
	pause := max(round, time.Duration(len(h.members.byKey))*perNode)
	if after := h.config.ReapAfter; after != 0 {
		return min(pause, after/5)
	}
	return pause
}

// patrolUntil counts only the pause between two rounds that both saw the link and the API.
func (h *hub) patrolUntil(ctx context.Context, linkUp func() bool) {
	trouble := troubleLog{log: h.log, what: "cannot follow the cluster's Nodes"}
	var pause time.Duration
	for saw := false; ; {
		var watched time.Duration
		if saw && linkUp() {
			watched = pause
		}
		var err error
		saw, err = h.patrol(ctx, watched)
		trouble.note(ctx, err)
		if pause = h.pause(); !retry.Sleep(ctx, pause) {
			return
		}
	}
}
