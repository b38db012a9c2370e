package agent

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// repairEvery also paces the watchdog, so a repair that hangs gets the service restarted.
const repairEvery = 5 * time.Second

// quietAfter is when a join's last reports are sent, and the watch over it has made its connection.
const quietAfter = (nodeEvery + 1) * repairEvery

// service is the resident loop.
type service struct {
	sources *sources
	log     progress.Sink
	// supervised says that systemd runs us, so nobody is there to mend a bad config and start again.
	supervised bool
	// early says that systemd may have started us during the boot, and that no attempt has read sound settings yet.
	early bool

	network  network
	audience audience
	status   statusLine
	failed   bool     // whether the last attempt did
	current  *attempt // nil between attempts
	// stopWatch ends the watch over the last attempt, if that was a success.
	stopWatch context.CancelFunc
	restoreGC func()
	// rejoin takes the reason for a new attempt.
	rejoin chan string
}

func (s *service) loop(ctx context.Context, watchers <-chan net.Conn) error {
	defer s.audience.dismiss()
	defer s.abandon()
	ticker := time.NewTicker(repairEvery)
	defer ticker.Stop()
	freshBackoff := retry.Backoff{First: 500 * time.Millisecond, Max: 30 * time.Second}
	backoff := freshBackoff
	var again, quiet <-chan time.Time
	outcomes := make(chan outcome, 1)
	go (&noticeWatch{root: s.sources.root, log: s.log.In(progress.Notice), rejoin: s.askToRejoin}).run(ctx, outcomes)

	for s.start(ctx); ; {
		var done <-chan struct{}
		if s.current != nil {
			done, again = s.current.done, nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-again:
			s.start(ctx)
		case watcher := <-watchers:
			// An attempt that has read the settings which `up` saved serves as well as a new one.
			if s.current == nil || !bytes.Equal(s.current.configFile, s.readConfigFile()) || s.audience.over() {
				s.start(ctx)
			}
			backoff = freshBackoff
			s.audience.admit(watcher)
		case <-done:
			finished, err := s.current, s.current.err
			s.current, s.failed = nil, err != nil
			if err != nil {
				s.restoreGC()
			}
			if cfg := finished.join.config; cfg != nil {
				s.early = false
				select {
				case <-outcomes: // Only the latest matters.
				default:
				}
				outcomes <- outcome{cfg, err == nil}
			}
			switch {
			case err == nil:
				backoff = freshBackoff
				s.watch(ctx, finished.join)
				quiet = time.After(quietAfter)
			case errors.Is(err, errNothingToJoin):
				s.log(progress.Event{Kind: progress.Changed, Text: err.Error()})
				return nil
			case !s.supervised && fault.From(err).Kind == fault.Invalid && s.network.config == nil:
				return fault.Reported(err)
			default:
				again = time.After(backoff.Next())
			}
		case why := <-s.rejoin:
			s.log.Warn("joining again: %s", why)
			s.failed = true
			s.start(ctx)
		case <-quiet:
			s.restoreGC()
		case <-ticker.C:
			s.network.repair(ctx, s.log.In(progress.Tunnel))
			systemd.NotifyAlive()
		}
	}
}

func (s *service) watch(ctx context.Context, j *join) {
	ctx, s.stopWatch = context.WithCancel(ctx)
	go func() {
		if why := j.watchHealth(ctx); ctx.Err() == nil {
			s.askToRejoin(why)
		}
	}()
}

func (s *service) askToRejoin(why string) {
	select {
	case s.rejoin <- why:
	default: // One is on its way.
	}
}

// attempt is a join that runs beside the loop.
type attempt struct {
	join       *join
	configFile []byte
	cancel     context.CancelFunc
	// err is set before done is closed.
	done chan struct{}
	err  error
}

func (s *service) readConfigFile() []byte {
	data, _ := os.ReadFile(s.sources.root.at(configFile)) // The attempt reports a file that cannot be read.
	invite, _ := os.ReadFile(s.sources.root.at(inviteFile))
	return append(data, invite...)
}

// start begins an attempt in place of any that runs. Those who watched the last one watch this one.
func (s *service) start(ctx context.Context) {
	s.abandon()
	ctx, cancel := context.WithCancel(ctx)
	s.audience.reset()
	a := &attempt{configFile: s.readConfigFile(), cancel: cancel, done: make(chan struct{})}
	a.join = &join{root: s.sources.root, sources: s.sources, network: &s.network, retrying: s.failed, early: s.early}
	record := newRecorder(a.join)
	a.join.sink = func(event progress.Event) {
		record.note(event) // First, so that `status` knows of a verdict as soon as anybody does.
		s.log(event)
		s.status.note(event)
		s.audience.tell(event)
	}
	s.current = a
	go func() {
		defer close(a.done)
		defer cancel()
		a.err = a.join.run(ctx)
	}()
}

func (s *service) abandon() {
	s.stopWatch()
	if s.current != nil {
		s.current.cancel()
		<-s.current.done
		s.current = nil
	}
}
