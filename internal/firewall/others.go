package firewall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/google/nftables/xt"
)

// Chain is a chain of another firewall: ufw's, Docker's, iptables' or a hand-written one.
type Chain struct {
	Family, Table, Name string
}

func (c Chain) String() string { return c.Family + " " + c.Table + " " + c.Name }

// Allow returns the command that lets p through this chain.
func (c Chain) Allow(p Packet) string {
	protocol, number, _ := strings.Cut(strings.ToLower(p.Port.String()), " ")
	iptables := c.Family == "ip" && c.Table == "filter" && c.Name == strings.ToUpper(c.Name)
	switch {
	case iptables && p.Range.IsValid():
		return fmt.Sprintf("iptables -I %s -s %s -j ACCEPT", c.Name, p.Range)
	case iptables:
		return fmt.Sprintf("iptables -I %s -i %s -p %s --dport %s -j ACCEPT", c.Name, p.In, protocol, number)
	case p.Range.IsValid():
		return fmt.Sprintf("nft insert rule %s ip saddr %s accept", c, p.Range)
	}
	return fmt.Sprintf("nft insert rule %s iifname %s %s dport %s accept", c, p.In, protocol, number)
}

// dropping lists the IPv4 chains on a hook whose policy is to drop, and with ipv6 those of IPv6 too.
func dropping(conn *nftables.Conn, hook *nftables.ChainHook, ipv6 bool) ([]*nftables.Chain, error) {
	chains, err := conn.ListChains()
	chains = slices.DeleteFunc(chains, func(c *nftables.Chain) bool {
		return !hooked(c, hook, ipv6) || !dropsByPolicy(c)
	})
	return chains, classify(err)
}

func hooked(c *nftables.Chain, hook *nftables.ChainHook, ipv6 bool) bool {
	family := c.Table.Family
	return c.Hooknum != nil && *c.Hooknum == *hook && c.Type == nftables.ChainTypeFilter &&
		(family == nftables.TableFamilyIPv4 || family == nftables.TableFamilyINet ||
			family == nftables.TableFamilyIPv6 && ipv6)
}

func dropsByPolicy(c *nftables.Chain) bool {
	return c.Policy != nil && *c.Policy == nftables.ChainPolicyDrop
}

func describe(chain *nftables.Chain) Chain {
	families := map[nftables.TableFamily]string{
		nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet",
	}
	return Chain{families[chain.Table.Family], chain.Table.Name, chain.Name}
}

// DroppingInput lists the chains that drop incoming packets unless told otherwise.
func DroppingInput(ipv6 bool) (list []Chain, _ error) {
	chains, err := dropping(&nftables.Conn{}, nftables.ChainHookInput, ipv6)
	for _, chain := range chains {
		list = append(list, describe(chain))
	}
	return list, err
}

// AllowForwarding lets packets go from link back into link, with one rule at the head of each chain that would drop
// them: an accept in our own table could not overrule those chains. It returns a line for each rule that it added.
//
// The rule uses only what iptables can read back, since a table that it cannot read stops Docker and kube-proxy.
func AllowForwarding(link string, ipv6 bool) (lines []string, _ error) {
	conn := &nftables.Conn{}
	chains, err := dropping(conn, nftables.ChainHookForward, ipv6)
	if err != nil {
		return nil, err
	}
	name := append([]byte(link), 0)
	for _, chain := range chains {
		rules, err := conn.GetRules(chain.Table, chain)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(rules, func(r *nftables.Rule) bool { return acceptsHairpin(r, name) }) {
			continue
		}
		conn.InsertRule(&nftables.Rule{
			Table: chain.Table, Chain: chain, UserData: userdata.AppendString(nil, userdata.TypeComment, "wgjoin"),
			Exprs: []expr.Any{
				&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}, &expr.Cmp{Register: 1, Data: name},
				&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1}, &expr.Cmp{Register: 1, Data: name},
				&expr.Counter{}, &expr.Verdict{Kind: expr.VerdictAccept},
			},
		})
		lines = append(lines,
			fmt.Sprintf("allow forwarding from %s to %[1]s in the nftables chain %s", link, describe(chain)))
	}
	if err := conn.Flush(); err != nil {
		return nil, err
	}
	return lines, nil
}

// RemoveForwarding takes back the rules that AllowForwarding has added.
func RemoveForwarding(link string) error {
	conn := &nftables.Conn{}
	chains, err := conn.ListChains()
	for _, chain := range chains {
		if !hooked(chain, nftables.ChainHookForward, true) {
			continue
		}
		rules, readErr := conn.GetRules(chain.Table, chain)
		err = cmp.Or(err, readErr)
		for _, rule := range rules {
			if acceptsHairpin(rule, append([]byte(link), 0)) && commentOf(rule) == "wgjoin" {
				err = cmp.Or(err, conn.DelRule(rule))
			}
		}
	}
	return classify(cmp.Or(err, conn.Flush()))
}

// commentOf also reads the form in which iptables-restore writes a comment back.
func commentOf(rule *nftables.Rule) string {
	for _, e := range rule.Exprs {
		if match, ok := e.(*expr.Match); ok {
			if comment, ok := match.Info.(*xt.Comment); ok {
				return string(*comment)
			}
		}
	}
	comment, _ := userdata.GetString(rule.UserData, userdata.TypeComment)
	return comment
}

// acceptsHairpin goes by what a rule does, because iptables-restore writes our comment back in another form.
func acceptsHairpin(rule *nftables.Rule, name []byte) bool {
	named, others, accepts := 0, 0, false
	for _, e := range rule.Exprs {
		switch e := e.(type) {
		case *expr.Cmp:
			if e.Op == expr.CmpOpEq && slices.Equal(e.Data[:min(len(name), len(e.Data))], name) {
				named++
			} else {
				others++
			}
		case *expr.Verdict:
			accepts = e.Kind == expr.VerdictAccept
		}
	}
	return named == 2 && others == 0 && accepts
}
