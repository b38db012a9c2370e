package lab

import "net"

// ListenTCP listens at an address of the host. The caller closes the listener.
func (h *Host) ListenTCP(address string) net.Listener {
	var listener net.Listener
	h.Do(func() error {
		var err error
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener
}

// ListenUDP is ListenTCP for UDP.
func (h *Host) ListenUDP(address string) net.PacketConn {
	var listener net.PacketConn
	h.Do(func() error {
		var err error
		listener, err = net.ListenPacket("udp", address)
		return err
	})
	return listener
}
