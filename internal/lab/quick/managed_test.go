package quick

import (
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/fakesystemd"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

const (
	wgjoinUnit = "wgjoin.service"
	k3sUnit    = "k3s-agent.service"
)

// managed is a worker with the stand-in systemd, on which wgjoin starts k3s itself.
type managed struct {
	*lab.Host
	t       *testing.T
	network *lab.Network
	cluster *lab.Cluster
	systemd *fakesystemd.Manager
	imds    *imdsmock.Mock
	// access holds the flags that name the cluster.
	access []string
	// nodeName and providerID are what the worker's Node must get.
	nodeName   string
	providerID string

	mu        sync.Mutex
	k3sStarts []k3sStart
}

// k3sStart is the machine at the moment at which k3s was started.
type k3sStart struct {
	args            []string
	firewall        [][]expr.Any
	tunnelAddresses []string
}

// newManagedInstance makes an EC2 instance that joins with a wg-quick file and a token.
func newManagedInstance(t *testing.T) *managed {
	return newWorker(t).manage()
}

// manage makes a worker an EC2 instance, and gives it the stand-in systemd.
func (w *worker) manage() *managed {
	imds := imdsmock.New(instanceID)
	w.PlayEC2(imds)
	m := &managed{
		Host:       w.Host,
		t:          w.t,
		network:    w.network,
		cluster:    w.cluster,
		imds:       imds,
		access:     static,
		nodeName:   instanceID,
		providerID: "aws:///us-east-2a/" + instanceID,
	}
	m.systemd = m.StartSystemd(m.noteStart)
	return m
}

// newManagedInvitee makes a machine outside EC2 that joins with an invite.
func newManagedInvitee(s *site) *managed {
	access := s.invite()
	m := &managed{
		Host:       s.network.NewHost(s.t, "home"),
		t:          s.t,
		network:    s.network,
		cluster:    s.Cluster,
		access:     accessFlags(access, "--invite-file=/etc/invite"),
		nodeName:   "home",
		providerID: "aws:///external/home",
	}
	m.Write("/etc/invite", access.Invite)
	m.systemd = m.StartSystemd(m.noteStart)
	return m
}

// forEachWayToJoin runs a test on both kinds of worker.
func forEachWayToJoin(t *testing.T, test func(*testing.T, *managed)) {
	t.Parallel()
	t.Run("static", func(t *testing.T) { test(t, newManagedInstance(t)) })
	t.Run("invite", func(t *testing.T) { test(t, newManagedInvitee(newSite(t))) })
}

// noteStart records the machine's state at each start of k3s. systemd calls it on a thread inside the host.
func (m *managed) noteStart(unit string, args []string) {
	if unit != k3sUnit {
		return
	}

	start := k3sStart{args: args, firewall: firewallRules()}
	if link, err := netlink.LinkByName("wg0"); err == nil {
		addresses, _ := netlink.AddrList(link, netlink.FAMILY_V4) // The test notices one that is missing.
		for _, address := range addresses {
			start.tunnelAddresses = append(start.tunnelAddresses, address.IP.String())
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.k3sStarts = append(m.k3sStarts, start)
}

// firewallRules returns wgjoin's rules on the host that the calling thread is in, and nil if it has none.
func firewallRules() [][]expr.Any {
	var all [][]expr.Any
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "wgjoin"}
	rules, _ := new(nftables.Conn).GetRules(table, &nftables.Chain{Name: "input"}) // No table, no rules.
	for _, rule := range rules {
		all = append(all, rule.Exprs)
	}
	return all
}

func (m *managed) firewall() [][]expr.Any {
	var rules [][]expr.Any
	m.Do(func() error {
		rules = firewallRules()
		return nil
	})
	return rules
}

func (m *managed) starts() []k3sStart {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.k3sStarts)
}

func (m *managed) upCommand(flags ...string) []string {
	return slices.Concat([]string{"wgjoin", "up"}, m.access, flags)
}

func (m *managed) up(flags ...string) {
	m.t.Helper()
	m.Must(m.upCommand(flags...)...)
}

func (m *managed) stopUnit(unit string) {
	m.t.Helper()
	require.NoError(m.t, m.systemd.Stop(unit))
	lab.Eventually(m.t, unit+" has stopped", func() bool { return m.systemd.State(unit).PID == 0 })
	assert.Equal(m.t, fakesystemd.Inactive, m.systemd.State(unit).Active, "%s ends cleanly", unit)
}

// joinsAgainAfter waits until the service, with no `up` to prompt it, has made a new join because of cause.
func (m *managed) joinsAgainAfter(cause func()) {
	m.t.Helper()
	before := status(m.t, m.Host).LastJoin
	require.NotNil(m.t, before)
	cause()
	lab.Eventually(m.t, "the service has joined again", func() bool {
		join := status(m.t, m.Host).LastJoin
		return join != nil && join.Succeeded && !join.Began.Equal(before.Began)
	})
}

// assertJoined checks the Node and `status`, and that all was in place for each start of k3s so far.
func (m *managed) assertJoined() standin.Object {
	m.t.Helper()
	node := m.cluster.Node(m.nodeName)
	now := status(m.t, m.Host)
	assert.True(m.t, node.Ready())
	assert.Equal(m.t, m.providerID, node.Spec.ProviderID)
	require.True(m.t, now.Healthy, "%v", now.Problems)
	assert.True(m.t, now.NodeReady)
	assert.Equal(m.t, "active", now.K3s)
	assert.Equal(m.t, now.Node.Address, node.Address("InternalIP"))

	firewall := m.firewall()
	require.NotEmpty(m.t, firewall)
	require.NotEmpty(m.t, m.starts())
	for i, start := range m.starts() {
		assert.Equal(m.t, firewall, start.firewall, "the firewall at start %d", i)
		assert.Equal(m.t, []string{now.Node.Address}, start.tunnelAddresses, "the tunnel at start %d", i)
		assert.Subset(m.t, start.args, []string{
			"--kubelet-arg=provider-id=" + m.providerID, "--node-name=" + m.nodeName,
			"--node-ip=" + now.Node.Address, "--flannel-iface=wg0",
		}, "the flags at start %d", i)
	}
	return node
}

func (m *managed) deleteNode() {
	m.cluster.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/"+m.nodeName, nil)
}

func (m *managed) awaitHealthy() {
	m.t.Helper()
	lab.Eventually(m.t, "its Node is Ready", func() bool { return m.cluster.Node(m.nodeName).Ready() })
	lab.Eventually(m.t, "it is healthy", func() bool { return status(m.t, m.Host).Healthy })
}

// loseWhatIsNotOnDisk leaves as much of wgjoin's work as a reboot would.
func (m *managed) loseWhatIsNotOnDisk() {
	flushRuleset(m.Host)
	m.DeleteLink("wg0")
	m.Do(func() error { return os.RemoveAll("/run/wgjoin") })
}
