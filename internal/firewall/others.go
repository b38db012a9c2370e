package firewall

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/google/nftables/xt"
)

// Chain names a chain, as nft does. It may be one of ufw, Docker, iptables or a hand-written firewall.
type Chain struct {
	Family, Table, Name string
}

func (c Chain) String() string { return c.Family + " " + c.Table + " " + c.Name }

func nameOf(chain *nftables.Chain) Chain {
	name := Chain{Table: chain.Table.Name, Name: chain.Name}
	switch chain.Table.Family {
	case nftables.TableFamilyIPv4:
		name.Family = "ip"
	case nftables.TableFamilyIPv6:
		name.Family = "ip6"
	case nftables.TableFamilyINet:
		name.Family = "inet"
	}
	return name
}

// Allow returns the command that lets p through this chain.
func (c Chain) Allow(p Packet) string {
	protocol := "tcp"
	if p.Port.UDP {
		protocol = "udp"
	}

	ofIPTables := c.Family == "ip" && c.Table == "filter" && c.Name == strings.ToUpper(c.Name)
	switch {
	case ofIPTables && p.Range.IsValid():
		return fmt.Sprintf("iptables -I %s -s %s -j ACCEPT", c.Name, p.Range)
	case ofIPTables:
		return fmt.Sprintf("iptables -I %s -i %s -p %s --dport %d -j ACCEPT", c.Name, p.In, protocol, p.Port.Number)
	case p.Range.IsValid():
		return fmt.Sprintf("nft insert rule %s ip saddr %s accept", c, p.Range)
	default:
		return fmt.Sprintf("nft insert rule %s iifname %s %s dport %d accept", c, p.In, protocol, p.Port.Number)
	}
}

// filterChains lists the filter chains on a hook that see IPv4, and with ipv6 also the chains that see only IPv6.
func filterChains(nft kernel, hook *nftables.ChainHook, ipv6 bool) ([]*nftables.Chain, error) {
	all, err := listChains(nft)
	if err != nil {
		return nil, err
	}

	families := []nftables.TableFamily{nftables.TableFamilyIPv4, nftables.TableFamilyINet}
	if ipv6 {
		families = append(families, nftables.TableFamilyIPv6)
	}
	var chains []*nftables.Chain
	for _, chain := range all {
		onHook := chain.Hooknum != nil && *chain.Hooknum == *hook
		if onHook && chain.Type == nftables.ChainTypeFilter && slices.Contains(families, chain.Table.Family) {
			chains = append(chains, chain)
		}
	}
	return chains, nil
}

func dropsByPolicy(chain *nftables.Chain) bool {
	return chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
}

// DroppingInput lists the chains that drop incoming packets unless a rule accepts them.
func DroppingInput(ipv6 bool) ([]Chain, error) { return droppingInput(realKernel(), ipv6) }

func droppingInput(nft kernel, ipv6 bool) ([]Chain, error) {
	chains, err := filterChains(nft, nftables.ChainHookInput, ipv6)
	if err != nil {
		return nil, err
	}

	var names []Chain
	for _, chain := range chains {
		if dropsByPolicy(chain) {
			names = append(names, nameOf(chain))
		}
	}
	return names, nil
}

// commentOf returns a rule's comment, also in the form in which iptables-restore writes a comment back.
func commentOf(rule *nftables.Rule) string {
	for _, e := range rule.Exprs {
		match, ok := e.(*expr.Match)
		if !ok {
			continue
		}
		if comment, ok := match.Info.(*xt.Comment); ok {
			return string(*comment)
		}
	}
	comment, _ := userdata.GetString(rule.UserData, userdata.TypeComment)
	return comment
}
