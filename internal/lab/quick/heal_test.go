package quick

import (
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
	// The server prefers a password to a certificate, so with a password k3s would join despite its certificate.
	token, _ := m.cluster.BootstrapToken()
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
	uid := s.Node("home").Metadata.UID
	bridge := m.Link("cni0").Index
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
	host := s.network.NewHost(t, "home")
	access := s.invite()
	host.Write("/etc/hosts", "203.0.113.5 vps.test\n203.0.113.6 vps.test\n"+lab.ServerAddress+" vps.test\n")
	run := awaitReady(runInvited(host, access))
	assert.NotContains(t, run.Output(), "not joined")

	run.Stop(syscall.SIGTERM)
	host.DeleteLink("wg0")
	host.Write("/etc/hosts", "")
	run = awaitReady(runInvited(host, access))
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

func TestAPublicIPThatIsLostLeavesTheNode(t *testing.T) {
	m := newManagedInstance(t)
	m.imds.Set("public-ipv4", "198.51.100.4")
	m.up()
	external := func() string { return m.cluster.Node(m.nodeName).Address("ExternalIP") }
	lab.Eventually(t, "the Node has the address", func() bool { return external() == "198.51.100.4" })

	m.imds.Unset("public-ipv4")
	lab.Eventually(t, "the Node has lost the address", func() bool { return external() == "" })
	m.awaitHealthy()
}

func TestAJoinThatIsOnlySlowCostsTheServerNoHashOfItsOwn(t *testing.T) {
	s := newSite(t)
	s.K3s.Await("k3s agent is up and running")
	hashes := func() int { return strings.Count(s.K3s.Output(), standin.PasswordHashed) }
	m := newManagedInvitee(s)
	before := hashes()
	resume := m.Set(standin.StallsOnceRegistered)
	up := m.Start(m.upCommand()...)
	up.Await("waiting: k3s has not finished starting") // `up` prints this after 5 s.
	resume()
	require.Zero(t, up.Wait(), up.Output())
	assert.Equal(t, before+1, hashes(), "only k3s itself has asked")
}

func TestUpProvesAChangedHubOrFingerprintBeforeItSavesIt(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	m.up()
	files := m.Files("/etc/wgjoin", "/var/lib/wgjoin")
	wrongFlags := map[string]string{
		"--hub=" + lab.ServerAddress + ":51821":                         "no answer from the hub",
		"--hub-fingerprint=" + string(protocol.NewKeys().Fingerprint()): "does not have the key",
	}
	for flag, says := range wrongFlags {
		up := m.Run("wgjoin", "up", flag)
		assert.Equal(t, 1, up.Wait())
		assert.Contains(t, up.Output(), says)
		assert.Contains(t, up.Output(), "nothing was saved")
		assert.Equal(t, files, m.Files("/etc/wgjoin", "/var/lib/wgjoin"))
	}

	m.Write("/etc/hosts", lab.ServerAddress+" vps.test\n")
	m.Must("wgjoin", "up", "--hub=vps.test")
	assert.Contains(t, m.Read("/var/lib/wgjoin/enrolment.json"), `"hub": "vps.test:51820"`)

	// A wrong hub that is written into the file by hand neither keeps the node out nor replaces the hub that works.
	m.stopUnit(wgjoinUnit)
	m.Must("sed", "-i", "s/vps.test/wrong.test/", "/etc/wgjoin/config.yaml")
	require.NoError(t, m.systemd.Start(wgjoinUnit))
	m.awaitHealthy()
	assert.Contains(t, m.Run("wgjoin", "down").Output(), "leave the hub")
}
