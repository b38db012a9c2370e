//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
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

// enrol returns the leases a second. The callers' keys are made beforehand.
func (e *enroller) enrol(nodes int) (rate float64) {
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

func newEnroller(b *testing.B, network *lab.Network, hub *lab.Hub) *enroller {
	access := lab.Ask[report.HubAccess](hub, "invite", "--uses=0")
	return &enroller{b: b, host: network.NewHost(b, "callers"), access: access}
}

func BenchmarkEnrolments(b *testing.B) {
	network := lab.NewNetwork(b)
	network.OnDisk = true
	e := newEnroller(b, network, network.NewHub(b))
	// Each window has its size in the middle.
	early := e.enrol(1000)
	e.enrol(3500)
	late := e.enrol(1000)
	result("Enrolments a second, durable, with the in-memory API",
		fmt.Sprintf("%.0f around 500 leases, %.0f around 5,000, ratio %.2f", early, late, late/early),
		"at least 200, and a ratio of at least 0.7", min(early, late) >= 200 && late/early >= 0.7)
}

func BenchmarkEnrolmentsWithARealAPIServer(b *testing.B) {
	network := lab.NewNetwork(b)
	vps := newMachine(b, network, "vps", true)
	vps.Bake("/etc/rancher/k3s/config.yaml", "disable-agent: true\n", 0o600)
	vps.Boot()
	hub, _ := vps.initHub()
	fmt.Printf("\n>> Enrolments a second, with kube-apiserver and etcd\n   %.0f around 500 leases\n",
		newEnroller(b, network, hub).enrol(1000))
}

func BenchmarkTermination(b *testing.B) {
	network := lab.NewNetwork(b)
	hub := network.NewHub(b)
	aws := hub.PlayAWS()
	hub.Env = append(hub.Env, "AWS_ACCESS_KEY_ID=lab", "AWS_SECRET_ACCESS_KEY=lab")
	hub.Service.Stop(syscall.SIGTERM)
	hub.StartService()
	launch := func(number int) (id string, powerOff func()) {
		id = fmt.Sprintf("i-%017x", number)
		aws.SetState(id, "running")
		host := network.NewHost(b, "ec2")
		host.PlayEC2(imdsmock.New(id).Set("user-data", hub.Must("wgjoin", "hub", "user-data")).
			SetRole(hub.STS.Assume(lab.Role, id)))
		host.Start("wgjoin", "run", "--start-k3s=false").Await("ready for k3s")
		k3s := host.StartK3s()
		lab.Eventually(b, "it is Ready", func() bool { return hub.Node(id).Ready() })
		return id, func() { host.Partition(); k3s.Stop(syscall.SIGKILL) }
	}
	launch(99)
	time.Sleep(time.Minute)
	idle := len(aws.Calls(""))
	result("Calls to AWS in an idle minute", fmt.Sprint(idle), "none", idle == 0)

	var times []time.Duration
	for i := range 9 {
		id, powerOff := launch(i)
		time.Sleep(5*time.Second + time.Duration(i)*600*time.Millisecond) // So each ends at another point of a round.
		began := time.Now()
		aws.SetState(id, "terminated")
		powerOff()
		lab.Eventually(b, "its Node is gone", func() bool { return hub.Node(id).Metadata.UID == "" })
		times = append(times, time.Since(began))
	}
	result("An instance's end to its Node gone", spread(times)+", against 5 minutes by silence", "at most 20 s",
		slices.Max(times) <= 20*time.Second)
}
