// Package firewall keeps wgjoin's own nftables tables. One drops traffic for k3s's ports that
// arrives from outside the tunnel, and [Swap] is the other. It reads other firewalls' chains,
// and changes them only in [AllowForwarding].
package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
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
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, link)
	return name
}

// VXLAN is flannel's port.
func VXLAN() Port { return Port{UDP: true, Number: 8472} }

// Kubelet is the port of the kubelet's API.
func Kubelet() Port { return Port{Number: 10250} }

// AgentPorts are those that every node listens on.
func AgentPorts() []Port { return []Port{VXLAN(), Kubelet()} }

// EtcdPorts are those on which the servers of one cluster reach each other's etcd.
func EtcdPorts() []Port { return []Port{{Number: 2379}, {Number: 2380}} }

// Rules are a Policy, and the links that it takes for public. The zero value means no table.
type Rules struct {
	Policy
	Links []string
	// Overlays are closed on every link but the tunnel.
	Overlays []Overlay
}

// None reports whether these are the rules of no table.
func (r Rules) None() bool { return r.Tunnel == "" }

// String says what Apply does.
func (r Rules) String() string {
	if r.None() {
		return "remove the nftables table wgjoin"
	}
	text := fmt.Sprintf("close %s outside %s", list(r.Overlays, ", "), r.Tunnel)
	if len(r.Links) > 0 {
		text = fmt.Sprintf("%s, and %s on %s", text, list(r.closed(), " and "), strings.Join(r.Links, " and "))
	}
	if len(r.Links) > 0 && len(r.Exceptions) > 0 {
		text += ", but for " + list(r.Exceptions, ", ")
	}
	if r.Shared {
		text += "; " + masquerading(r.Tunnel)
	}
	return text
}

func list[T fmt.Stringer](items []T, between string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, between)
}

func ownChain() *nftables.Chain {
	return &nftables.Chain{
		Table: &nftables.Table{Family: nftables.TableFamilyINet, Name: "wgjoin"},
		Name:  "input", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookInput,
		Priority: nftables.ChainPriorityFilter,
	}
}

// build gives each rule a comment that says all that it does. Comments are what is read back and compared.
func (r Rules) build(chain *nftables.Chain) (rules []*nftables.Rule) {
	add := func(what string, verdict expr.VerdictKind, tests ...[]expr.Any) {
		rules = append(rules, &nftables.Rule{
			Table: chain.Table, Chain: chain, UserData: userdata.AppendString(nil, userdata.TypeComment, what),
			Exprs: append(slices.Concat(tests...), &expr.Verdict{Kind: verdict}),
		})
	}
	// The port comes first: all of WireGuard's packets pass here, and a name is slower to compare.
	drop := func(what string, packets []expr.Any, links ...expr.Any) {
		add(what, expr.VerdictDrop, packets, []expr.Any{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}}, links)
	}
	link := func(op expr.CmpOp, name string) expr.Any { return &expr.Cmp{Op: op, Register: 1, Data: linkName(name)} }
	for _, o := range r.Overlays {
		drop(o.String()+" outside "+r.Tunnel, match(o.protocol, o.port),
			link(expr.CmpOpNeq, r.Tunnel), link(expr.CmpOpNeq, "lo"))
	}
	for _, e := range r.Exceptions {
		add(e.String(), expr.VerdictAccept, match(e.Port.protocol(), e.Port.Number), matchSource(e.From))
	}
	for _, name := range r.Links {
		for _, port := range r.closed() {
			drop(port.String()+onLink+name, match(port.protocol(), port.Number), link(expr.CmpOpEq, name))
		}
	}
	return rules
}

// match takes port 0 for a protocol that has none.
func match(protocol byte, port uint16) []expr.Any {
	exprs := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}},
	}
	if port == 0 {
		return exprs
	}
	return append(exprs, &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)})
}

func matchSource(from netip.Prefix) []expr.Any {
	family, offset, network := byte(unix.NFPROTO_IPV4), uint32(12), netdump.IPNet(from)
	if from.Addr().Is6() {
		family, offset = unix.NFPROTO_IPV6, 8
	}
	size := uint32(len(network.Mask))
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{family}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: network.Mask, Xor: make([]byte, size)},
		&expr.Cmp{Register: 1, Data: from.Addr().AsSlice()},
	}
}

const onLink = " on "

// closedLinks returns the links on which the table in the kernel closes ports. It needs root.
func closedLinks() (links []string) {
	chain := ownChain()
	rules, _ := new(nftables.Conn).GetRules(chain.Table, chain) // Without a table, there are none.
	for _, rule := range rules {
		comment, _ := userdata.GetString(rule.UserData, userdata.TypeComment)
		if _, link, found := strings.Cut(comment, onLink); found {
			links = append(links, link)
		}
	}
	return links
}

func tableExists(conn *nftables.Conn, own *nftables.Table) (bool, error) {
	tables, err := conn.ListTablesOfFamily(own.Family)
	return slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == own.Name }), classify(err)
}

// InForce reports whether the kernel holds exactly these rules. It needs root.
func (r Rules) InForce() (bool, error) {
	conn, chain := &nftables.Conn{}, ownChain()
	if exists, err := tableExists(conn, chain.Table); err != nil {
		return false, err
	} else if !exists || r.None() {
		return exists != r.None(), nil
	}
	if r.Relays && !counts() || r.Shared && !masquerades(r.Tunnel) {
		return false, nil
	}
	have, err := conn.GetRules(chain.Table, chain)
	return slices.EqualFunc(have, r.build(chain), sameComment), classify(err)
}

func sameComment(a, b *nftables.Rule) bool { return slices.Equal(a.UserData, b.UserData) }

// Apply replaces the table in one transaction, so that the ports are never open in between.
func (r Rules) Apply() error {
	conn, chain := &nftables.Conn{}, ownChain()
	exists, err := tableExists(conn, chain.Table)
	if err != nil {
		return err
	}
	if exists { // A deletion makes the kernel wait for every CPU, even if there was nothing to delete.
		conn.DelTable(conn.AddTable(chain.Table))
	}
	if !r.None() {
		conn.AddTable(chain.Table)
		conn.AddChain(chain)
		for _, rule := range r.build(chain) {
			conn.AddRule(rule)
		}
	}
	if r.Relays {
		bytes, _ := Relayed() // The count goes on, if there is one.
		conn.AddChain(relayChain())
		conn.AddRule(relayRule(r.Tunnel, bytes))
	}
	if r.Shared {
		conn.AddChain(masqueradeChain())
		conn.AddRule(masqueradeRule(r.Tunnel))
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
