package network

import (
	"fmt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/wireguard"
)

// LinkDown is the fault of a link that does not run.
func LinkDown(name string) error {
	return &fault.Error{Code: fault.LinkDown, What: name + " is not up", Fix: "see: journalctl -u wgjoin"}
}

// NoHandshake is the fault of a link that has no session.
func NoHandshake(link wireguard.Status, hubAnswers bool) *fault.Error {
	failure := &fault.Error{Code: fault.NoHandshake, What: fmt.Sprint("no handshake with ", link.Endpoint)}
	port := link.Endpoint.Port()
	switch {
	case hubAnswers:
		failure.Why = "the hub answers over TCP, so UDP is probably blocked"
		failure.Fix = fmt.Sprintf("allow UDP %d inbound at the VPS and its provider", port)
	case !link.Endpoint.IsValid():
		failure.What = "no handshake with the server"
		failure.Why = "its [Peer] has no Endpoint, so this machine can only wait to be called"
		failure.Fix = "add Endpoint = <server's public address>:<port> to wg-config"
	default:
		failure.Why = "UDP is blocked on the way, or one end does not have the other's key"
		failure.Fix = fmt.Sprintf("allow UDP %d inbound at the server and its provider, "+
			"and check that `wg show` there lists the peer %s", port, link.PublicKey)
	}
	return failure
}

// TooNarrow is the fault of a path whose largest packet is below the link's MTU.
func TooNarrow(link wireguard.Status, largest int) error {
	fix := fmt.Sprintf("set wg-mtu: %d here, and the same MTU on the server's end", largest)
	if link.Foreign {
		fix = fmt.Sprintf("set MTU = %d in the wg-quick file at both ends, and restart the links", largest)
	}
	return &fault.Error{
		Kind: fault.Final,
		Code: fault.NarrowPath,
		What: fmt.Sprintf("the path to %s drops full-size packets: the tunnel's MTU of %d is too large",
			link.Endpoint, link.MTU),
		Why: fmt.Sprintf("the largest that came back had %d bytes; pods would hang on large replies", largest),
		Fix: fix,
	}
}
