package netmap

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// parsePrefix also returns a prefix that it refuses only for its width.
func parsePrefix(text string) (netip.Prefix, error) {
	prefix, _ := netip.ParsePrefix(text)
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	return prefix, checkPrefix(prefix, text)
}

// isDefault is true of a /0, and of the two halves that stand in for one.
func isDefault(prefix netip.Prefix) bool {
	return prefix.IsValid() && !prefix.Addr().Is4In6() && prefix.Bits() <= 1
}

func errAllTraffic(prefix netip.Prefix) error {
	return fmt.Errorf("%s would send all traffic, IMDS and DNS too, into the tunnel; "+
		"give only the tunnel's range, such as 10.207.0.0/16", prefix)
}

func checkPrefix(prefix netip.Prefix, text string) error {
	if !prefix.IsValid() || prefix.Addr().Is4In6() {
		return fmt.Errorf("%s is not an address or range such as 10.207.0.2/16; separate several with commas",
			quoteShort(text))
	}
	if isDefault(prefix) {
		return errAllTraffic(prefix)
	}
	return nil
}

var hostForm = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,252})$`)

func parseEndpoint(text string) (string, error) {
	if endpoint, err := netip.ParseAddrPort(text); err == nil && endpoint.Port() != 0 {
		return endpoint.String(), nil
	}
	host, port, err := net.SplitHostPort(text)
	if number, portErr := parseNumber(port, 1); err == nil && portErr == nil && hostForm.MatchString(host) {
		return net.JoinHostPort(strings.ToLower(host), strconv.Itoa(number)), nil
	}
	return "", fmt.Errorf("%s is not host:port or [IPv6]:port, such as vps.example.com:51820", quoteShort(text))
}

func parseNumber(text string, least int) (int, error) {
	const most = 65535
	number, err := strconv.Atoi(text)
	if err != nil || number < least || number > most {
		return 0, fmt.Errorf("%s is not a number from %d to %d", quoteShort(text), least, most)
	}
	return number, nil
}

func parseMark(text string) (int, error) {
	if text == "off" {
		return 0, nil
	}
	base := 10
	if digits, ok := strings.CutPrefix(text, "0x"); ok {
		text, base = digits, 16
	}
	mark, err := strconv.ParseUint(text, base, 32)
	if err != nil {
		return 0, errors.New("give off, or a 32-bit number in decimal or 0x hex")
	}
	return int(mark), nil
}

func parseTable(text string) (int, error) {
	switch text {
	case "off":
		return 0, nil
	case "", "auto", "main":
		return mainTable, nil
	}
	table, err := strconv.ParseUint(text, 10, 32)
	if err != nil || table == 0 {
		return 0, errors.New("give off, auto, main or the table's number")
	}
	return int(table), nil
}

var keyLike = regexp.MustCompile(`[A-Za-z0-9+/]{24}`)

// quoteShort quotes a value for an error, unless a key may have run into it.
func quoteShort(text string) string {
	if keyLike.MatchString(text) {
		return "the value"
	}
	return fmt.Sprintf("%.60q", text)
}

func dropSpace(text string) string { return strings.Join(strings.Fields(text), "") }
