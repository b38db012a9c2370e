package firewall

import (
	"errors"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// relayChain has one rule, which counts what comes from the tunnel and goes back into it.
func relayChain() *nftables.Chain {
	chain := ownChain()
	chain.Name, chain.Hooknum = "relayed", nftables.ChainHookForward
	return chain
}

func matchRelayed(tunnel string) (exprs []expr.Any) {
	for _, key := range []expr.MetaKey{expr.MetaKeyIIFNAME, expr.MetaKeyOIFNAME} {
		exprs = append(exprs, &expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: linkName(tunnel)})
	}
	return exprs
}

func relayRule(tunnel string, bytes uint64) *nftables.Rule {
	return &nftables.Rule{
		Table: relayChain().Table, Chain: relayChain(),
		Exprs: append(matchRelayed(tunnel), &expr.Counter{Bytes: bytes}),
	}
}

// Relayed returns the bytes of the packets that a hub has passed from one peer to another.
func Relayed() (uint64, error) {
	rules, err := new(nftables.Conn).GetRules(relayChain().Table, relayChain())
	for _, rule := range rules {
		for _, each := range rule.Exprs {
			if counter, ok := each.(*expr.Counter); ok {
				return counter.Bytes, nil
			}
		}
	}
	return 0, errors.Join(errors.New("nothing counts the relayed bytes"), err)
}

func counts() bool {
	_, err := Relayed()
	return err == nil
}
