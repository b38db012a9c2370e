// Package sample has inputs that tests share, and the ways in which people really save them.
package sample

import (
	"encoding/binary"
	"flag"
	"strings"
	"unicode/utf16"
)

// These WireGuard keys are well formed, and in use nowhere.
const (
	PrivateKey   = "YGRlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgUI="
	PresharedKey = "cHNrcHNrcHNrcHNrcHNrcHNrcHNrcHNrcHNrcHNrcHM="
	PeerKey      = "cGVlcnBlZXJwZWVycGVlcnBlZXJwZWVycGVlcnBlZXI="
)

// WGQuick is the smallest useful wg-quick file of a worker.
const WGQuick = `[Interface]
PrivateKey = ` + PrivateKey + `
Address = 10.207.0.2/16

[Peer]
PublicKey = ` + PeerKey + `
PresharedKey = ` + PresharedKey + `
Endpoint = 203.0.113.7:51820
AllowedIPs = 10.207.0.0/16
`

// Saved returns text in each form in which editors and Windows tools save it, keyed by the name of the form.
func Saved(text string) map[string][]byte {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	var utf16LE []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		utf16LE = binary.LittleEndian.AppendUint16(utf16LE, unit)
	}
	return map[string][]byte{
		"CRLF":             []byte(crlf),
		"CR":               []byte(strings.ReplaceAll(text, "\n", "\r")),
		"no-break spaces":  []byte(strings.ReplaceAll(text, " ", "\u00a0")),
		"BOM":              []byte("\ufeff" + text),
		"UTF-16":           utf16LE,
		"no final newline": []byte(strings.TrimSpace(text)),
		"blank lines":      []byte("\n\n" + text + "\n \n"),
	}
}

// SeedProperties makes rapid's property tests repeatable. Call it before the flags are parsed: -rapid.seed still wins.
func SeedProperties() { _ = flag.Set("rapid.seed", "1") }
