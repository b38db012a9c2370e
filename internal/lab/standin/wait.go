package standin

import (
	"log"
	"time"
)

// waitUntil polls with no time limit, as k3s does. It is the test that gives up.
func waitUntil(done func() bool) {
	for !done() {
		time.Sleep(100 * time.Millisecond)
	}
}

// retry calls try until that succeeds, and logs each new cause of failure.
func retry(message string, try func() error) {
	var lastCause string
	waitUntil(func() bool {
		err := try()
		if err == nil {
			return true
		}
		if err.Error() != lastCause {
			lastCause = err.Error()
			log.Print(message, ": ", lastCause)
		}
		return false
	})
}
