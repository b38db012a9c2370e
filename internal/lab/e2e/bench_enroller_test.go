//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// enroller calls a hub from 32 connections at a time, a new one for each node.
type enroller struct {
	b      *testing.B
	host   *lab.Host
	access report.HubAccess
	count  int
	// retries is how often a caller asks again after no answer, as a worker would.
	retries int
}

func newEnroller(b *testing.B, network *lab.Network, hub *lab.Hub) *enroller {
	access := lab.Ask[report.HubAccess](hub, "invite", "--uses=0")
	return &enroller{b: b, host: network.NewHost(b, "callers"), access: access}
}

// enrol enrols this many new nodes, and returns the leases a second. The nodes' keys are made beforehand.
func (e *enroller) enrol(nodes int) float64 {
	callers := make([]*lab.Caller, nodes)
	for i := range callers {
		callers[i] = e.host.NewCaller(e.access, fmt.Sprint("n", e.count))
		callers[i].Request.ProviderID = fmt.Sprint("aws:///external/n", e.count)
		e.count++
	}

	var group errgroup.Group
	group.SetLimit(32)
	began := time.Now()
	for _, c := range callers {
		group.Go(func() error {
			_, err := c.Ask()
			for left := e.retries; left > 0 && fault.Has(err, fault.NoHub); left-- {
				_, err = c.Ask()
			}
			return err
		})
	}
	require.NoError(e.b, group.Wait())
	return float64(nodes) / time.Since(began).Seconds()
}

// measureScaling prints the rates of enrolment around 500 leases and around 5,000, which should both be least or more.
func (e *enroller) measureScaling(measure string, least float64) {
	// Each timed window has its number of leases in the middle.
	early := e.enrol(1000)
	e.enrol(3500)
	late := e.enrol(1000)
	result(measure,
		fmt.Sprintf("%.0f around 500 leases, %.0f around 5,000, ratio %.2f", early, late, late/early),
		fmt.Sprintf("at least %.0f, and a ratio of at least 0.7", least),
		min(early, late) >= least && late/early >= 0.7)
}
