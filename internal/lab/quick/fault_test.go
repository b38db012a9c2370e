package quick

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
)

func TestAFullOrReadOnlyDiskIsNamedAndTheJoinGoesOnOnceItIsFixed(t *testing.T) {
	const dir = "/var/lib/wgjoin"
	s := newSite(t)
	host := s.roleInstance()
	fill, free := host.SmallDisk(dir)
	fill()
	run := runAgent(host)
	run.Await("its disk is full\n  free some space")
	host.Remount(dir, true)
	run.Await("its disk is read-only\n  mount it writable")
	assert.Empty(t, s.Leases(), "the agent asks only with keys that are saved")
	host.Remount(dir, false)
	free()
	run.Await(ready)
	host.StartK3s()

	run.Stop(syscall.SIGTERM)
	host.Remount(dir, true)
	assert.NotContains(t, awaitReady(runAgent(host)).Output(), "not joined", "a node that has joined needs no write")
}

func TestAHubWhoseDiskIsFullSaysSoAndLeasesNothingHalf(t *testing.T) {
	const dir = "/var/lib/wgjoin/hub"
	s := newSite(t)
	access := s.invite("--uses=0")
	s.Service.Stop(syscall.SIGTERM)
	s.Must("cp", "-a", dir, "/var/kept")
	fill, free := s.SmallDisk(dir)
	s.Must("cp", "-a", "/var/kept/.", dir)
	s.StartService()
	fill()

	// The database has room for some leases before its file must grow.
	var refused *lab.Caller
	leases := 0
	for {
		require.Less(t, leases, 1000)
		c := s.outside.NewCaller(access, fmt.Sprint("n", leases))
		if _, err := c.Ask(); err != nil {
			require.ErrorContains(t, err, "the hub cannot write its database")
			refused = c
			break
		}
		leases++
	}
	assert.Len(t, s.Leases(), leases)
	assert.Len(t, s.Device("wg0").Peers, leases)

	free()
	granted(t, refused)
}

func TestAFileThatWasCutShortIsWrittenAgainOrNamedWithItsRemedy(t *testing.T) {
	s := newSite(t)
	host := s.roleInstance()
	run := runAgent(host)
	run.Await(ready)
	messages := map[string]string{
		lab.InstallEnv:                   "write " + lab.InstallEnv,
		"/run/wgjoin/last-join.json":     ready,
		"/var/lib/wgjoin/node.json":      "node.json is damaged\n  if this disk was not cloned",
		"/var/lib/wgjoin/enrolment.json": "enrolment.json is damaged\n  run `wgjoin down`",
	}
	for path, says := range messages {
		run.Stop(syscall.SIGTERM)
		whole := host.Read(path)
		host.Write(path, whole[:len(whole)/2])
		run = runAgent(host)
		run.Await(says)
		if strings.Contains(says, "damaged") {
			host.Write(path, whole)
		}
		run.Await(ready)
	}
	assert.Equal(t, "10.207.0.2", s.Leases()[instanceID].Address.String())

	run.Stop(syscall.SIGTERM)
	host.Write("/var/lib/wgjoin/enrolment.json", "")
	host.Must("wgjoin", "down")
	s.Must("wgjoin", "hub", "remove", "--forget", instanceID)
	runAgent(host).Await(ready)
}

func TestAJoinGetsThroughWhenAFifthOfAllPacketsIsLost(t *testing.T) {
	s := newSite(t)
	host := s.roleInstance()
	host.LosePackets(20)
	run := runAgent(host)
	lab.Within(t, 4*time.Minute, "it has joined", func() bool { return strings.Contains(run.Output(), ready) })
	assert.Len(t, s.Leases(), 1)
}

func TestAClockThatIsADayOffIsNamedAndTheJoinGoesOnOnceItIsSet(t *testing.T) {
	s := newSite(t)
	byRole := s.roleInstance()
	invited := s.network.NewHost(t, "home")
	access := s.invite()
	invited.Write("/etc/invite", access.Invite)

	ahead := runAgentWithClock(byRole, 24*time.Hour)
	behind := runAgentWithClock(invited, -24*time.Hour, accessFlags(access, "--invite-file=/etc/invite")...)
	ahead.Await("the clocks of the instance and the hub are over 15 minutes apart")
	behind.Await("set this machine's clock")

	byRole.SetClock(0)
	invited.SetClock(0)
	ahead.Await(ready)
	behind.Await(ready)
}

// runAgentWithClock is runAgent with a wall clock that is off by offset.
func runAgentWithClock(h *lab.Host, offset time.Duration, flags ...string) *lab.Process {
	return h.Start(slices.Concat(h.SetClock(offset), agentCommand(flags...))...)
}

func TestAClockThatStepsBackDoesNotStallTheTunnel(t *testing.T) {
	s := newSite(t)
	host := s.roleInstance()
	first := awaitReady(runAgentWithClock(host, 10*time.Minute))
	first.Stop(syscall.SIGTERM)
	host.DeleteLink("wg0")

	second := awaitReady(runAgent(host))
	assert.NotContains(t, second.Output(), "not joined")
}

func TestAnSTSOrAnAPIThatIsDownOrSlowIsWaitedOut(t *testing.T) {
	s := newSite(t)
	s.STS.Fault(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	run := runAgent(s.roleInstance())
	run.Await("the hub gets no answer from sts.us-east-2.amazonaws.com\n  HTTP 503")

	s.STS.Fault(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	run.Await("context deadline exceeded\n  let the hub reach that host")

	s.K3s.Signal(syscall.SIGSTOP)
	s.STS.Fault(nil)
	run.Await("the hub cannot use the Kubernetes API")

	s.K3s.Signal(syscall.SIGCONT)
	run.Await(ready)
	assert.Len(t, s.Leases(), 1)
	assert.Equal(t, 1, s.Tokens())
}
