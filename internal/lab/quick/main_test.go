// Package quick runs the binary on hosts without systemd, over real WireGuard tunnels. It needs only root.
package quick

import (
	"fmt"
	"testing"

	"github.com/wgjoin/wgjoin/internal/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m.Run)
}

const (
	instanceID = "i-0123456789abcdef0"
	// ready is what `wgjoin run --start-k3s=false` prints once it has joined.
	ready = "ready for k3s"
)

// numberedInstance returns an instance ID that is different for each number.
func numberedInstance(number int) string {
	return fmt.Sprintf("i-%017x", number)
}
