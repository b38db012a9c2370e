package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	busMethod = regexp.MustCompile(`(Start|Stop|Restart|Kill)Unit|(Enable|Disable|Mask)UnitFiles|Reload\x00`)
	busUnit   = regexp.MustCompile(`[\w@-]+\.service`)
)

// describeMessage is describeChange for data that is sent on a socket: to wireguard-go, to systemd or to the kernel.
func describeMessage(data []byte) string {
	switch {
	case bytes.HasPrefix(data, []byte("set=1")):
		return "configure WireGuard"
	case bytes.Contains(data, []byte("org.freedesktop.systemd1.Manager")) && busMethod.Match(data):
		method := bytes.Trim(busMethod.Find(data), "\x00")
		return strings.TrimSpace(fmt.Sprintf("systemd: %s %s", method, busUnit.Find(data)))
	case isNetlinkRequest(data):
		return describeNetlinkRequest(data)
	default:
		return ""
	}
}

// isNetlinkRequest reports whether data has a plausible netlink header, and at least four bytes after the header.
func isNetlinkRequest(data []byte) bool {
	if len(data) < unix.NLMSG_HDRLEN+4 {
		return false
	}
	length := binary.NativeEndian.Uint32(data)
	flags := binary.NativeEndian.Uint16(data[6:])
	return length <= 1<<16 && flags&unix.NLM_F_REQUEST != 0
}

// describeNetlinkRequest does not know the socket's protocol, in which the type has its meaning. So where the types
// of two protocols overlap, the payload decides.
func describeNetlinkRequest(data []byte) string {
	kind := binary.NativeEndian.Uint16(data[4:])
	payload := data[unix.NLMSG_HDRLEN:]
	isLinkType := kind == unix.RTM_NEWLINK || kind == unix.RTM_DELLINK || kind == unix.RTM_SETLINK
	switch {
	case kind == unix.NFNL_MSG_BATCH_BEGIN && binary.BigEndian.Uint16(payload[2:]) == unix.NFNL_SUBSYS_NFTABLES:
		return "change nftables"
	case kind > unix.GENL_ID_CTRL && payload[0] == unix.WG_CMD_SET_DEVICE && payload[1] == unix.WG_GENL_VERSION:
		return "configure WireGuard"
	case isLinkType && payload[0] == unix.AF_UNSPEC: // Generic netlink has a command in that byte.
		return "change a link"
	case kind == unix.RTM_NEWADDR || kind == unix.RTM_DELADDR:
		return "change an address"
	case kind == unix.RTM_NEWROUTE || kind == unix.RTM_DELROUTE:
		return "change a route"
	default:
		return ""
	}
}
