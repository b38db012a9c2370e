package lab

import (
	"encoding/binary"
	"math/bits"
	"net"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const udpHeaderBytes = 8

// SendRawUDP puts a datagram on a link, past the host's routes and rules. The port is both source and destination.
func (s netStack) SendRawUDP(link, from, to string, port uint16, data string) {
	packet, err := udpPacket(net.ParseIP(from), net.ParseIP(to), port, data)
	require.NoError(s.t, err)

	address := &unix.SockaddrLinklayer{
		Ifindex:  s.Link(link).Index,
		Protocol: bits.ReverseBytes16(unix.ETH_P_IP), // in network byte order
	}
	s.Do(func() error {
		socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		defer unix.Close(socket)
		return unix.Sendto(socket, packet, 0, address)
	})
}

func udpPacket(from, to net.IP, port uint16, data string) ([]byte, error) {
	udpLength := udpHeaderBytes + len(data)
	header := ipv4.Header{
		Version:  4,
		Len:      ipv4.HeaderLen,
		TotalLen: ipv4.HeaderLen + udpLength,
		TTL:      64,
		Protocol: unix.IPPROTO_UDP,
		Src:      from,
		Dst:      to,
	}
	packet, err := header.Marshal()
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint16(packet[checksumOffset:], ipChecksum(packet))

	packet = binary.BigEndian.AppendUint16(packet, port)
	packet = binary.BigEndian.AppendUint16(packet, port)
	packet = binary.BigEndian.AppendUint16(packet, uint16(udpLength))
	packet = binary.BigEndian.AppendUint16(packet, 0) // Over IPv4, UDP's checksum is optional.
	return append(packet, data...), nil
}

// ipChecksum returns the complement of the one's complement sum of a header's 16-bit words.
func ipChecksum(header []byte) uint16 {
	sum := 0
	for word := range slices.Chunk(header, 2) {
		sum = (sum + int(binary.BigEndian.Uint16(word))) % 0xffff
	}
	return ^uint16(sum)
}
