package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// The parsers of those settings that only a worker has.

func orNone[T any](parse func(string) (T, error)) func(string) (choice[T], error) {
	return func(text string) (choice[T], error) {
		if strings.EqualFold(text, "none") {
			return choice[T]{set: true}, nil
		}
		value, err := parse(text)
		return choice[T]{set: true, value: value}, err
	}
}

func parseServer(text string) (*url.URL, error) {
	if origin, ok := settings.ParseOrigin(text); ok && origin.Scheme == "https" {
		return origin, nil
	}
	return nil, errors.New("must be https://host:port and no more, such as https://10.207.0.1:6443")
}

func parseIMDSEndpoint(text string) (string, error) {
	if origin, ok := settings.ParseOrigin(text); ok {
		return origin.String(), nil
	}
	return "", errors.New("must be http://host or http://host:port, such as http://[fd00:ec2::254]")
}

func parseNodeName(text string) (string, error) {
	name := strings.ToLower(text)
	return name, k3s.CheckNodeName(name)
}

func parseExternalIP(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.IsGlobalUnicast() || addr.Zone() != "" {
		return addr, fmt.Errorf("%.50q is not an address that others can reach; give one, or none", text)
	}
	return addr.Unmap(), nil
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := settings.ParseDuration(text)
	if err == nil && timeout == 0 {
		err = errors.New("must be above zero, such as 90s or 10m")
	}
	return timeout, err
}
