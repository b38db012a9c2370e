package protocol

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnotherMachinesEndpointIsCallable(t *testing.T) {
	for _, endpoint := range []string{"172.31.0.5:51822", "203.0.113.7:1", "[2001:db8::1]:51822", "[fd12::1]:51822"} {
		assert.True(t, Callable(netip.MustParseAddrPort(endpoint)), endpoint)
	}
	for _, endpoint := range []string{
		"127.0.0.1:53", "169.254.169.254:80", "224.0.0.1:1", "238.207.28.1:1", "255.255.255.255:1", "0.0.0.0:1",
		"0.1.2.3:1", "172.31.0.5:0", "[::1]:1", "[fe80::1]:1", "[ff02::1]:1", "[::ffff:127.0.0.1]:1",
		"[fd00:ec2::254]:80", "[2001:db8::1%lo]:1",
	} {
		assert.False(t, Callable(netip.MustParseAddrPort(endpoint)), endpoint)
	}
	assert.False(t, Callable(netip.AddrPort{}))
}
