package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/k3s"
)

// CheckPassage fails if nftables would drop one of these packets. That covers iptables-nft, ufw and firewalld.
func CheckPassage(packets ...firewall.Packet) (string, error) {
	for _, packet := range packets {
		chain, blocked, err := firewall.Blocker(packet)
		if errors.Is(err, firewall.ErrUnavailable) {
			return "", Skip(err.Error())
		}
		if err != nil {
			return "", err
		}
		if blocked {
			what := fmt.Sprintf("the nftables chain %s drops %s", chain, describePacket(packet))
			return "", fault.New(what, "allow it in the tool that keeps that chain, or for now: "+chain.Allow(packet))
		}
	}
	return "nftables lets the cluster's traffic in", nil
}

func describePacket(packet firewall.Packet) string {
	text := fmt.Sprintf("%s that arrives on %s", packet.Port, packet.In)
	if packet.Range.IsValid() {
		text += " from the cluster's range " + packet.Range.String()
	}
	if packet.Out != "" {
		text += " to be forwarded"
	}
	return text
}

// FromPods returns the packets that this machine's pods send to one of its ports. k3s asks that both ranges be let in:
// where kube-proxy uses IPVS, a packet has a service's address as its source.
func FromPods(pods, services []netip.Prefix, node netip.Addr, port firewall.Port) []firewall.Packet {
	packet := firewall.Packet{In: k3s.Bridge, To: node, Port: port}
	return packet.FromRanges(slices.Concat(pods, services)...)
}
