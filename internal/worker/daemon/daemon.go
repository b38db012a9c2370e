// Package daemon is the resident loop of `wgjoin run`: it joins, watches the result, and joins again when it must.
package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/leave"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// repairEvery also paces the watchdog, so a repair that hangs gets the service restarted.
const repairEvery = 5 * time.Second

// quorumPause bounds the wait after a refusal that an election in etcd ends, and that costs a hub next to nothing.
const quorumPause = 3 * time.Second

// Run joins, tries again for as long as that fails, and keeps the node joined until ctx ends.
func Run(ctx context.Context, from sources.Sources, sink progress.Sink) error {
	supervised := systemd.NotifyReady()
	if err := host.RequireRoot("run"); err != nil && from.Root == "" {
		return err
	}
	if !supervised { // Somebody is there to mend bad settings, so they end the run before it has made even its lock.
		s, err := join.Prepare(ctx, from, sources.Brief, progress.Discard)
		if err == nil && s.StartK3s {
			err = join.RequireSystemd(s.Root)
		}
		if err != nil && fault.From(err).Kind == fault.Invalid && !sources.Idle(err) {
			return err
		}
	}
	unlock, err := disk.Lock(from.Root.At(state.RunLock))
	if errors.Is(err, disk.ErrLocked) {
		return fault.New("another `wgjoin run` is at work on this machine",
			"see: wgjoin status; to run it by hand, first: systemctl stop wgjoin")
	}
	if err != nil {
		return err
	}
	defer unlock()
	d := &daemon{supervised: supervised, log: sink, rejoin: make(chan string, 1), current: &attempt{cancel: func() {}}}
	net, stopNetwork := network.New(sink.In(progress.Tunnel), d.askToRejoin)
	defer stopNetwork()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.next = join.Attempt{Sources: from, Network: net, Early: supervised && from.Root.Live()}
	callers, err := listen(ctx, from.Root)
	if err != nil {
		return err
	}
	return d.loop(ctx, callers)
}

// daemon's fields belong to the goroutine of its loop.
type daemon struct {
	next join.Attempt
	// supervised says that systemd runs us, so nobody is there to mend bad settings and start again.
	supervised bool
	log        progress.Sink
	current    *attempt
	watchers   watchers
	// rejoin takes the reason for a new attempt.
	rejoin chan string
}

// attempt is a join that runs beside the loop, and after a success the watch over it.
type attempt struct {
	// saved is what `up` had saved when it began.
	saved  string
	ctx    context.Context
	cancel context.CancelFunc
	// events is closed once result and err are set. It is nil when the loop has seen that.
	events chan progress.Event
	result join.Result
	err    error
}

func (d *daemon) loop(ctx context.Context, callers <-chan net.Conn) error {
	defer d.watchers.dismiss()
	defer d.abandon()
	notices := leave.WatchNotices(ctx, d.next.Sources.Root, d.log.In(progress.Notice), d.askToRejoin)
	d.next.Identified = notices.Follow
	backoff, ticks := retry.Backoff{First: 500 * time.Millisecond, Max: 30 * time.Second}, time.Tick(repairEvery)
	var again <-chan time.Time
	var status progress.Repeats
	for d.start(ctx); ; {
		if d.current.events != nil {
			again = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-again:
			d.start(ctx)
		case why := <-d.rejoin:
			d.log.Warn("joining again: %s", why)
			d.next.Retrying = true
			d.start(ctx)
		case caller := <-callers:
			// An attempt that has read the settings which `up` saved serves as well as a new one.
			if d.current.events == nil || d.current.saved != d.readSaved() || d.watchers.sawVerdict() {
				d.start(ctx)
			}
			backoff.Reset()
			d.watchers.admit(caller)
		case <-ticks:
			d.next.Network.Repair(ctx, d.log.In(progress.Tunnel))
			systemd.NotifyAlive()
		case event, running := <-d.current.events:
			if running {
				status.Tell(statusLine(event), systemd.NotifyStatus)
				d.watchers.tell(event)
				continue
			}
			a := d.current
			a.events, d.next.Retrying = nil, a.err != nil
			if a.result.Spec.Layer != nil { // Its settings were sound.
				d.next.Early = false
			}
			switch {
			case a.err == nil:
				backoff.Reset()
				d.next.Sources.LastGood = &a.result.Spec.Settings
				notices.Joined()
				go watchHealth(a.ctx, a.result, d.log.In(progress.K3s), d.askToRejoin)
			case sources.Idle(a.err):
				line := "nothing to join: no flag, variable, config file or user data names a cluster"
				for _, place := range sources.Unread(a.err) {
					line += "; " + place.String()
				}
				d.log.Changed(line)
				return nil
			case !d.supervised && fault.From(a.err).Kind == fault.Invalid && !d.next.Network.InUse():
				return fault.Reported(a.err)
			case fault.Has(a.err, protocol.NoQuorum):
				again = time.After(min(backoff.Next(), quorumPause))
			default:
				again = time.After(backoff.Next())
			}
		}
	}
}

func (d *daemon) askToRejoin(why string) {
	select {
	case d.rejoin <- why:
	default: // One is on its way.
	}
}

func (d *daemon) readSaved() string {
	config, _ := os.ReadFile(d.next.Sources.Root.At(host.WorkerConfig)) // The attempt reports what cannot be read.
	invite, _ := os.ReadFile(d.next.Sources.Root.At(state.InviteFile))
	return string(config) + string(invite)
}

// start begins an attempt in place of any that runs. Those who watched the last one watch this one.
func (d *daemon) start(ctx context.Context) {
	d.abandon()
	events := make(chan progress.Event, 64)
	a, next := &attempt{saved: d.readSaved(), events: events}, d.next
	a.ctx, a.cancel = context.WithCancel(ctx)
	d.current, d.watchers.history = a, nil
	go func() {
		defer close(events)
		a.result, a.err = next.Run(a.ctx, func(event progress.Event) {
			d.log(event)
			events <- event
		})
	}()
}

func (d *daemon) abandon() {
	d.current.cancel()
	if d.current.events != nil {
		for range d.current.events { //nolint:revive // Nobody wants them, but the attempt must be able to end.
		}
	}
}

// statusLine is what `systemctl status` shows after an event, or "" to leave that as it is.
func statusLine(event progress.Event) string {
	switch event.Kind {
	case progress.Waiting:
		return "joining: " + string(event.Step) + ": " + event.Fault.What
	case progress.StepDone:
		return "joining: " + string(event.Step) + " is done"
	case progress.Failed:
		return "not joined: " + string(event.Step) + ": " + event.Fault.What
	case progress.Succeeded:
		return event.Text
	default:
		return ""
	}
}
