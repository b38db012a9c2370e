package firewall

import (
	"errors"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// ErrRelayRules means that the ports are closed, but that a hub could not write the rule that counts relayed traffic
// or the one that masquerades it. The usual cause is a kernel without nftables' NAT modules.
var ErrRelayRules = errors.New("the ports are closed, but a rule for relayed traffic is not in force")

func counterChain() *nftables.Chain {
	return &nftables.Chain{
		Table:    ownTable(),
		Name:     "relayed",
		Type:     nftables.ChainTypeFilter,
		Hooknum:  nftables.ChainHookForward,
		Priority: nftables.ChainPriorityFilter,
	}
}

// relayCounter returns the chain that counts what comes from the tunnel and goes back into it.
func (r Rules) relayCounter(nft kernel) wantedChain {
	chain := counterChain()
	if !r.Relays {
		return unwanted(chain)
	}

	// A new rule goes on from the old one's count. Without an old rule, the count starts at zero.
	count, _ := relayed(nft)
	what := "count what is relayed within " + r.Tunnel
	rule := newRule(chain, what, arrivesOn(r.Tunnel), leavesOn(r.Tunnel), clause{&expr.Counter{Bytes: count}})
	return wantedChain{chain: chain, rules: []*nftables.Rule{rule}, change: what}
}

// Relayed returns the bytes of the packets that a hub has passed from one peer to another.
func Relayed() (uint64, error) { return relayed(realKernel()) }

func relayed(nft kernel) (uint64, error) {
	rules, err := readRules(nft, counterChain())
	if err != nil {
		return 0, err
	}
	for _, rule := range rules {
		for _, each := range rule.Exprs {
			if counter, ok := each.(*expr.Counter); ok {
				return counter.Bytes, nil
			}
		}
	}
	return 0, errors.New("nothing counts the relayed bytes")
}

func masqueradeChain() *nftables.Chain {
	return &nftables.Chain{
		Table:    ownTable(),
		Name:     "masqueraded",
		Type:     nftables.ChainTypeNAT,
		Hooknum:  nftables.ChainHookPostrouting,
		Priority: nftables.ChainPriorityNATSource,
	}
}

func describeMasquerade(tunnel string) string {
	return "masquerade " + VXLAN().String() + " that is relayed within " + tunnel
}

// masquerade returns the chain with which one of several hubs sends relayed VXLAN on from its own address.
//
// WireGuard lets a worker take another worker's address from one hub only, its relay, but a hub's own address from
// each hub. With this chain, pods reach each other even while two workers relay through different hubs. Nothing
// replies to the source of a VXLAN packet, so nothing is lost.
func (r Rules) masquerade() wantedChain {
	chain := masqueradeChain()
	if !r.hasOtherHubs() {
		return unwanted(chain)
	}

	// The rule must test the link on which a packet arrived, or a stranger's packet would get into the pod network as
	// the hub's. Before Linux 5.5 that link is not known on this hook, and the rule matches nothing.
	what := describeMasquerade(r.Tunnel)
	rule := newRule(chain, what, matchPort(VXLAN()), arrivesOn(r.Tunnel), leavesOn(r.Tunnel), clause{&expr.Masq{}})
	return wantedChain{chain: chain, rules: []*nftables.Rule{rule}, change: what}
}
