package quick

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

type site struct {
	*lab.Hub
	t       *testing.T
	network *lab.Network
	outside *lab.Host
}

func newSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	return openSite(t, lab.NewNetwork(t), flags...)
}

func openSite(t *testing.T, network *lab.Network, flags ...string) *site {
	return &site{t: t, network: network, Hub: network.NewHub(t, flags...), outside: network.NewHost(t, "outside")}
}

func (s *site) invite(flags ...string) report.HubAccess {
	return lab.Ask[report.HubAccess](s.Hub, append([]string{"invite"}, flags...)...)
}

func (s *site) restartService() {
	s.Service.Stop(syscall.SIGTERM)
	s.StartService()
}

// instance makes an EC2 instance whose user data is all that it is given.
func (s *site) instance(id, userData string) (*lab.Host, *imdsmock.Mock) {
	host, mock := s.network.NewHost(s.t, "ec2"), imdsmock.New(id).Set("user-data", userData)
	host.PlayEC2(mock)
	return host, mock
}

func runAgent(h *lab.Host, flags ...string) *lab.Process {
	return h.Start(append([]string{"wgjoin", "run", "--start-k3s=false"}, flags...)...)
}

func runInvited(h *lab.Host, access report.HubAccess) *lab.Process {
	h.Write("/etc/invite", access.Invite+"\r\n")
	return runAgent(h, "--hub", access.Hub, "--hub-fingerprint", string(access.Fingerprint),
		"--invite-file", "/etc/invite")
}

func granted(t *testing.T, c *lab.Caller) protocol.Reply {
	t.Helper()
	reply, err := c.Ask()
	require.NoError(t, err)
	return reply
}

func assertRefused(t *testing.T, c *lab.Caller, code fault.Code, text string) {
	t.Helper()
	_, err := c.Ask()
	require.ErrorContains(t, err, text)
	assert.Equal(t, code, fault.From(err).Code)
}

// awaitRecorded waits until the hub's own records, and not only `hub nodes`, have this many nodes as Ready.
func (s *site) awaitRecorded(count int) {
	s.t.Helper()
	lab.Eventually(s.t, "the hub has seen them", func() bool {
		return strings.Contains(s.metrics(), fmt.Sprintf(`{state="ready"} %d`, count))
	})
}
