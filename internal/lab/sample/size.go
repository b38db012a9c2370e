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

// Each joins n pieces.
func Each(n int, piece func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(piece(i))
	}
	return text.String()
}

// Multipart wraps parts, each with its headers, in MIME.
func Multipart(boundary string, parts ...string) string {
	head := fmt.Sprintf("Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n", boundary)
	return head + Each(len(parts), func(i int) string { return "--" + boundary + "\n" + parts[i] + "\n" }) +
		"--" + boundary + "--\n"
}

// WGQuickOfSize has 40 more peers for each step of size, each with an endpoint and ranges.
func WGQuickOfSize(size int) string {
	return WGQuick + Each(40*size, func(i int) string {
		key := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(make([]byte, 28), uint32(i+1)))
		return fmt.Sprintf("[Peer]\nPublicKey = %s\nEndpoint = 198.51.100.1:%d\n"+
			"AllowedIPs = 11.%d.%d.0/24, 12.%[3]d.%[4]d.0/24\n", key, i+1, i>>8, i&255)
	})
}

// UserDataOfSize is gzipped MIME. Each step of size adds labels, arguments, an alias and other people's parts.
func UserDataOfSize(size int) string {
	labels := Each(5*size, func(i int) string { return fmt.Sprintf("  - label-%d=x\n", i) })
	parts := []string{"\n#cloud-config\nx: &arg v=2\nwgjoin:\n  node-label:\n" + labels +
		"  kubelet-arg: [" + strings.Repeat("*arg, ", size) + "]\nruncmd:\n" +
		strings.Repeat("- echo some words\n", 100*size)}
	for range size {
		parts = append(parts,
			"Content-Type: text/x-shellscript\n\n#!/bin/sh\n"+strings.Repeat("echo some words\n", 100))
	}
	return Gzip(Multipart("B", parts...))
}
