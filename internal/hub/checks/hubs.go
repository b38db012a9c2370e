package checks

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The checks of a cluster that has several hubs.

// readRoster comes before the checks, since a single hub has none of these. An older hub is a single one, and any
// other error is the service's check's to report.
func (f *found) readRoster(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, doctor.AnswerLimit)
	defer cancel()
	if roster, _ := admin.NewClient(f.root).Roster(ctx); roster.InCluster() {
		f.roster = roster
	}
}

func (f *found) hubChecks(ctx context.Context) []doctor.Step {
	if len(f.roster.Hubs) == 0 {
		return nil
	}
	f.calls = sync.OnceValue(func() map[string]call { return callOthers(ctx, f.roster) })
	return []doctor.Step{
		doctor.Check(doctor.Quorum, f.checkQuorum),
		doctor.Check(doctor.Hubs, f.checkHubs, doctor.Quorum),
		doctor.Check(doctor.Reaper, f.checkReaper, doctor.Quorum),
		doctor.Check(doctor.HubSettings, f.checkHubSettings, doctor.Quorum),
		doctor.Check(doctor.RoundTrip, f.checkRoundTrips),
	}
}

// call is how a connection to another server's etcd went.
type call struct {
	// roundTrip is zero if nothing came back.
	roundTrip time.Duration
	refused   bool
}

func callOthers(ctx context.Context, roster report.Roster) map[string]call {
	calls, mu := map[string]call{}, sync.Mutex{}
	var all sync.WaitGroup
	for _, h := range roster.Hubs {
		if !h.Self {
			all.Go(func() {
				c := callEtcd(ctx, netip.AddrPortFrom(h.Address, firewall.EtcdPorts()[1].Number))
				mu.Lock()
				defer mu.Unlock()
				calls[h.Name] = c
			})
		}
	}
	all.Wait()
	return calls
}

// callEtcd takes the fastest of a few, since the first may wait for a handshake. A refusal is a round trip too.
func callEtcd(ctx context.Context, address netip.AddrPort) (best call) {
	ctx, cancel := context.WithTimeout(ctx, doctor.AnswerLimit)
	defer cancel()
	for range 3 {
		began := time.Now()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
		c := call{time.Since(began), errors.Is(err, syscall.ECONNREFUSED)}
		if err == nil {
			_ = conn.Close()
		} else if !c.refused {
			break
		}
		if best.roundTrip == 0 || c.roundTrip < best.roundTrip {
			best = c
		}
	}
	return best
}

// trouble says what stands between this server and another's etcd, or is empty.
func (c call) trouble(name string) string {
	switch {
	case c.roundTrip == 0:
		return name + " does not answer on the tunnel"
	case c.refused:
		return name + " answers, but its etcd refuses connections"
	}
	return ""
}

func (f *found) checkQuorum(doctor.Exam) (string, error) {
	count := len(f.roster.Hubs)
	needs := fmt.Sprintf("etcd needs %d of its %d servers", count/2+1, count)
	if f.roster.Quorum == nil {
		return "", doctor.Skip("the hub does not run")
	}
	if *f.roster.Quorum {
		return "this hub has it; " + needs, nil
	}
	var troubles []string
	for _, h := range f.roster.Hubs {
		if trouble := f.calls()[h.Name].trouble(h.Name); !h.Self && trouble != "" {
			troubles = append(troubles, trouble)
		}
	}
	failure := &fault.Error{
		What: "this hub has no quorum, so it enrols nobody and removes nobody; its tunnels stay as they are",
		Why:  needs + ", and enough of the others answer, so k3s here is probably down or still starting",
		Fix:  "see `journalctl -u k3s`, and run: systemctl start k3s",
	}
	if count-len(troubles) <= count/2 {
		failure.Why = needs + ": " + strings.Join(troubles, "; ")
		failure.Fix = "start those servers, and run `wgjoin doctor` there; they need each other's UDP port\n" +
			"if they are gone for good, restore a backup on one server, and let the others join it anew"
	}
	return "", failure
}

// warnOfAll makes one warning of several, each with its own remedy.
func warnOfAll(warnings []*fault.Error) error {
	if len(warnings) == 0 {
		return nil
	}
	var whats, fixes []string
	for _, w := range warnings {
		whats, fixes = append(whats, w.What), append(fixes, w.Fix)
	}
	return doctor.Warn(fault.New(strings.Join(whats, "\n"), strings.Join(fixes, "\n")))
}

func (f *found) checkHubs(doctor.Exam) (string, error) {
	var warnings []*fault.Error
	for _, h := range f.roster.Hubs {
		orRemove := "; if it is gone for good, run here: wgjoin hub remove " + h.Name
		if h.Joining {
			warnings = append(warnings, fault.New("the hub "+h.Name+" has not finished joining",
				"unless `wgjoin hub join` still runs on the new server, run it there again"+orRemove))
		} else if !h.InTouch {
			what := "the hub " + h.Name + " is out of touch"
			if trouble := f.calls()[h.Name].trouble("it"); trouble != "" && !h.Self {
				what += ": " + trouble
			}
			warnings = append(warnings, fault.New(what, "run `wgjoin doctor` on "+h.Name+orRemove))
		}
	}
	if len(f.roster.Hubs) == 2 {
		warnings = append(warnings, fault.New("two servers are less safe than one: the loss of either stops etcd",
			"add a third with: wgjoin hub invite --server"))
	}
	return fmt.Sprintf("hubs in touch: %d", len(f.roster.Hubs)), warnOfAll(warnings)
}

func (f *found) checkReaper(doctor.Exam) (string, error) {
	if i := slices.IndexFunc(f.roster.Hubs, func(h report.RosterHub) bool { return h.Reaps && h.InTouch }); i >= 0 {
		return f.roster.Hubs[i].Name + " reaps", nil
	}
	return "", doctor.Warn(fault.New("no hub reaps, so the Nodes of dead workers stay",
		"the hubs elect one within a minute; if this lasts, see on each: journalctl -u wgjoin-hub"))
}

func (f *found) checkHubSettings(doctor.Exam) (string, error) {
	var warnings []*fault.Error
	own := f.roster.Self().Fingerprint
	for _, h := range f.roster.Hubs {
		if h.OtherSettings && !h.Joining {
			warnings = append(warnings, fault.New("the hub "+h.Name+" has other settings than this one",
				"compare /etc/wgjoin/hub.yaml here and on "+h.Name+", and give `wgjoin hub init` there what differs"))
		}
		if h.Fingerprint != "" && own != "" && h.Fingerprint != own {
			warnings = append(warnings, fault.New(
				fmt.Sprintf("the hub %s has the fingerprint %s, so new workers may refuse it", h.Name, h.Fingerprint),
				"it takes the cluster's key once it is in touch; see on "+h.Name+": journalctl -u wgjoin-hub"))
		}
	}
	return "all hubs have the same settings and fingerprint", warnOfAll(warnings)
}

func (f *found) checkRoundTrips(doctor.Exam) (string, error) {
	var farthest string
	calls := f.calls()
	for name, c := range calls {
		if c.roundTrip > calls[farthest].roundTrip {
			farthest = name
		}
	}
	if farthest == "" {
		return "", doctor.Skip("no other server answers")
	}
	longest := calls[farthest].roundTrip
	if err := doctor.CheckRoundTrip(farthest, longest); err != nil {
		return "", doctor.Warn(err)
	}
	return fmt.Sprintf("the longest, to %s, takes %s", farthest, longest.Round(10*time.Microsecond)), nil
}
