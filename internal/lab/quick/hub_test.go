package quick

import (
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestANewNodeWaitsForTheHubAndARestartedHubCallsItsWorkers(t *testing.T) {
	s := newSite(t)
	s.Service.Stop(syscall.SIGTERM)
	run := runInvited(s.network.NewHost(t, "home"), s.invite()) // made while the service is down
	run.Await("no answer from the hub")
	s.StartService()
	run.Await(ready)

	s.Service.Stop(syscall.SIGTERM)
	// Delete the link as a reboot would: the kernel's WireGuard keeps its peers otherwise.
	s.DeleteLink("wg0")
	s.StartService()
	s.Service.Await("calling workers at their saved endpoints")
	lab.Eventually(t, "the session is back", func() bool {
		return !s.Device("wg0").Peers[0].LastHandshakeTime.IsZero()
	})
}

func TestTheManualsStepsGiveTheHubNewKeys(t *testing.T) {
	s := newSite(t)
	old := s.invite()
	host := s.network.NewHost(t, "home")
	run := runInvited(host, old)
	run.Await(ready)
	run.Stop(syscall.SIGTERM)
	host.Must("wgjoin", "down")

	s.Service.Stop(syscall.SIGTERM)
	s.Must("mv", "/var/lib/wgjoin/hub", "/etc/wgjoin/hub.yaml", "/var")
	s.Must("wgjoin", "hub", "init", "--no-start", "--yes", "--public-address", lab.ServerAddress,
		"--aws-role", lab.Role)
	s.StartService()
	fresh := s.invite()
	assert.NotEqual(t, old.Fingerprint, fresh.Fingerprint)
	runInvited(host, fresh).Await(ready)
}

func TestNoConfirmedLeaseIsLostOrGivenTwiceWhenTheHubIsKilled(t *testing.T) {
	const (
		kills             = 8
		joinsBetweenKills = 12
	)
	s := newSite(t)
	access := s.invite("--uses=0")

	var (
		confirmed sync.Map // the address of each name
		count     atomic.Int32
		stop      atomic.Bool
		callers   sync.WaitGroup
	)
	for worker := range 8 {
		callers.Go(func() {
			for i := 0; !stop.Load(); i++ {
				c := s.outside.NewCaller(access, fmt.Sprintf("n%d-%d", worker, i))
				reply, err := askUntilAnswered(t, c)
				if !assert.NoError(t, err) {
					return
				}
				confirmed.Store(c.Request.Name, reply.Lease.Address.Addr())
				count.Add(1)
			}
		})
	}

	for range kills {
		target := count.Load() + joinsBetweenKills
		lab.Eventually(t, "more have joined", func() bool { return count.Load() >= target })
		s.Service.Stop(syscall.SIGKILL)
		s.StartService()
	}
	stop.Store(true)
	callers.Wait()

	leases := s.Leases()
	addresses := map[netip.Addr]bool{}
	for name, address := range confirmed.Range {
		assert.Equal(t, address, leases[name.(string)].Address)
		addresses[address.(netip.Addr)] = true
	}
	joined := int(count.Load())
	assert.Len(t, addresses, joined)
	assert.Len(t, leases, joined)
	assert.Len(t, s.Device("wg0").Peers, joined)
	assert.Equal(t, joined, s.Tokens())
	assert.Equal(t, joined, lab.Ask[report.Invites](s.Hub, "invite", "--list")[0].Used)
}

// askUntilAnswered repeats a request for up to a minute. Any error but a hub that is away fails the test.
func askUntilAnswered(t *testing.T, c *lab.Caller) (protocol.Reply, error) {
	reply, err := c.Ask()
	deadline := time.Now().Add(time.Minute)
	for err != nil && time.Now().Before(deadline) {
		assert.Equal(t, fault.NoHub, fault.From(err).Code, "the hub may be away, and must not refuse")
		time.Sleep(5 * time.Millisecond)
		reply, err = c.Ask()
	}
	return reply, err
}

func TestAWorkersRepairPrintsTheCommandForIt(t *testing.T) {
	s := newSite(t)
	host := s.network.NewHost(t, "home")
	runInvited(host, s.invite()).Await(ready)
	host.Start("sh", "-c", "set -a; . "+lab.InstallEnv+"; exec k3s agent --node-ip=10.207.0.2").Await("up and running")
	lab.Eventually(t, "it has k3s's own ID", func() bool { return s.Node("home").Spec.ProviderID == "k3s://home" })

	assert.Equal(t, 2, s.Run("wgjoin", "provider-id", "repair", "home").Wait(), "not without a yes")
	repair := s.Run("wgjoin", "provider-id", "repair", "home", "--yes")
	assert.Contains(t, repair.Output(), "to run on home: systemctl restart k3s-agent")
	assert.Equal(t, "aws:///external/home", s.Node("home").Spec.ProviderID)
	assert.Contains(t, s.Run("wgjoin", "provider-id", "repair").Output(), "no repair is needed")

	s.Expect(http.StatusOK, http.MethodPatch, "/api/v1/nodes/home",
		standin.Patch{"metadata": standin.Patch{"labels": standin.Patch{"node-role.kubernetes.io/etcd": "true"}}})
	assert.Contains(t, s.Run("wgjoin", "provider-id", "repair", "home", "--provider-id=x://y", "--yes").Output(),
		"is an etcd member")
}

func TestWorkersFollowAHubWhoseNameMoves(t *testing.T) {
	const next = "203.0.113.8"
	s := newSite(t, "--public-address=vps.test")
	m := &member{name: "home", Host: s.network.NewHost(t, "home")}
	m.run = runInvited(m.Host, s.invite())
	m.run.Await("no answer from the hub at vps.test") // DNS comes late.
	m.Write("/etc/hosts", lab.ServerAddress+" vps.test\n")
	s.await(m)

	// The worker's NAT keeps the hub from calling out of its new address, as a security group does.
	link := &netlink.Device{LinkAttrs: *s.Link("eth0")}
	s.Do(func() error {
		old, err := netlink.ParseAddr(lab.ServerAddress + "/24")
		if err != nil {
			return err
		}
		if err := netlink.AddrDel(link, old); err != nil {
			return err
		}
		return lab.SetUp("eth0", netip.MustParsePrefix(next+"/24"))
	})
	m.Write("/etc/hosts", next+" vps.test\n")
	m.run.Await("call the server at " + next + ":51820")
	lab.Eventually(t, "the tunnel works again", func() bool { return m.Reaches(lab.TunnelAddress + ":6443") })
}
