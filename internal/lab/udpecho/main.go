// Command udpecho sends back each datagram that comes to an address. It is test code, for pods: busybox has none.
package main

import (
	"log"
	"net"
	"os"
)

func main() {
	conn, err := net.ListenPacket("udp", os.Args[1])
	for buffer := make([]byte, 1<<16); err == nil; {
		var n int
		var from net.Addr
		n, from, err = conn.ReadFrom(buffer)
		if err == nil {
			_, _ = conn.WriteTo(buffer[:n], from)
		}
	}
	log.Fatal(err)
}
