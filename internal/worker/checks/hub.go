package checks

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

const (
	// maxClockError is well below the 15 minutes that STS and a bootstrap token allow.
	maxClockError = 2 * time.Minute
	// eachLimit is how long one hub gets to answer while another does. The checks that wait need the rest of the time.
	eachLimit = 1500 * time.Millisecond
)

const seeHubs = "see on another hub: wgjoin hub status; if this one runs, allow its port inbound, for UDP and TCP"

// hubChecks look at the hubs from outside the tunnel. A hub that cannot be reached is a warning while another can.
type hubChecks struct {
	*worker

	// checkHub sets these: the hub's answer, and how far its clock is ahead of this machine's.
	status protocol.Status
	ahead  time.Duration
}

func (c *hubChecks) checkHub(e doctor.Exam) (string, error) {
	if !c.spec.Enrols() {
		return "", doctor.Skip("a static join has no hub")
	}
	enrolment := c.spec.Enrolment.ForSettings(c.spec.Hubs, c.spec.Fingerprints)
	if !enrolment.Keys.Whole() { // The hub tells its status to any key.
		enrolment.Keys = protocol.NewKeys()
	}
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()

	addresses := c.eachAddress()
	failures := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() { failures[i] = callOneHub(ctx, address, enrolment) })
	}
	err := c.askStatus(ctx, enrolment)
	calls.Wait()
	if err != nil {
		return "", err
	}

	if err := warnOfHubs(c.hubs, failures); err != nil {
		return "", err
	}
	return c.describeHubs(addresses), nil
}

// eachAddress returns the hubs to call one by one: the surveyed hubs, or else the hubs of the settings. Where that is
// only one, askStatus has called it already.
func (c *hubChecks) eachAddress() []string {
	addresses := c.spec.Hubs
	if len(c.hubs) > 0 {
		addresses = c.access.Lease.AllHubs().Endpoints()
	}
	if len(addresses) == 1 {
		return nil
	}
	return addresses
}

// askStatus calls the hubs as a join would.
func (c *hubChecks) askStatus(ctx context.Context, enrolment state.Enrolment) error {
	client := hubclient.New(c.root).Dial(enrolment, c.spec.Saved)
	defer client.Close()

	var err error
	c.status, err = protocol.StatusRoute.Post(ctx, client, struct{}{})
	c.ahead = time.Until(c.status.Time)
	return err
}

func callOneHub(ctx context.Context, address string, enrolment state.Enrolment) error {
	ctx, cancel := context.WithTimeout(ctx, eachLimit)
	defer cancel()
	client := protocol.NewClient(address, enrolment.Trusted(), enrolment.Keys)
	defer client.Close()

	_, err := protocol.StatusRoute.Post(ctx, client, struct{}{})
	return err
}

func (c *hubChecks) describeHubs(called []string) string {
	if len(c.hubs) > 0 {
		return listHubs(c.hubs)
	}
	if len(called) > 0 {
		return strings.Join(called, ", ") + " answer over TCP"
	}
	return protocol.OneOf(c.spec.Hubs) + " answers over TCP, with the right key"
}

func listHubs(hubs []report.KnownHub) string { return strings.Join(settings.Texts(hubs), "\n") }

// warnOfHubs returns a warning that names each hub which is silent on the tunnel or over TCP, or nil.
func warnOfHubs(hubs []report.KnownHub, overTCP []error) error {
	var lacks []string
	for _, silent := range silentHubs(hubs) {
		lacks = append(lacks, silent.What)
	}
	for _, err := range overTCP {
		if err != nil {
			lacks = append(lacks, "over TCP, "+fault.From(err).What)
		}
	}
	if len(lacks) == 0 {
		return nil
	}
	return doctor.Warn(&fault.Error{
		Code: fault.NoHub,
		What: strings.Join(lacks, "\n"),
		Why:  listHubs(hubs),
		Fix:  seeHubs,
	})
}

// silentHubs returns a warning for each hub that does not answer through the tunnel, if any hub does.
func silentHubs(hubs []report.KnownHub) []*fault.Error {
	var warnings []*fault.Error
	for _, hub := range hubs {
		if !hub.Answers {
			warnings = append(warnings, &fault.Error{
				Code: fault.NoHub,
				What: "the hub " + hub.Name + " at " + hub.Endpoint + " does not answer on the tunnel",
				Fix:  seeHubs,
			})
		}
	}
	if len(warnings) == len(hubs) { // Then the tunnel is at fault.
		return nil
	}
	return warnings
}

func (c *hubChecks) checkClock(e doctor.Exam) (string, error) {
	if e.Need(doctor.Hub) == nil {
		return judgeClock(c.ahead)
	}
	if err := e.Need(doctor.Server); err != nil {
		return "", err
	}
	_, date, err := kube.CACerts(e, c.servers[0])
	if err != nil {
		return "", doctor.Skip("the server does not tell its time")
	}
	return judgeClock(time.Until(date))
}

// judgeClock takes how far the server's clock is ahead of this machine's.
func judgeClock(serverAhead time.Duration) (string, error) {
	if serverAhead.Abs() <= maxClockError {
		return "agrees with the server's", nil
	}
	side := "ahead of"
	if serverAhead > 0 {
		side = "behind"
	}
	return "", &fault.Error{
		What: fmt.Sprintf("this machine's clock is %s %s the server's", serverAhead.Abs().Round(time.Minute), side),
		Why:  "certificates, proofs of a role and WireGuard's handshakes all depend on it",
		Fix:  "on the machine whose `date` is wrong, run: timedatectl set-ntp true",
	}
}

func (c *hubChecks) checkLease(e doctor.Exam) (string, error) {
	refusal := c.status.Refusal
	switch {
	case refusal == nil && c.access.Lease != nil:
		return c.access.Lease.Address.String(), nil
	case refusal != nil && refusal.Code == protocol.Removed:
		return "", refusal
	case refusal != nil && refusal.Code == protocol.NoQuorum:
		return "", doctor.Warn(refusal)
	}
	noLease := fault.New("the hub holds no lease for this machine, which has not enrolled yet or was reaped",
		"wgjoin.service asks for one; follow it with: wgjoin up")
	return "", e.UnlessCausedBy(lastError(c.root, progress.Credentials, noLease), doctor.Service, doctor.Clock)
}
