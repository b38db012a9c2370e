package lab

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Ping runs `wgjoin ping`. The result is zero if the worker does not know that name yet.
func (h *Host) Ping(name string) (peer report.Peer) {
	h.t.Helper()
	if p := h.Run("wgjoin", "ping", name, "-o", "json"); p.Stdout() != "" {
		require.NoError(h.t, json.Unmarshal([]byte(p.Stdout()), &peer), p.Output())
		require.Equal(h.t, peer.RoundTrip != nil, p.Wait() == 0)
	}
	return peer
}

// AwaitDirect waits until the host has a direct path to a worker.
func (h *Host) AwaitDirect(name string) (peer report.Peer) {
	h.t.Helper()
	Eventually(h.t, h.Name+" goes direct to "+name, func() bool {
		peer = h.Ping(name)
		return peer.Path == report.Direct
	})
	return peer
}

// Relayed returns the bytes that the hub has passed between workers.
func (h *Hub) Relayed() (bytes uint64) {
	h.Do(func() (err error) {
		bytes, err = firewall.Relayed()
		return err
	})
	return bytes
}

// SendRawUDP puts a datagram on a link, past the host's routes and rules.
func (h *Host) SendRawUDP(link, from, to string, port uint16, data string) {
	const udpHeader = 8
	header := ipv4.Header{
		Version: 4, Len: ipv4.HeaderLen, TotalLen: ipv4.HeaderLen + udpHeader + len(data), TTL: 64,
		Protocol: unix.IPPROTO_UDP, Src: net.ParseIP(from), Dst: net.ParseIP(to),
	}
	packet, err := header.Marshal()
	require.NoError(h.t, err)
	sum := 0
	for word := range slices.Chunk(packet, 2) {
		sum = (sum + int(binary.BigEndian.Uint16(word))) % 0xffff
	}
	binary.BigEndian.PutUint16(packet[10:], ^uint16(sum))
	for _, word := range []uint16{port, port, uint16(udpHeader + len(data)), 0} {
		packet = binary.BigEndian.AppendUint16(packet, word)
	}
	address := &unix.SockaddrLinklayer{Ifindex: h.Link(link).Index, Protocol: unix.ETH_P_IP >> 8}
	h.Do(func() error {
		socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return errors.Join(unix.Sendto(socket, append(packet, data...), 0, address), unix.Close(socket))
	})
}
