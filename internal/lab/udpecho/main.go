// Command udpecho sends back each datagram that comes to an address. It is test code, for pods: busybox has no such
// program.
package main

import (
	"log"
	"net"
	"os"
)

func main() {
	conn, err := net.ListenPacket("udp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}

	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			log.Fatal(err)
		}
		_, _ = conn.WriteTo(buffer[:n], from) // The sender counts a missing echo as a lost packet.
	}
}
