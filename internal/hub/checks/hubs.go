package checks

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/report"
)

// hubChecks look at the hubs that share their records in etcd.
type hubChecks struct {
	roster report.Roster
	// calls returns how the other servers' etcd answers, by the hub's name. The first check that asks makes the calls.
	calls func() map[string]call
}

// newHubChecks takes the roster in its published form.
func newHubChecks(ctx context.Context, roster report.Roster) hubChecks {
	return hubChecks{roster: roster, calls: sync.OnceValue(func() map[string]call { return callOthers(ctx, roster) })}
}

func (h hubChecks) steps() []doctor.Step {
	if len(h.roster.Hubs) == 0 {
		return nil
	}
	return []doctor.Step{
		doctor.Check(doctor.Quorum, h.checkQuorum),
		doctor.Check(doctor.Hubs, h.checkInTouch, doctor.Quorum),
		doctor.Check(doctor.Reaper, h.checkReaper, doctor.Quorum),
		doctor.Check(doctor.HubSettings, h.checkSettings, doctor.Quorum),
		doctor.Check(doctor.RoundTrip, h.checkRoundTrips),
	}
}

// call is how a connection to another server's etcd went.
type call struct {
	// roundTrip is zero if nothing came back.
	roundTrip time.Duration
	refused   bool
}

// trouble says what stands between this server and the etcd of another, or is empty.
func (c call) trouble(name string) string {
	switch {
	case c.roundTrip == 0:
		return name + " does not answer on the tunnel"
	case c.refused:
		return name + " answers, but its etcd refuses connections"
	}
	return ""
}

func callOthers(ctx context.Context, roster report.Roster) map[string]call {
	peerPort := firewall.EtcdPorts()[1].Number
	calls := map[string]call{}
	var mu sync.Mutex
	var all sync.WaitGroup
	for _, hub := range roster.Hubs {
		if hub.Self {
			continue
		}
		all.Go(func() {
			result := callEtcd(ctx, netip.AddrPortFrom(hub.Address, peerPort))
			mu.Lock()
			defer mu.Unlock()
			calls[hub.Name] = result
		})
	}
	all.Wait()
	return calls
}

// callEtcd takes the fastest of a few calls, since the first may wait for a handshake. A refusal is a round trip too.
func callEtcd(ctx context.Context, address netip.AddrPort) call {
	ctx, cancel := context.WithTimeout(ctx, doctor.AnswerLimit)
	defer cancel()
	var best call
	for range 3 {
		result := pathprobe.TCP(ctx, address.String())
		if !result.Answered() {
			break
		}
		if best.roundTrip == 0 || result.RoundTrip < best.roundTrip {
			best = call{roundTrip: result.RoundTrip, refused: result.Refused()}
		}
	}
	return best
}

func (h hubChecks) checkQuorum(doctor.Exam) (string, error) {
	if h.roster.Quorum == nil {
		return "", doctor.Skip("the hub does not run")
	}
	count := len(h.roster.Hubs)
	needs := fmt.Sprintf("etcd needs %d of its %d servers", count/2+1, count)
	if h.roster.HasQuorum() {
		return "this hub has it; " + needs, nil
	}

	var troubles []string
	for _, hub := range h.roster.Hubs {
		if trouble := h.calls()[hub.Name].trouble(hub.Name); !hub.Self && trouble != "" {
			troubles = append(troubles, trouble)
		}
	}
	const what = "this hub has no quorum, so it enrols nobody and removes nobody; its tunnels stay as they are"
	if count-len(troubles) > count/2 {
		return "", &fault.Error{
			What: what,
			Why:  needs + ", and enough of the others answer, so k3s here is probably down or still starting",
			Fix:  "see `journalctl -u k3s`, and run: systemctl start k3s",
		}
	}
	return "", &fault.Error{
		What: what,
		Why:  needs + ": " + strings.Join(troubles, "; "),
		Fix: "start those servers, and run `wgjoin doctor` there; they need each other's UDP port\n" +
			"if they are gone for good, restore a backup on one server, and let the others join it anew",
	}
}

// warnOfAll makes one warning of several, each with its own remedy.
func warnOfAll(warnings []*fault.Error) error {
	if len(warnings) == 0 {
		return nil
	}
	var whats, fixes []string
	for _, warning := range warnings {
		whats = append(whats, warning.What)
		fixes = append(fixes, warning.Fix)
	}
	return doctor.Warn(fault.New(strings.Join(whats, "\n"), strings.Join(fixes, "\n")))
}

func (h hubChecks) checkInTouch(doctor.Exam) (string, error) {
	var warnings []*fault.Error
	for _, hub := range h.roster.Hubs {
		if hub.Joining || !hub.InTouch {
			warnings = append(warnings, h.explainAbsence(hub))
		}
	}
	if len(h.roster.Hubs) == 2 {
		warnings = append(warnings, fault.New("two servers are less safe than one: the loss of either stops etcd",
			"add a third with: wgjoin hub invite --server"))
	}
	return fmt.Sprintf("hubs in touch: %d", len(h.roster.Hubs)), warnOfAll(warnings)
}

func (h hubChecks) explainAbsence(hub report.RosterHub) *fault.Error {
	orRemove := "; if it is gone for good, run here: wgjoin hub remove " + hub.Name
	if hub.Joining {
		return fault.New("the hub "+hub.Name+" has not finished joining",
			"unless `wgjoin hub join` still runs on the new server, run it there again"+orRemove)
	}
	what := "the hub " + hub.Name + " is out of touch"
	if trouble := h.calls()[hub.Name].trouble("it"); trouble != "" && !hub.Self {
		what += ": " + trouble
	}
	return fault.New(what, "run `wgjoin doctor` on "+hub.Name+orRemove)
}

func (h hubChecks) checkReaper(doctor.Exam) (string, error) {
	for _, hub := range h.roster.Hubs {
		if hub.Reaps && hub.InTouch {
			return hub.Name + " reaps", nil
		}
	}
	return "", doctor.Warn(fault.New("no hub reaps, so the Nodes of dead workers stay",
		"the hubs elect one within a minute; if this lasts, see on each: journalctl -u wgjoin-hub"))
}

func (h hubChecks) checkSettings(doctor.Exam) (string, error) {
	var warnings []*fault.Error
	own := h.roster.Self().Fingerprint
	for _, hub := range h.roster.Hubs {
		if hub.OtherSettings && !hub.Joining {
			warnings = append(warnings, fault.New("the hub "+hub.Name+" has other settings than this one",
				"compare /etc/wgjoin/hub.yaml here and on "+hub.Name+", and give `wgjoin hub init` there what differs"))
		}
		if hub.Fingerprint != "" && own != "" && hub.Fingerprint != own {
			what := fmt.Sprintf("the hub %s has the fingerprint %s, so new workers may refuse it",
				hub.Name, hub.Fingerprint)
			warnings = append(warnings, fault.New(what,
				"it takes the cluster's key once it is in touch; see on "+hub.Name+": journalctl -u wgjoin-hub"))
		}
	}
	return "all hubs have the same settings and fingerprint", warnOfAll(warnings)
}

func (h hubChecks) checkRoundTrips(doctor.Exam) (string, error) {
	var farthest string
	var longest time.Duration
	for name, result := range h.calls() {
		if result.roundTrip > longest {
			farthest = name
			longest = result.roundTrip
		}
	}
	if longest == 0 {
		return "", doctor.Skip("no other server answers")
	}
	if err := doctor.CheckRoundTrip(farthest, longest); err != nil {
		return "", doctor.Warn(err)
	}
	return fmt.Sprintf("the longest, to %s, takes %s", farthest, longest.Round(10*time.Microsecond)), nil
}
