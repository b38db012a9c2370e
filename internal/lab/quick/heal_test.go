package quick

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	serverTLS = "/var/lib/rancher/k3s/server/tls"
	day       = 24 * time.Hour
)

func (m *managed) deleteNode() {
	m.cluster.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/"+m.nodeName, nil)
}

func (m *managed) awaitHealthy() {
	m.t.Helper()
	lab.Eventually(m.t, "its Node is Ready", func() bool { return m.cluster.Node(m.nodeName).Ready() })
	lab.Eventually(m.t, "it is healthy", func() bool { return status(m.t, m.Host).Healthy })
}

func TestANodeThatIsDeletedInTheMiddleOfAJoinIsMadeAgain(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	resume := m.Set(standin.StallsOnceRegistered)
	up := m.Start(m.upCommand()...)
	up.Await("k3s has not finished starting")
	m.deleteNode()
	resume()
	assert.Zero(t, up.Wait(), up.Output())
	assert.Contains(t, up.Output(), "k3s has a certificate and no Node")
	m.assertJoined()
}

func TestAK3sThatStartsWithACertificateAndNoNodeJoinsAgain(t *testing.T) {
	m := newManagedInstance(t)
	token, _ := m.cluster.BootstrapToken() // With a password, k3s would get past its certificate.
	m.Write("/etc/token", token)
	m.Set(standin.ExitsWithoutNode)
	m.Set(standin.StallsOnceRegistered)
	up := m.Start(m.upCommand()...)
	lab.Eventually(t, "k3s has registered", func() bool { return m.cluster.Node(m.nodeName).Ready() })
	up.Stop(syscall.SIGKILL)

	// A service that starts now cannot tell this k3s from one that is about to register.
	m.stopUnit(wgjoinUnit)
	m.stopUnit(k3sUnit)
	m.deleteNode()
	m.Must("rm", string(standin.StallsOnceRegistered))
	require.NoError(t, m.systemd.Start(k3sUnit))
	require.NoError(t, m.systemd.Start(wgjoinUnit))
	m.awaitHealthy()
	assert.Len(t, m.starts(), 3)
}

func TestARejoinAndARepairFinishWhenK3sExitsWithItsNode(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	m.Set(standin.ExitsWithoutNode)
	m.up()
	m.joinsAgainAfter(func() {
		m.deleteNode()
		lab.Eventually(t, "the Node is back", func() bool { return s.Node("home").Ready() })
	})
	m.assertJoined()

	starts := len(m.starts())
	s.Must("wgjoin", "provider-id", "repair", "home", "--provider-id=other://home", "--yes")
	m.awaitHealthy()
	assert.Equal(t, "other://home", s.Node("home").Spec.ProviderID)
	assert.Len(t, m.starts(), starts+1)
}

func TestAnEnrolledNodeFollowsAServerThatIsRebuilt(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	m.up()
	s.K3s.Stop(syscall.SIGKILL)
	s.Must("rm", "-r", "/var/lib/rancher")
	s.StartK3s()
	m.cluster = s.Cluster
	m.awaitHealthy()
	assert.Equal(t, s.Read(serverTLS+"/server-ca.crt"), m.Read("/var/lib/rancher/k3s/agent/server-ca.crt"))
}

func TestAStaticNodeSaysWhatToDoOnceItsServerIsRebuilt(t *testing.T) {
	w := newWorker(t)
	run := w.joined()
	w.StartK3s()
	w.cluster.K3s.Stop(syscall.SIGKILL)
	w.cluster.Must("rm", "-r", "/var/lib/rancher")
	w.cluster.Start("k3s", "server", "--disable-agent", "--node-ip="+lab.TunnelAddress)
	run.Await("joining again: its Node cannot be read")
	run.Await("the server was installed anew\n  get a token from this server")
	assert.Contains(t, w.Run("wgjoin", "status").Output(), "wgjoin up --token-file")
}

func TestK3sIsRestartedBeforeItsCertificatesExpireAndGetsATokenOnceTheyHave(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	m.up()
	uid, bridge := s.Node("home").Metadata.UID, m.Link("cni0").Index
	lab.Eventually(t, "the hub knows the days left", func() bool {
		return strings.Contains(s.metrics(), `wgjoin_hub_certificate_days_left{node="home"} 364`)
	})
	assert.Contains(t, s.metrics(), "\nwgjoin_hub_server_certificate_days_left 364\n")

	s.Redate(m.Host, lab.KubeletCertificate, 20*day+time.Hour)
	assert.Contains(t, m.Run("wgjoin", "doctor").Output(), "k3s's certificates have 20 days left")
	lab.Eventually(t, "it has a new certificate", func() bool { return m.DaysLeft(lab.KubeletCertificate) == 364 })
	m.awaitHealthy()
	assert.Len(t, m.starts(), 2)
	assert.Equal(t, bridge, m.Link("cni0").Index, "the pods' network has stayed")

	m.stopUnit(k3sUnit)
	m.stopUnit(wgjoinUnit)
	require.Zero(t, s.Tokens())
	s.Redate(m.Host, lab.KubeletCertificate, -time.Minute)
	m.up()
	assert.Equal(t, uid, m.assertJoined().Metadata.UID)
	assert.Equal(t, 364, m.DaysLeft(lab.KubeletCertificate))
}

func TestEachAddressOfANameIsTriedAndTheLastGoodOneServesWithoutDNS(t *testing.T) {
	s := newSite(t, "--public-address=vps.test")
	host, access := s.network.NewHost(t, "home"), s.invite()
	host.Write("/etc/hosts", "203.0.113.5 vps.test\n203.0.113.6 vps.test\n"+lab.ServerAddress+" vps.test\n")
	run := s.ready(runInvited(host, access))
	assert.NotContains(t, run.Output(), "not joined")

	run.Stop(syscall.SIGTERM)
	host.DeleteLink("wg0")
	host.Write("/etc/hosts", "")
	run = s.ready(runInvited(host, access))
	assert.NotContains(t, run.Output(), "not joined")
	run.Stop(syscall.SIGTERM)
	assert.Contains(t, host.Run("wgjoin", "down").Output(), "leave the hub")
}

func TestAHalfEditedConfigFileGivesWayToTheLastGoodSettings(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"broken": "server: [https://10.2", "empty": ""} {
		t.Run(name, func(t *testing.T) {
			w := newWorker(t)
			w.Write("/etc/wgjoin/config.yaml",
				"server: "+lab.ServerURL+"\nwg-config: /etc/wg0.conf\ntoken-file: /etc/token\n")
			run := runAgent(w.Host)
			run.Await(ready)
			w.Write("/etc/wgjoin/config.yaml", text)
			w.DeleteLink("wg0")
			run.Await("warning: going on with the settings that last worked")
			lab.Eventually(t, "it has joined again", func() bool { return strings.Count(run.Output(), ready) == 2 })
			assert.True(t, w.Reaches(lab.TunnelAddress+":6443"))
		})
	}
}

func TestASpotNoticeThatComesDuringTheFirstAttemptIsActedOn(t *testing.T) {
	s := newSite(t)
	m := &member{name: instanceID}
	m.Host, m.imds = s.instance(m.name, s.Must("wgjoin", "hub", "user-data"))
	m.imds.SetRole(s.STS.Assume(lab.Role, m.name)).Set(spotPath, `{"action": "terminate"}`)
	m.Set(standin.StallsOnceRegistered)
	m.StartSystemd(func(string, []string) {})
	up := m.Start("wgjoin", "up")
	lab.Eventually(t, "its Node is cordoned", func() bool { return s.Node(m.name).Spec.Unschedulable })
	assert.Equal(t, protocol.Terminate, s.Leases()[m.name].Notice)
	assert.NotContains(t, up.Output(), "joined")
}

func TestAPublicIPThatIsLostLeavesTheNode(t *testing.T) {
	m := newManagedInstance(t)
	m.imds.Set("public-ipv4", "198.51.100.4")
	m.up()
	external := func() string { return m.cluster.Node(m.nodeName).Address("ExternalIP") }
	lab.Eventually(t, "the Node has it", func() bool { return external() == "198.51.100.4" })
	m.imds.Unset("public-ipv4")
	lab.Eventually(t, "the Node has lost it", func() bool { return external() == "" })
	m.awaitHealthy()
}

func TestAJoinThatIsOnlySlowCostsTheServerNoHashOfItsOwn(t *testing.T) {
	s := newSite(t)
	s.K3s.Await("k3s agent is up and running")
	hashes := func() int { return strings.Count(s.K3s.Output(), standin.PasswordHashed) }
	m, before := newManagedInvitee(s), hashes()
	resume := m.Set(standin.StallsOnceRegistered)
	up := m.Start(m.upCommand()...)
	up.Await("waiting: k3s has not finished starting") // That is told after 5 s.
	resume()
	require.Zero(t, up.Wait(), up.Output())
	assert.Equal(t, before+1, hashes(), "only k3s itself has asked")
}
