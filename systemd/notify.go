package systemd

import (
	"strings"

	"github.com/coreos/go-systemd/v22/daemon"
)

// NotifyReady says that the service has started, and reports whether systemd was there to hear it.
func NotifyReady() bool {
	heard, _ := daemon.SdNotify(false, daemon.SdNotifyReady)
	return heard
}

// NotifyStatus sets the line that `systemctl status` shows to the first line of text.
func NotifyStatus(text string) {
	line, _, _ := strings.Cut(text, "\n")
	_, _ = daemon.SdNotify(false, "STATUS="+line) // The next status replaces a lost one.
}

// NotifyAlive feeds the watchdog.
func NotifyAlive() { _, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog) }
