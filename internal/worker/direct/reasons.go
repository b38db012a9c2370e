package direct

import (
	"fmt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// The reasons for which traffic goes through the hub.
const (
	Off           fault.Code = "direct-off"
	NoList        fault.Code = "no-peer-list"
	NoNFTables    fault.Code = "no-nftables"
	OldWorker     fault.Code = "old-worker"
	TooManyPeers  fault.Code = "too-many-peers"
	NotYet        fault.Code = "not-yet"
	SecurityGroup fault.Code = "security-group"
	NAT           fault.Code = "nat"
	Firewall      fault.Code = "firewall"
)

func reason(code fault.Code, what, fix string) *fault.Error {
	return &fault.Error{Code: code, What: what, Fix: fix}
}

// whyNone says why this machine has no direct path at all, or returns nil.
func (w *worker) whyNone() *fault.Error {
	switch {
	case !w.On:
		return reason(Off, "direct-paths is off on this machine", "run: wgjoin up --direct-paths")
	case w.paths == nil:
		return reason(NoList, "the hub has not given this machine its list of workers",
			"see: wgjoin doctor; if the hub's wgjoin is older than this one, upgrade it")
	case w.hubOff:
		return reason(Off, "direct-paths is off on the hub", "run there: wgjoin hub init --direct-paths")
	case w.tableErr != nil:
		return reason(NoNFTables, "this machine cannot use nftables: "+w.tableErr.Error(), "load the module nf_tables")
	}
	return nil
}

// isNeighbour reports whether a worker is in our VPC or, where no cloud tells, behind our public address.
func (w *worker) isNeighbour(p *path) bool {
	if w.self.Network != "" && p.Network != "" {
		return w.self.Network == p.Network
	}
	return p.Seen.IsValid() && p.Seen.Addr() == w.self.Seen.Addr()
}

// whyHub says why a worker's traffic does not go direct.
func (w *worker) whyHub(p *path) *fault.Error {
	if why := w.whyNone(); why != nil {
		return why
	}
	switch {
	case p.Ability == "":
		return reason(OldWorker, p.Name+" runs an old wgjoin, which has no direct paths, or has only just joined",
			"upgrade wgjoin there")
	case p.Ability == protocol.NoNFTables:
		return reason(NoNFTables, p.Name+" cannot use nftables", "load the module nf_tables there")
	case !w.usable(p):
		return reason(Off, "direct-paths is off on "+p.Name, "run there: wgjoin up --direct-paths")
	case !p.probed && len(w.probed) == maxProbed:
		return reason(TooManyPeers, fmt.Sprintf("this machine has traffic with more than %d workers", maxProbed), "")
	case p.isNarrow():
		return reason(fault.NarrowPath,
			fmt.Sprintf("WireGuard reaches %s directly, but echoes of %d bytes do not come back", p.Name, w.MTU),
			"lower wg-mtu for the path between the two, and let ICMP echo in on "+w.Interface)
	case p.calls < 2:
		return reason(NotYet, "a direct path to "+p.Name+" is being tried", "")
	case w.isNeighbour(p):
		return reason(SecurityGroup, fmt.Sprintf("%s is in this machine's network, but UDP does not cross "+
			"between here and %s: a security group or a firewall drops it", p.Name, p.Local),
			fmt.Sprintf("let the workers' security group reach itself on UDP %d", p.Local.Port()))
	case p.Seen != p.Local && w.self.Seen != w.self.Local:
		return reason(NAT,
			fmt.Sprintf("both machines are behind a NAT, and UDP to %s at %s gets no answer", p.Name, p.Seen),
			"give one of them a public address, or forward its wg-port to it")
	}
	return reason(Firewall, fmt.Sprintf("UDP to %s at %s gets no answer: a firewall or a NAT drops it", p.Name, p.Seen),
		"allow wg-port inbound on the machine that has a public address")
}
