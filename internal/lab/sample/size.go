package sample

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
)

// MemoryCap is the most that reading any input may allocate, counting what is freed on the way.
const MemoryCap = 96 << 20

// Allocated returns the bytes that work allocates. No other test may run beside it.
func Allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Each concatenates piece(0) to piece(n-1).
func Each(n int, piece func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(piece(i))
	}
	return text.String()
}

// Multipart wraps parts, each with its headers, in MIME.
func Multipart(boundary string, parts ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n", boundary)
	for _, part := range parts {
		fmt.Fprintf(&text, "--%s\n%s\n", boundary, part)
	}
	fmt.Fprintf(&text, "--%s--\n", boundary)
	return text.String()
}

// WGQuickOfSize returns WGQuick with 40 more peers for each step of size.
func WGQuickOfSize(size int) string { return WGQuick + Each(40*size, numberedPeer) }

// numberedPeer returns a section with a key, an endpoint and two ranges that no other number's section has.
func numberedPeer(i int) string {
	key := binary.BigEndian.AppendUint32(make([]byte, 28), uint32(i+1))
	subnet := fmt.Sprintf("%d.%d.0/24", i/256, i%256)
	return fmt.Sprintf("[Peer]\nPublicKey = %s\nEndpoint = 198.51.100.1:%d\nAllowedIPs = 11.%s, 12.%s\n",
		base64.StdEncoding.EncodeToString(key), i+1, subnet, subnet)
}

// UserDataOfSize returns gzipped MIME. Each step of size adds labels, a kubelet argument that is a YAML alias,
// commands, and a part that is not wgjoin's.
func UserDataOfSize(size int) string {
	labels := Each(5*size, func(i int) string { return fmt.Sprintf("  - label-%d=x\n", i) })
	cloudConfig := "\n#cloud-config\n" +
		"x: &arg v=2\n" +
		"wgjoin:\n" +
		"  node-label:\n" + labels +
		"  kubelet-arg: [" + strings.Repeat("*arg, ", size) + "]\n" +
		"runcmd:\n" + strings.Repeat("- echo some words\n", 100*size)
	script := "Content-Type: text/x-shellscript\n\n#!/bin/sh\n" + strings.Repeat("echo some words\n", 100)

	parts := []string{cloudConfig}
	for range size {
		parts = append(parts, script)
	}
	return Gzip(Multipart("B", parts...))
}
