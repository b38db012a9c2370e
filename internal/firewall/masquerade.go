package firewall

import (
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
)

// WireGuard lets a worker take another worker's address from one hub only, its relay, but a hub's own address from
// each. So one of several hubs sends relayed VXLAN on as its own, and pods reach each other even while two workers
// relay through different hubs. Nothing answers to a VXLAN packet's source.

func masqueradeChain() *nftables.Chain {
	return &nftables.Chain{
		Table: ownChain().Table, Name: "masqueraded", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityNATSource,
	}
}

func masquerading(tunnel string) string {
	return "masquerade " + VXLAN().String() + " that is relayed within " + tunnel
}

// masqueradeRule must test the link on which a packet came, or a stranger's would get into the pod network as the
// hub's. Before Linux 5.5, that link is not known here, and the rule matches nothing.
func masqueradeRule(tunnel string) *nftables.Rule {
	chain := masqueradeChain()
	return &nftables.Rule{
		Table: chain.Table, Chain: chain,
		UserData: userdata.AppendString(nil, userdata.TypeComment, masquerading(tunnel)),
		Exprs: slices.Concat(
			match(VXLAN().protocol(), VXLAN().Number), matchRelayed(tunnel), []expr.Any{&expr.Masq{}}),
	}
}

func masquerades(tunnel string) bool {
	want := masqueradeRule(tunnel)
	have, _ := new(nftables.Conn).GetRules(want.Table, want.Chain) // Without the chain, there are none.
	return len(have) == 1 && sameComment(have[0], want)
}
