package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

// Changes are told by the system call, not by the program, so that a step which is added is killed at too.

var (
	busMethod = regexp.MustCompile(`(Start|Stop|Restart|Kill)Unit|(Enable|Disable|Mask)UnitFiles|Reload\x00`)
	busUnit   = regexp.MustCompile(`[\w@-]+\.service`)
)

// describeChange returns "" for a call that leaves nothing behind.
func describeChange(thread int, c call) string {
	text := func(arg int) string {
		before, _, _ := bytes.Cut(peek(thread, c.args[arg], 256), []byte{0})
		return string(before)
	}
	file := func() string {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, c.args[0]))
		return target
	}
	switch c.number {
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		return "rename to " + text(3)
	case unix.SYS_SYMLINKAT:
		return "link " + text(2)
	case unix.SYS_UNLINKAT:
		info, err := os.Lstat(text(1))
		relative := !strings.HasPrefix(text(1), "/")
		if relative || err == nil && info.IsDir() == (c.args[2] == unix.AT_REMOVEDIR) {
			return "remove " + text(1)
		}
	case unix.SYS_FDATASYNC:
		return "commit " + file()
	case unix.SYS_UMOUNT2:
		return "unmount " + text(0)
	case unix.SYS_KILL:
		return "signal a process"
	case unix.SYS_IOCTL:
		if c.args[1] == unix.TUNSETPERSIST {
			return "make a TUN device last"
		}
	case unix.SYS_WRITE:
		target := file()
		if strings.HasPrefix(target, "socket:") {
			return describeMessage(peek(thread, c.args[1], int(min(c.args[2], 1024))))
		}
		if c.args[0] > 2 && strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "/dev/") &&
			!strings.HasSuffix(target, "-tmp") {
			return "write in place " + target
		}
	case unix.SYS_SENDTO:
		return describeMessage(peek(thread, c.args[1], int(min(c.args[2], 1024))))
	case unix.SYS_SENDMSG:
		if header := peek(thread, c.args[1], 24); len(header) == 24 {
			if vector := peek(thread, binary.NativeEndian.Uint64(header[16:]), 16); len(vector) == 16 {
				base, size := binary.NativeEndian.Uint64(vector), binary.NativeEndian.Uint64(vector[8:])
				return describeMessage(peek(thread, base, int(min(size, 1024))))
			}
		}
	}
	return ""
}

func describeMessage(data []byte) string {
	switch {
	case bytes.HasPrefix(data, []byte("set=1")):
		return "configure WireGuard"
	case bytes.Contains(data, []byte("org.freedesktop.systemd1.Manager")) && busMethod.Match(data):
		return strings.TrimSpace(fmt.Sprintf("systemd: %s %s",
			bytes.Trim(busMethod.Find(data), "\x00"), busUnit.Find(data)))
	case len(data) < 20 || binary.NativeEndian.Uint32(data) > 1<<16 ||
		binary.NativeEndian.Uint16(data[6:])&unix.NLM_F_REQUEST == 0:
		return "" // no netlink request
	}
	const wgSetDevice, wgVersion = 1, 1
	kind := binary.NativeEndian.Uint16(data[4:])
	switch {
	case kind == unix.NFNL_MSG_BATCH_BEGIN && binary.BigEndian.Uint16(data[18:]) == unix.NFNL_SUBSYS_NFTABLES:
		return "change nftables"
	case kind > unix.GENL_ID_CTRL && data[16] == wgSetDevice && data[17] == wgVersion:
		return "configure WireGuard"
	case (kind == unix.RTM_NEWLINK || kind == unix.RTM_DELLINK || kind == unix.RTM_SETLINK) &&
		data[16] == unix.AF_UNSPEC: // Generic netlink has a command there.
		return "change a link"
	case kind == unix.RTM_NEWADDR || kind == unix.RTM_DELADDR:
		return "change an address"
	case kind == unix.RTM_NEWROUTE || kind == unix.RTM_DELROUTE:
		return "change a route"
	}
	return ""
}
