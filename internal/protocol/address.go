package protocol

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// DefaultPort is TCP for enrolment and UDP for the tunnel.
const DefaultPort = 51820

const maxHostLength = 253

var hostForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9.])?$`)

var errBadAddress = errors.New("is not host or host:port, such as vps.example.com:51820")

// ParseHost reads a DNS name or an IP address.
func ParseHost(text string) (string, error) {
	text = strings.ToLower(strings.Trim(text, "[]"))
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" && !addr.IsUnspecified() {
		return addr.String(), nil
	}

	onlyNumbers := strings.Trim(text, "0123456789.") == ""
	if len(text) > maxHostLength || !hostForm.MatchString(text) || onlyNumbers {
		return "", fmt.Errorf("%.60q is not a DNS name or an IP address; "+
			"give one such as vps.example.com, with no port", text)
	}
	return text, nil
}

// ParseAddress reads a hub's host or host:port, and returns host:port.
func ParseAddress(text string) (string, error) {
	text = strings.TrimPrefix(strings.ToLower(text), "https://")
	text = strings.TrimRight(text, "/")
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = text
		port = strconv.Itoa(DefaultPort)
	}

	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", errBadAddress
	}
	host, err = ParseHost(host)
	if err != nil {
		return "", errBadAddress
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
