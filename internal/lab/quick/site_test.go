package quick

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/report"
)

// site is a hub with its k3s server, and the network in which its workers are made.
type site struct {
	*lab.Hub
	t       *testing.T
	network *lab.Network
	// outside is a host that has no tunnel.
	outside *lab.Host
}

// newSite passes flags to `hub init`. The test runs in parallel from here on.
func newSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	return openSite(t, lab.NewNetwork(t), flags...)
}

// openSite is newSite for a network that the test has prepared.
func openSite(t *testing.T, network *lab.Network, flags ...string) *site {
	return &site{
		t:       t,
		network: network,
		Hub:     network.NewHub(t, flags...),
		outside: network.NewHost(t, "outside"),
	}
}

func (s *site) invite(flags ...string) report.HubAccess {
	return lab.Ask[report.HubAccess](s.Hub, append([]string{"invite"}, flags...)...)
}

func (s *site) restartService() {
	s.Service.Stop(syscall.SIGTERM)
	s.StartService()
}

// instance makes an EC2 instance that is given nothing but its user data.
func (s *site) instance(id, userData string) (*lab.Host, *imdsmock.Mock) {
	host := s.network.NewHost(s.t, "ec2")
	mock := imdsmock.New(id).Set("user-data", userData)
	host.PlayEC2(mock)
	return host, mock
}

// awaitRecorded waits until the hub's own records, and not only `hub nodes`, have this many nodes as Ready.
func (s *site) awaitRecorded(count int) {
	s.t.Helper()
	lab.Eventually(s.t, "the hub has seen them", func() bool {
		return strings.Contains(s.metrics(), fmt.Sprintf(`{state="ready"} %d`, count))
	})
}

func (s *site) metrics() string {
	client := &http.Client{Transport: &http.Transport{DialContext: s.Dial, DisableKeepAlives: true}}
	response, err := client.Get("http://127.0.0.1:9852/metrics")
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return string(body)
}

// assertFullMember checks that a node has its lease, no notice and no cordon.
func (s *site) assertFullMember(name string) {
	s.t.Helper()
	assert.Equal(s.t, report.Ready, s.Leases()[name].State)
	assert.Empty(s.t, s.Leases()[name].Notice)
	assert.False(s.t, s.Node(name).Spec.Unschedulable)
}
