package firewall

import (
	"net/netip"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	inputHook    nftables.ChainHook = unix.NF_INET_LOCAL_IN
	forwardHook  nftables.ChainHook = unix.NF_INET_FORWARD
	acceptPolicy                    = nftables.ChainPolicyAccept
	dropPolicy                      = nftables.ChainPolicyDrop
)

// addBaseChain gives the kernel an IPv4 filter chain of another firewall, in a table of its own.
func addBaseChain(nft *fakeKernel, table, name string, hook nftables.ChainHook,
	policy nftables.ChainPolicy) *nftables.Chain {
	chain := &nftables.Chain{
		Table:   &nftables.Table{Family: nftables.TableFamilyIPv4, Name: table},
		Name:    name,
		Type:    nftables.ChainTypeFilter,
		Hooknum: &hook,
		Policy:  &policy,
	}
	nft.tables = append(nft.tables, chain.Table)
	nft.chains = append(nft.chains, chain)
	return chain
}

func TestDroppingInputNamesTheInputChainsWhosePolicyIsToDrop(t *testing.T) {
	nft := &fakeKernel{}
	addBaseChain(nft, "filter", "INPUT", inputHook, dropPolicy)
	addBaseChain(nft, "filter", "FORWARD", forwardHook, dropPolicy)
	addBaseChain(nft, "open", "input", inputHook, acceptPolicy)
	addBaseChain(nft, "six", "INPUT", inputHook, dropPolicy).Table.Family = nftables.TableFamilyIPv6
	addBaseChain(nft, "lan", "input", inputHook, dropPolicy).Table.Family = nftables.TableFamilyBridge

	chains, err := droppingInput(nft, false)
	require.NoError(t, err)
	assert.Equal(t, "ip filter INPUT", join(chains, ", "))

	chains, err = droppingInput(nft, true)
	require.NoError(t, err)
	assert.Equal(t, "ip filter INPUT, ip6 six INPUT", join(chains, ", "))
}

func TestTheRemedyIsInTheLanguageOfTheChainsTool(t *testing.T) {
	iptables := Chain{Family: "ip", Table: "filter", Name: "INPUT"}
	nft := Chain{Family: "inet", Table: "filter", Name: "input"}
	vxlan := Packet{In: "wg0", Port: VXLAN()}
	fromPods := vxlan.FromRanges(netip.MustParsePrefix("fd42::/56"), netip.MustParsePrefix("10.42.0.0/16"))
	require.Len(t, fromPods, 1)
	assert.Equal(t, "10.42.0.2", fromPods[0].From.String())

	assert.Equal(t, "iptables -I INPUT -i wg0 -p udp --dport 8472 -j ACCEPT", iptables.Allow(vxlan))
	assert.Equal(t, "iptables -I INPUT -s 10.42.0.0/16 -j ACCEPT", iptables.Allow(fromPods[0]))
	assert.Equal(t, "nft insert rule inet filter input iifname wg0 tcp dport 10250 accept",
		nft.Allow(vxlan.ToPorts(Kubelet())[0]))
	assert.Equal(t, "nft insert rule inet filter input ip saddr 10.42.0.0/16 accept", nft.Allow(fromPods[0]))
}

func TestForwardingIsAllowedOnceInEachChainThatDrops(t *testing.T) {
	nft := &fakeKernel{}
	docker := addBaseChain(nft, "filter", "FORWARD", forwardHook, dropPolicy)
	addBaseChain(nft, "open", "forward", forwardHook, acceptPolicy)
	nft.rules = append(nft.rules,
		newRule(docker, "only VXLAN", arrivesOn("wg0"), leavesOn("wg0"), matchPort(VXLAN()), accept()),
		newRule(docker, "another link", arrivesOn("wg01"), leavesOn("wg01"), accept()),
		newRule(docker, "drop", drop()),
	)

	lines, err := allowForwarding(nft, "wg0", false)
	require.NoError(t, err)
	assert.Equal(t, []string{"allow forwarding from wg0 to wg0 in the nftables chain ip filter FORWARD"}, lines)
	assert.Equal(t, []string{"wgjoin", "only VXLAN", "another link", "drop"}, nft.comments("FORWARD"))

	lines, err = allowForwarding(nft, "wg0", false)
	require.NoError(t, err)
	assert.Empty(t, lines)
}

func TestOnlyWgjoinsOwnForwardingRulesAreRemoved(t *testing.T) {
	nft := &fakeKernel{}
	chain := addBaseChain(nft, "filter", "FORWARD", forwardHook, dropPolicy)
	restoredComment := clause{&expr.Match{Name: "comment", Info: new(xt.Comment("wgjoin"))}}
	nft.rules = append(nft.rules,
		hairpinRule(chain, "wg0"),
		newRule(chain, "", arrivesOn("wg0"), leavesOn("wg0"), restoredComment, accept()),
		newRule(chain, "the operator's", arrivesOn("wg0"), leavesOn("wg0"), accept()),
	)

	require.NoError(t, removeForwarding(nft, "wg0"))
	assert.Equal(t, []string{"the operator's"}, nft.comments("FORWARD"))
}

func TestOnlyK3sTablesAndRulesAreRemoved(t *testing.T) {
	nft := &fakeKernel{}
	for _, table := range []string{"kube-proxy", "filter", "flannel-ipv4", "flannel-ipv6"} {
		addBaseChain(nft, table, "input", inputHook, acceptPolicy)
	}
	require.NoError(t, removeK3sTables(nft))
	require.Len(t, nft.tables, 1)
	assert.Equal(t, "filter", nft.tables[0].Name)

	const saved = `*filter
:INPUT ACCEPT [0:0]
:KUBE-FIREWALL - [0:0]
-A INPUT -j KUBE-FIREWALL
-A INPUT -p tcp --dport 22 -j ACCEPT
-A FORWARD -j FLANNEL-FWD
-A FORWARD -m comment --comment "flanneld forward" -j ACCEPT
-A FORWARD -j CNI-HOSTPORT-DNAT
COMMIT
`
	assert.Equal(t, "*filter\n:INPUT ACCEPT [0:0]\n-A INPUT -p tcp --dport 22 -j ACCEPT\nCOMMIT\n",
		string(withoutK3sRules([]byte(saved))))
}
