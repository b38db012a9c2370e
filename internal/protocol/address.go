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

var hostForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9.])?$`)

// ParseHost reads a DNS name or an IP address.
func ParseHost(text string) (string, error) {
	text = strings.ToLower(strings.Trim(text, "[]"))
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" && !addr.IsUnspecified() {
		return addr.String(), nil
	}
	if !hostForm.MatchString(text) || strings.Trim(text, "0123456789.") == "" {
		return "", fmt.Errorf("%.60q is not a DNS name or an IP address; "+
			"give one such as vps.example.com, with no port", text)
	}
	return text, nil
}

// ParseAddress reads a hub's host or host:port, and returns host:port.
func ParseAddress(text string) (string, error) {
	text = strings.TrimRight(strings.TrimPrefix(strings.ToLower(text), "https://"), "/")
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, strconv.Itoa(DefaultPort)
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	if host, err = ParseHost(host); err != nil || portErr != nil || number == 0 {
		return "", errors.New("is not host or host:port, such as vps.example.com:51820")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
