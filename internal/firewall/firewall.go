// Package firewall keeps one nftables table of wgjoin's own, which drops traffic
// for k3s's ports that arrives from outside the tunnel. It reads other firewalls' chains,
// and changes them only in [AllowForwarding].
package firewall

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// ErrUnavailable means that the kernel has no nftables.
var ErrUnavailable = errors.New("the kernel has no nftables")

// Port is a port to close.
type Port struct {
	UDP    bool
	Number uint16
}

func (p Port) String() string {
	if p.UDP {
		return fmt.Sprintf("UDP %d", p.Number)
	}
	return fmt.Sprintf("TCP %d", p.Number)
}

func (p Port) protocol() byte {
	if p.UDP {
		return unix.IPPROTO_UDP
	}
	return unix.IPPROTO_TCP
}

// linkName returns a name as the kernel compares it.
func linkName(link string) []byte {
	return append([]byte(link), make([]byte, unix.IFNAMSIZ)...)[:unix.IFNAMSIZ]
}

// AgentPorts are flannel's VXLAN, which has no authentication, and the kubelet's API.
func AgentPorts() []Port { return []Port{{UDP: true, Number: 8472}, {Number: 10250}} }

// Rules says which ports are closed on which links. The zero value means no table.
type Rules struct {
	Links []string
	Ports []Port
}

// Public returns rules that close ports on every link with a default route, the tunnel aside.
func Public(tunnel string, ports []Port) (Rules, error) {
	routes, routeErr := netdump.Routes()
	public := map[int]bool{}
	for _, route := range routes {
		if route.Dst != nil && netdump.Prefix(route.Dst).Bits() != 0 {
			continue
		}
		public[route.LinkIndex] = true
		for _, hop := range route.MultiPath {
			public[hop.LinkIndex] = true
		}
	}
	links, err := netdump.Links()
	rules := Rules{Ports: ports}
	for _, link := range links {
		if attrs := link.Attrs(); public[attrs.Index] && attrs.Name != tunnel {
			rules.Links = append(rules.Links, attrs.Name)
		}
	}
	slices.Sort(rules.Links)
	return rules, cmp.Or(routeErr, err)
}

// String says what Apply does.
func (r Rules) String() string {
	if len(r.Links) == 0 {
		return "remove the nftables table wgjoin"
	}
	ports := make([]string, len(r.Ports))
	for i, port := range r.Ports {
		ports[i] = port.String()
	}
	return fmt.Sprintf("close %s on %s", strings.Join(ports, " and "), strings.Join(r.Links, " and "))
}

func ownChain() *nftables.Chain {
	return &nftables.Chain{
		Table: &nftables.Table{Family: nftables.TableFamilyINet, Name: "wgjoin"},
		Name:  "input", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookInput,
		Priority: nftables.ChainPriorityFilter,
	}
}

func (r Rules) build(chain *nftables.Chain) (rules []*nftables.Rule) {
	for _, link := range r.Links {
		for _, port := range r.Ports {
			rules = append(rules, &nftables.Rule{
				Table: chain.Table, Chain: chain,
				UserData: userdata.AppendString(nil, userdata.TypeComment, fmt.Sprintf("%s on %s", port, link)),
				Exprs: []expr.Any{
					&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1},
					&expr.Cmp{Register: 1, Data: linkName(link)},
					&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
					&expr.Cmp{Register: 1, Data: []byte{port.protocol()}},
					&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
					&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port.Number)},
					&expr.Verdict{Kind: expr.VerdictDrop},
				},
			})
		}
	}
	return rules
}

func tableExists(conn *nftables.Conn) (bool, error) {
	own := ownChain().Table
	tables, err := conn.ListTablesOfFamily(own.Family)
	return slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == own.Name }), classify(err)
}

// InForce reports whether the kernel holds exactly these rules. It needs root.
func (r Rules) InForce() (bool, error) {
	conn, chain := &nftables.Conn{}, ownChain()
	if exists, err := tableExists(conn); !exists || len(r.Links) == 0 {
		return err == nil && !exists && len(r.Links) == 0, err
	}
	have, err := conn.GetRules(chain.Table, chain)
	sameComment := func(a, b *nftables.Rule) bool { return slices.Equal(a.UserData, b.UserData) }
	return slices.EqualFunc(have, r.build(chain), sameComment), classify(err)
}

// Apply replaces the table in one transaction, so that the ports are never open in between.
func (r Rules) Apply() error {
	conn, chain := &nftables.Conn{}, ownChain()
	if exists, err := tableExists(conn); err != nil {
		return err
	} else if exists { // A deletion makes the kernel wait for every CPU, even if there was nothing to delete.
		conn.DelTable(conn.AddTable(chain.Table))
	}
	if len(r.Links) > 0 {
		conn.AddTable(chain.Table)
		conn.AddChain(chain)
		for _, rule := range r.build(chain) {
			conn.AddRule(rule)
		}
	}
	return classify(conn.Flush())
}

// classify returns ErrUnavailable for the errors of a kernel without nftables.
func classify(err error) error {
	// No netfilter netlink at all, no nf_tables behind it, or no inet family.
	for _, absent := range []error{unix.EPROTONOSUPPORT, unix.EOPNOTSUPP, unix.EINVAL, unix.EAFNOSUPPORT} {
		if errors.Is(err, absent) {
			return ErrUnavailable
		}
	}
	return err
}

// Keeper keeps ports closed while routes change and others flush the ruleset.
type Keeper struct {
	Ports []Port
	// links only grows: a link stays closed while its default route is away.
	links []string
}

// Repair applies the rules if they are not in force, and then returns a line that says so.
func (k *Keeper) Repair(tunnel string) ([]string, error) {
	rules, err := Public(tunnel, k.Ports)
	if err != nil {
		return nil, err
	}
	k.links = slices.Compact(slices.Sorted(slices.Values(append(rules.Links, k.links...))))
	rules.Links = k.links
	if inForce, err := rules.InForce(); inForce || err != nil {
		return nil, err
	}
	if err := rules.Apply(); err != nil {
		return nil, err
	}
	return []string{rules.String()}, nil
}

// Keep returns a Keeper that starts from these rules.
func (r Rules) Keep() *Keeper { return &Keeper{Ports: r.Ports, links: r.Links} }
