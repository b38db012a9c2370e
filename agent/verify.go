package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	// verifyLimit is how long one attempt waits for its Node. k3s may first have images to import.
	verifyLimit = 3 * time.Minute
	// passwordDelay spares the server a question that most joins answer by succeeding.
	passwordDelay = 2 * time.Second
	// unitEvery spares systemd, which has the rest of the boot to run, and answers with hundreds of properties.
	unitEvery = 2 * time.Second
	// crashLimit is how many exits of k3s make a crash loop. It restarts every 5 s.
	crashLimit = 2
	seeK3sLog  = "see: journalctl -u k3s-agent"
)

func (j *join) verifyStep(ctx context.Context) (string, error) {
	limited, cancel := context.WithTimeout(ctx, verifyLimit)
	defer cancel()
	v := verifier{join: j, began: time.Now(), unitSeen: time.Now(), reader: j.nodeReader()}
	defer v.reader.close()

	var told string
	backoff := retry.Backoff{First: 50 * time.Millisecond, Max: 500 * time.Millisecond}
	err := backoff.Until(limited, func() (bool, error) {
		err := v.check(limited)
		if err == nil || fault.From(err).Kind != fault.Passing {
			return true, err
		}
		if limited.Err() == nil && err.Error() != told {
			told = err.Error()
			j.sink.Waiting(err)
		}
		return false, err
	})
	if err != nil {
		return "", err
	}
	j.state.NodeUID = v.node.UID
	if err := j.saveState(); err != nil {
		return "", err
	}
	changes, err := j.envChanges() // The identity may have given way to the Node's provider ID.
	if err == nil {
		err = plan.Apply(ctx, changes, j.sink)
	}
	return "Node " + j.identity.name + " is Ready", err
}

type verifier struct {
	*join
	reader     nodeReader
	began      time.Time
	unitSeen   time.Time
	restarts   *int // as first seen
	passwordOK bool
	node       *kube.Node
}

// check returns nil once the join is complete, and else what it lacks.
func (v *verifier) check(ctx context.Context) error {
	lack := v.checkNode(ctx)
	if lack == nil || fault.From(lack).Kind != fault.Passing || time.Since(v.unitSeen) >= unitEvery {
		active, err := v.checkUnit(ctx)
		if err != nil {
			return err
		}
		if lack == nil && !active {
			lack = &fault.Error{What: "k3s has not finished starting", Fix: seeK3sLog}
		}
	}
	if lack == nil || fault.From(lack).Kind != fault.Passing {
		return lack
	}
	return cmp.Or(v.checkPassword(ctx), lack)
}

// checkUnit fails if k3s neither runs nor is on its way there.
func (v *verifier) checkUnit(ctx context.Context) (active bool, err error) {
	unit, err := v.systemd.State(ctx, systemd.K3sAgent)
	if err != nil {
		return false, err
	}
	if v.unitSeen = time.Now(); v.restarts == nil || unit.Restarts < *v.restarts {
		v.restarts = &unit.Restarts
	}
	if unit.Restarts-*v.restarts >= crashLimit {
		return false, &fault.Error{Kind: fault.Final, What: "k3s keeps exiting", Why: "most often it refuses a k3s-arg or kubelet-arg", Fix: seeK3sLog}
	}
	if !unit.Running() && !unit.Queued && unit.Active != "deactivating" {
		return false, &fault.Error{Kind: fault.Final, What: "k3s-agent.service is " + unit.Active, Fix: seeK3sLog}
	}
	return unit.Active == "active", nil
}

func (v *verifier) checkNode(ctx context.Context) (err error) {
	if v.node, err = v.reader.read(ctx); err != nil {
		return err
	}
	if v.node.ProviderID != "" || !v.node.Uninitialized { // The cloud controller may yet fill it in.
		if err := v.identity.meet(k3sinstall.ProviderID(v.node.ProviderID)); err != nil {
			return err
		}
	}
	return judgeNode(v.node, v.identity.name, v.access.tunnel.Address())
}

// checkPassword fails only if the server has rejected the node password.
func (v *verifier) checkPassword(ctx context.Context) error {
	password := v.machine.agent.Password()
	if v.passwordOK || password == (secret.Text{}) || time.Since(v.began) < passwordDelay {
		return nil
	}
	err := v.preflight().CheckPassword(ctx, v.cluster, password.Reveal())
	if v.passwordOK = err == nil; err != nil && fault.From(err).Kind == fault.Final {
		return err
	}
	return nil
}

// judgeNode returns nil if the Node is Ready, and says so from this boot and this address.
func judgeNode(node *kube.Node, name string, address netip.Addr) error {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, the check is left out.
	lack := &fault.Error{What: "Node " + name, Fix: seeK3sLog}
	switch ours := strings.TrimSpace(string(bootID)); {
	case ours != "" && node.BootID != "" && node.BootID != ours:
		lack.What += " has not reported since this machine booted"
	case !node.Ready:
		lack.What, lack.Why = lack.What+" is not Ready", node.Reason
	case node.Uninitialized:
		lack.What, lack.Fix = lack.What+" is still tainted as uninitialized", "k3s's cloud controller removes that taint; see on the server: journalctl -u k3s"
	case !slices.Contains(node.Addresses, address):
		lack.What += fmt.Sprintf(" has the internal addresses %v, not %s", node.Addresses, address)
	default:
		return nil
	}
	return lack
}
