package people

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/secret"
)

func TestAPeersFileGivesTheRangeToTheFirstHubWhicheverWritesIt(t *testing.T) {
	prefix := netip.MustParsePrefix
	lease := protocol.Lease{Address: prefix("10.207.0.9/16"), Address6: prefix("fd07::9/64"), MTU: 1420}
	ranges := []netip.Prefix{prefix("10.207.0.0/16"), prefix("fd07::/64")}
	lease.Peers = []protocol.Peer{{PublicKey: "B", Endpoint: "b.test:2", AllowedIPs: ranges}}
	const head = "[Interface]\nkey\nAddress = 10.207.0.9/16, fd07::9/64\nMTU = 1420\n"
	const peer = "\n[Peer]\n%sPublicKey = %s\nEndpoint = %s\nAllowedIPs = %s\nPersistentKeepalive = 25\n"
	assert.Equal(t, head+fmt.Sprintf(peer, "", "B", "b.test:2", "10.207.0.0/16, fd07::/64"), peerFile("key", lease))

	lease.Peers = append(lease.Peers, protocol.Peer{PublicKey: "A", Endpoint: "a.test:1"})
	lease.Roster = []protocol.Hub{
		{Name: "a", PublicKey: "A", Address: netip.MustParseAddr("10.207.0.1")},
		{Name: "b", PublicKey: "B", Address: netip.MustParseAddr("10.207.1.5")},
	}
	assert.Equal(t, head+fmt.Sprintf(peer, "# a\n", "A", "a.test:1", "10.207.0.0/16, fd07::/64")+
		fmt.Sprintf(peer, "# b\n", "B", "b.test:2", "10.207.1.5/32, fd07::105/128"), peerFile("key", lease))
}

func secondHub() config.Config {
	return config.Config{PublicAddress: "b.test", Address: netip.MustParsePrefix("10.207.0.5/16"), APIPort: 6443}
}

func TestAKubeconfigHasTheLayoutOfKubectls(t *testing.T) {
	roster := report.SingleHub(secondHub().Address.Addr(), "b.test:51820", "")
	text, err := kubeconfigFor(secondHub(), roster, []byte("CA"), "laptop", secret.New("secret")).text()
	require.NoError(t, err)
	assert.Equal(t, `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: Q0E=
    server: https://10.207.0.5:6443
  name: wgjoin-b.test
contexts:
- context:
    cluster: wgjoin-b.test
    user: laptop@b.test
  name: wgjoin-b.test
current-context: wgjoin-b.test
kind: Config
users:
- name: laptop@b.test
  user:
    token: secret
`, text)
}

func TestAKubeconfigHasAContextForEachServer(t *testing.T) {
	file := kubeconfigFor(secondHub(), report.Roster{Hubs: []report.RosterHub{
		{Name: "a", Address: netip.MustParseAddr("10.207.0.1"), Endpoint: "a.test:51820"},
		{Name: "b", Address: secondHub().Address.Addr(), Endpoint: "b.test:51820", Self: true},
		{Name: "c", Address: netip.MustParseAddr("10.207.0.6"), Endpoint: "b.test:51821"},
	}}, nil, "laptop", secret.New("token"))
	servers := map[string]string{}
	for i, context := range file.Contexts {
		assert.Equal(t, file.Clusters[i].Name, context.Context.Cluster)
		assert.Equal(t, file.Users[0].Name, context.Context.User)
		servers[context.Name] = file.Clusters[i].Cluster.Server
	}
	assert.Equal(t, map[string]string{
		"wgjoin-a.test":   "https://10.207.0.1:6443",
		"wgjoin-b.test":   "https://10.207.0.5:6443",
		"wgjoin-b.test-c": "https://10.207.0.6:6443",
	}, servers)
	assert.Equal(t, "wgjoin-b.test", file.CurrentContext)
}
