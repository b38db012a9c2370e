package quick

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

const secrets = "/api/v1/namespaces/kube-system/secrets"

func TestAnInstanceEnrolsIsRemovedAndStaysOutUntilForgotten(t *testing.T) {
	s := newSite(t)
	userData := s.Must("wgjoin", "hub", "user-data")
	host, mock := s.instance(instanceID, userData)
	run := runAgent(host)
	run.Await("this instance has no IAM role")

	credentials := s.STS.Assume(lab.Role, instanceID)
	mock.SetRole(credentials)
	run.Await(ready)
	assert.Equal(t, 1, s.Tokens())
	lab.Eventually(t, "the hub has heard of the last step", func() bool {
		return s.Leases()[instanceID].Step == progress.K3s
	})
	k3s := host.StartK3s()
	lab.Eventually(t, "the Node is Ready, and its token gone", func() bool {
		return len(s.Members(report.Ready)) == 1 && s.Tokens() == 0
	})
	member := s.Leases()[instanceID]
	assert.Equal(t, "10.207.0.2", member.Address.String())
	assert.True(t, member.Ephemeral)
	assert.NotZero(t, member.Handshake)
	assert.NotZero(t, member.Joined)
	assert.False(t, s.outside.Reaches(lab.ServerAddress+":6443"), "the API is closed to the public")
	assert.Contains(t, status(t, host).Node.Hub, lab.ServerAddress)

	serverToken := s.Token()[strings.LastIndex(s.Token(), ":")+1:]
	assert.NotContains(t, host.Read("/var/lib/wgjoin/enrolment.json")+host.Read(lab.InstallEnv)+userData, serverToken)
	assert.NotContains(t, s.Service.Output()+run.Output(), credentials.SessionToken)

	access := lab.Ask[report.HubAccess](s.Hub, "user-data")
	assertRefused(t, s.outside.NewCaller(access, instanceID).Prove(credentials), protocol.InstanceAlive,
		"whose tunnel is alive")

	s.Must("wgjoin", "hub", "remove", instanceID)
	assert.Empty(t, s.Device("wg0").Peers)
	assert.Empty(t, s.Node(instanceID).Metadata.UID)
	assert.Contains(t, s.Members(report.Gone), instanceID)
	assertRefused(t, s.outside.NewCaller(access, instanceID).Prove(credentials), protocol.Removed,
		"--forget "+instanceID)

	k3s.Stop(syscall.SIGKILL)
	run.Stop(syscall.SIGTERM)
	s.Must("wgjoin", "hub", "remove", "--forget", instanceID)
	host.Must("sh", "-c", "wgjoin down; rm -r /var/lib/rancher")
	runAgent(host).Await(ready)
	assert.Equal(t, "10.207.0.3", s.Leases()[instanceID].Address.String(), "a freed address is not reused at once")
}

func TestACloneOfAnEnrolledDiskMakesKeysOfItsOwn(t *testing.T) {
	const clone = "i-0fffffffffffffff0"
	s := newSite(t)
	m := s.newInstance(instanceID, s.Must("wgjoin", "hub", "user-data"))
	run := awaitReady(runAgent(m.Host))
	original := m.Device("wg0").PublicKey
	run.Stop(syscall.SIGTERM)

	m.imds.Set("instance-id", clone).SetRole(s.STS.Assume(lab.Role, clone))
	runAgent(m.Host).Await(ready)
	assert.NotEqual(t, original, m.Device("wg0").PublicKey)
	assert.Contains(t, m.Read(lab.InstallEnv), clone+" --node-ip=10.207.0.3 ")
	assert.NotEmpty(t, m.Read("/var/lib/wgjoin/set-aside/"+instanceID+"/enrolment.json"))
	assert.Len(t, s.Leases(), 2)
}

func TestANodeWhoseNodeIsGoneGetsANewToken(t *testing.T) {
	s := newSite(t)
	host := s.network.NewHost(t, "home")
	access := s.invite()
	run := runInvited(host, access)
	run.Await(ready)
	k3s := host.StartK3s()
	lab.Eventually(t, "its token is gone", func() bool { return len(s.Members(report.Ready)) == 1 && s.Tokens() == 0 })
	k3s.Stop(syscall.SIGKILL)
	run.Stop(syscall.SIGTERM)

	run = runInvited(host, access)
	run.Await("leased by the hub at " + access.Hub + " earlier")
	run.Await(ready)
	assert.Zero(t, s.Tokens(), "a node with a certificate and a Node gets none")
	run.Stop(syscall.SIGTERM)

	s.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/home", nil)
	run = runInvited(host, access)
	run.Await(ready)
	host.StartK3s()
	lab.Eventually(t, "it is back", func() bool { return s.Node("home").Ready() })

	run.Stop(syscall.SIGTERM)
	assert.Contains(t, host.Run("wgjoin", "down").Output(), "leave the hub")
	assert.Empty(t, s.Leases())
	assert.Empty(t, s.Node("home").Metadata.UID)
	assert.Zero(t, s.Tokens())
	s.Expect(http.StatusNotFound, http.MethodGet, secrets+"/home.node-password.k3s", nil)
	assert.Empty(t, host.Files("/var/lib/wgjoin"))
}

func TestInvitesServeOnlyWithinTheirLimits(t *testing.T) {
	s := newSite(t)
	once := s.invite()
	expired := s.invite("--ttl=1ns")
	revoked := s.invite("--uses=0")
	many := s.invite("--uses=0", "--ttl=0", "--ephemeral")

	first := s.outside.NewCaller(once, "first")
	reply := granted(t, first)
	assert.Equal(t, reply.Lease, granted(t, first).Lease, "the same key gets the same lease, and uses nothing up")
	assert.Equal(t, 1, s.Tokens())
	assert.Equal(t, "10.42.0.0/16", reply.Lease.PodRanges[0].String())
	assert.Equal(t, "10.43.0.0/16", reply.Lease.ServiceRanges[0].String())
	assert.Equal(t, 1420, reply.Lease.MTU)
	assert.EqualValues(t, "v1.34.3+k3s1", reply.Lease.K3sVersion)
	assert.Contains(t, reply.Lease.CA, "BEGIN CERTIFICATE")

	stays := s.outside.NewCaller(revoked, "stays")
	granted(t, stays)
	s.Must("wgjoin", "hub", "revoke", string(revoked.InviteID))
	forged := many
	forged.Invite = "wgj-" + string(many.InviteID) + "-" + strings.Repeat("a", 26)
	badInvites := map[string]report.HubAccess{
		"used up":                  once,
		"expired":                  expired,
		"revoked":                  revoked,
		"did not make this invite": forged,
	}
	for want, access := range badInvites {
		assertRefused(t, s.outside.NewCaller(access, "second"), protocol.BadInvite, want)
	}

	for _, name := range []string{"first", "vps"} {
		lab.Eventually(t, "the server has its Node", func() bool { return s.Node("vps").Ready() })
		assertRefused(t, s.outside.NewCaller(many, name), protocol.NameTaken, "the name "+name+" is taken")
	}

	twin := s.outside.NewCaller(many, "twin")
	twin.Request.WireGuardKey = first.Request.WireGuardKey
	assertRefused(t, twin, protocol.KeyTaken, "another peer")
	assert.Len(t, s.Leases(), 2)
	assert.Len(t, s.Members(report.Refused), 4)

	s.Must("wgjoin", "hub", "revoke", "--nodes", string(revoked.InviteID))
	assertRefused(t, stays, protocol.Removed, "was removed")
	assert.Len(t, lab.Ask[report.Invites](s.Hub, "invite", "--list"), 4)
	for _, access := range []report.HubAccess{once, many} {
		secret := access.Invite[13:] // after "wgj-", the ID and a dash
		assert.NotContains(t, s.Read(hubDatabase)+s.Service.Output(), secret)
	}

	s.Write("/etc/once", s.invite().Invite)
	refusal := s.Run("wgjoin", "hub", "user-data", "--invite-file", "/etc/once")
	assert.Equal(t, 2, refusal.Wait())
	assert.Contains(t, refusal.Output(), "serves once")

	s.Write("/etc/many", many.Invite)
	userData := s.Run("wgjoin", "hub", "user-data", "--invite-file", "/etc/many")
	assert.Contains(t, userData.Output(), "holds a secret")
	host, _ := s.instance(instanceID, userData.Stdout())
	runAgent(host).Await(ready)
	assert.True(t, s.Leases()[instanceID].Ephemeral)
}

func TestAWrongHubIsSentNothing(t *testing.T) {
	s := newSite(t)
	host := s.network.NewHost(t, "home")
	access := s.invite()
	right := access.Fingerprint
	access.Fingerprint = protocol.NewKeys().Fingerprint()
	run := runInvited(host, access)
	run.Await("does not have the key that hub-fingerprint names")
	assert.Empty(t, lab.Ask[report.Members](s.Hub, "nodes"))
	assert.Zero(t, lab.Ask[report.Invites](s.Hub, "invite", "--list")[0].Used)

	run.Stop(syscall.SIGTERM)
	access.Fingerprint += "," + right
	runInvited(host, access).Await(ready)
}

func TestANodeSaysWhichRangeCollidesAndTheHubHearsOfIt(t *testing.T) {
	s := newSite(t)
	host := s.network.NewHost(t, "home")
	host.Do(func() error { return lab.SetUp("eth0", netip.MustParsePrefix("10.43.7.1/24")) })
	const want = "the cluster's service range 10.43.0.0/16 overlaps the local network 10.43.7.0/24 on eth0"
	runInvited(host, s.invite()).Await(want)
	lab.Eventually(t, "hub nodes shows it", func() bool { return s.Leases()["home"].Error == want })
	assert.Nil(t, host.Link("wg0"))
}

func TestAFullPoolIsNamed(t *testing.T) {
	s := newSite(t, "--network=10.207.0.0/29")
	access := s.invite("--uses=0")
	for i := range 5 {
		reply := granted(t, s.outside.NewCaller(access, fmt.Sprint("n", i)))
		assert.Equal(t, fmt.Sprintf("10.207.0.%d/29", i+2), reply.Lease.Address.String())
	}
	late := s.outside.NewCaller(access, "late")
	assertRefused(t, late, protocol.PoolFull, "no free address in 10.207.0.0/29")

	s.Must("wgjoin", "hub", "remove", "n1")
	assert.Equal(t, "10.207.0.3/29", granted(t, late).Lease.Address.String())
}
