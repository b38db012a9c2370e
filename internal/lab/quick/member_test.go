package quick

import (
	"slices"
	"syscall"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
)

// member is a worker of a site. The test starts its agent and its k3s as plain processes.
type member struct {
	*lab.Host
	name     string
	imds     *imdsmock.Mock
	run, k3s *lab.Process
}

// await waits for a member's join, starts its k3s, and waits until its Node is Ready.
func (s *site) await(m *member) *member {
	m.run.Await(ready)
	m.k3s = m.StartK3s()
	lab.Eventually(s.t, m.name+" is Ready", func() bool {
		return s.Node(m.name).Ready() && s.Node(m.name).Address("InternalIP") != ""
	})
	return m
}

// launch starts the agent on a new instance that has the hub's role, and does not wait for the join.
func (s *site) launch(number int, flags ...string) *member {
	m := s.newInstance(numberedInstance(number), s.Must("wgjoin", "hub", "user-data"))
	m.run = runAgent(m.Host, flags...)
	return m
}

// newInstance makes an instance that has the hub's role, and on which nothing runs yet.
func (s *site) newInstance(id, userData string) *member {
	m := &member{name: id}
	m.Host, m.imds = s.instance(id, userData)
	m.imds.SetRole(s.STS.Assume(lab.Role, id))
	return m
}

// joinInvited joins a machine with an invite that is made with these flags.
func (s *site) joinInvited(name string, inviteFlags ...string) *member {
	m := &member{name: name, Host: s.network.NewHost(s.t, name)}
	m.run = runInvited(m.Host, s.invite(inviteFlags...))
	return s.await(m)
}

// powerOff ends the machine's programs and cuts its network, until plugIn is called.
func (m *member) powerOff() (plugIn func()) {
	plugIn = m.Partition() // Kernel WireGuard would go on without its processes.
	m.run.Stop(syscall.SIGKILL)
	m.k3s.Stop(syscall.SIGKILL)
	return plugIn
}

// joinIn joins a machine of another network, with an invite and these flags for its agent.
func (s *site) joinIn(network *lab.Network, name string, agentFlags ...string) *member {
	access := s.invite()
	m := &member{name: name, Host: network.NewHost(s.t, name)}
	m.Write("/etc/invite", access.Invite)
	m.run = runAgent(m.Host, slices.Concat(agentFlags, accessFlags(access, "--invite-file=/etc/invite"))...)
	return s.await(m)
}

// roleInstance makes the instance instanceID, which can join by its role.
func (s *site) roleInstance() *lab.Host {
	return s.newInstance(instanceID, s.Must("wgjoin", "hub", "user-data")).Host
}
