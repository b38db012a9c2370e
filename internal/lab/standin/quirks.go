package standin

import (
	"errors"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Quirk is a file that a test writes on a machine, to get a fault or the behaviour of only some releases of k3s.
type Quirk string

// The quirks.
const (
	// ExitsWithoutNode ends k3s once its Node is deleted, as kube-proxy does from Kubernetes 1.37.
	ExitsWithoutNode Quirk = "/etc/standin/exits-without-node"
	// PanicsWithoutOverlay ends k3s once flannel.1 is deleted, as flannel v0.27.4 to v0.28.4 do. Older ones do nothing.
	PanicsWithoutOverlay Quirk = "/etc/standin/panics-without-overlay"
	// APIDown makes a server answer 503 for its Kubernetes API.
	APIDown Quirk = "/etc/standin/api-down"
	// StallsOnceRegistered holds an agent up after it has made its Node, and before it says that it is ready.
	StallsOnceRegistered Quirk = "/etc/standin/stalls-once-registered"
)

// OverlayPanic is what k3s logs as it ends for PanicsWithoutOverlay.
const OverlayPanic = "panic: flannel.1 is gone"

const day = 24 * time.Hour

func (q Quirk) has() bool {
	_, err := os.Stat(string(q))
	return err == nil
}

// awaitEnd returns why an agent that has started must exit, if it ever must.
func (a *agent) awaitEnd(api API, uid string) error {
	if PanicsWithoutOverlay.has() {
		go panicWithoutOverlay()
	}
	for ExitsWithoutNode.has() {
		node, status := api.Call(http.MethodGet, nodes+"/"+a.name, nil)
		if status == http.StatusNotFound || status == http.StatusOK && node.Metadata.UID != uid {
			return errors.New("kube-proxy: the Node is being deleted")
		}
		time.Sleep(20 * time.Millisecond)
	}
	for {
		time.Sleep(time.Hour)
	}
}

func panicWithoutOverlay() {
	updates := make(chan netlink.LinkUpdate)
	check(netlink.LinkSubscribe(updates, nil))
	for update := range updates {
		if update.Header.Type == unix.RTM_DELLINK && update.Attrs().Name == "flannel.1" {
			log.Print(OverlayPanic)
			os.Exit(2)
		}
	}
}
