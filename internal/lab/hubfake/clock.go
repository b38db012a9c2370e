package hubfake

import (
	"testing/synctest"
	"time"
)

// Pass lets time pass on the fake clock of a synctest bubble, and returns once all that was due by then is done.
func Pass(span time.Duration) {
	time.Sleep(span)
	synctest.Wait()
}
