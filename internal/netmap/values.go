package netmap

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/secret"
)

func parseKey(text string) (wgtypes.Key, error) {
	raw, err := base64.StdEncoding.Strict().DecodeString(text)
	if err != nil || len(raw) != wgtypes.KeyLen {
		return wgtypes.Key{}, errors.New("not a WireGuard key; it should be 44 characters of base64 that end in =")
	}
	return wgtypes.Key(raw), nil
}

func parseSecretKey(text string) (secret.Text, error) {
	if _, err := parseKey(text); err != nil {
		return secret.Text{}, err
	}
	return secret.New(text), nil
}

// revealKey returns the key that parseSecretKey has accepted, or the zero key for the zero secret.
func revealKey(text secret.Text) wgtypes.Key {
	key, _ := parseKey(text.Reveal())
	return key
}

// parsePrefix takes a range or a single address. It refuses a default route, but returns that too.
func parsePrefix(text string) (netip.Prefix, error) {
	prefix, _ := netip.ParsePrefix(text) // checkPrefix reports an invalid one.
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		prefix = singleIP(addr)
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

const (
	maxHostLength = 253
	// maxNumber is the limit of a port, an MTU and a keepalive alike.
	maxNumber = 65535
)

var hostForm = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// parseEndpoint returns the endpoint in its canonical form.
func parseEndpoint(text string) (string, error) {
	if endpoint, err := netip.ParseAddrPort(text); err == nil && endpoint.Port() != 0 {
		return endpoint.String(), nil
	}

	host, portText, err := net.SplitHostPort(text)
	if err != nil || len(host) > maxHostLength || !hostForm.MatchString(host) {
		return "", errNoEndpoint(text)
	}
	port, err := parseNumber(portText, 1)
	if err != nil {
		return "", errNoEndpoint(text)
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.Itoa(port)), nil
}

func errNoEndpoint(text string) error {
	return fmt.Errorf("%s is not host:port or [IPv6]:port, such as vps.example.com:51820", quoteShort(text))
}

func parseNumber(text string, least int) (int, error) {
	number, err := strconv.Atoi(text)
	if err != nil || number < least || number > maxNumber {
		return 0, fmt.Errorf("%s is not a number from %d to %d", quoteShort(text), least, maxNumber)
	}
	return number, nil
}

func parseKeepalive(text string) (time.Duration, error) {
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	seconds, err := parseNumber(text, 0)
	if err != nil {
		return 0, err
	}
	return time.Duration(seconds) * time.Second, nil
}

func parseMark(text string) (int, error) {
	if text == "off" {
		return 0, nil
	}
	base := 10
	if digits, ok := strings.CutPrefix(text, "0x"); ok {
		text = digits
		base = 16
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

const base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// mayHoldKey reports whether text has a run of base64 that is over half as long as a key.
func mayHoldKey(text string) bool {
	const minLength = 24
	isOther := func(r rune) bool { return !strings.ContainsRune(base64Alphabet, r) }
	for run := range strings.FieldsFuncSeq(text, isOther) {
		if len(run) >= minLength {
			return true
		}
	}
	return false
}

// quoteShort quotes a value for an error, unless a key may have run into it.
func quoteShort(text string) string {
	if mayHoldKey(text) {
		return "the value"
	}
	return fmt.Sprintf("%.60q", text)
}

func dropSpace(text string) string { return strings.Join(strings.Fields(text), "") }
