package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// join is one pass through the pipeline. Each step fills in what the next needs.
type join struct {
	root    root
	sources *sources
	network *network
	systemd host.Systemd
	// sink files events under the current step, and anyStep under none.
	sink, anyStep progress.Sink
	// retrying says that the attempt before this one failed, or its join has stopped working.
	retrying bool
	// early says that the boot may not have got past cloud-init yet.
	early bool

	// idle says that the settings are sound, and name no cluster.
	idle     bool
	config   *config
	machine  *machine
	state    state
	clonedOf string
	identity identity
	access   access
	enrolled enrolled
	link     wireguard.Status
	serverIP netip.Addr
	cluster  k3sinstall.Cluster

	// These belong to ahead.go.
	ahead  sync.WaitGroup
	saving func() error
	unit   systemd.State
	// installed gives the version of the k3s that is on the machine.
	installed func() (k3sinstall.Version, error)
}

type step struct {
	name progress.Step
	run  func(context.Context) (summary string, err error)
}

// run takes every step, and ends with a verdict unless there is nothing to join or ctx ends.
func (j *join) run(ctx context.Context) error {
	defer j.systemd.Close()
	defer j.enrolled.close()
	began, outer := time.Now(), j.sink
	sink := progress.Sink(func(event progress.Event) {
		if outer(event); event.Kind != progress.Changed { // Those come from other goroutines too.
			j.enrolled.reporter.tell(event, j.config != nil && j.config.startK3s)
		}
	})
	var verdict string
	for _, s := range []step{
		{progress.Config, j.configStep},
		{progress.Identity, j.identityStep},
		{progress.Credentials, j.credentialsStep},
		{progress.Tunnel, j.tunnelStep},
		{progress.Preflight, j.preflightStep},
		{progress.K3s, j.k3sStep},
		{progress.Verify, j.verifyStep},
	} {
		if s.name == progress.Verify && !j.config.startK3s {
			verdict = fmt.Sprintf("ready for k3s: %s is up, and the install env is at %s", j.config.link, j.root.at(envFile))
			break
		}
		if s.name == progress.Credentials && !j.config.enrols() {
			continue
		}
		j.sink, j.anyStep = sink.In(s.name), sink
		start := time.Now()
		summary, err := s.run(ctx)
		if err != nil {
			err = cmp.Or(j.awaitSaved(), err)
			if j.ahead.Wait(); ctx.Err() == nil && !errors.Is(err, errNothingToJoin) {
				j.sink(progress.Event{Kind: progress.Failed, Fault: fault.From(err), Took: time.Since(start)})
			}
			return err
		}
		j.sink(progress.Event{Kind: progress.StepDone, Text: summary, Took: time.Since(start)})
		if s.name == progress.Verify {
			verdict = fmt.Sprintf("joined: %s, Ready at %s", j.identity, j.access.tunnel.Address())
		}
	}
	sink(progress.Event{Kind: progress.Succeeded, Text: verdict, Took: time.Since(began)})
	return nil
}
