package join

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// identify makes sure that the machine has no identity but its own.
func identify(ctx context.Context, s spec.Spec, units *host.Systemd, sink progress.Sink) error {
	readK3sAhead(ctx, s.Root, s.Machine)
	if err := plan.Apply(ctx, setAside(s, units), sink); err != nil {
		return err
	}
	done(sink, s.Identity.String())
	return nil
}

// readK3sAhead works in the background. A new EBS volume loads each block from its snapshot as it is first read.
func readK3sAhead(ctx context.Context, root host.Root, machine spec.Machine) {
	if unpacked := machine.Agent.Unpacked(); disk.Exists(unpacked) {
		go disk.ReadAhead(ctx, unpacked)
	} else if machine.HasBinary {
		go disk.ReadAhead(ctx, root.At(machine.Binary))
	}
}

// setAside moves away everything that would let a clone pass for its original.
func setAside(s spec.Spec, units *host.Systemd) []plan.Change {
	if s.ClonedFrom == "" {
		return nil
	}
	dir := filepath.Join(s.Root.At(state.SetAsideDir), filepath.Base(s.ClonedFrom))
	what := fmt.Sprintf("move the identity of instance %s, from which this disk was cloned, to %s", s.ClonedFrom, dir)

	return plan.Do(what, func(ctx context.Context) error {
		if s.StartK3s {
			if err := HaltK3s(ctx, units); err != nil {
				return err
			}
		}
		return moveIdentity(s.Root, s.Machine.Agent, dir, s.Saved)
	})
}

// moveIdentity replaces node.json last, so that a run which is cut short starts over.
func moveIdentity(root host.Root, agent k3s.Agent, dir string, fresh state.Node) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}

	files := []string{root.At(host.EnvFile), root.At(state.EnrolmentFile), agent.PasswordFile()}
	files = append(files, agent.CredentialFiles()...)
	for _, path := range slices.Concat(files, []string{root.At(host.NodeState)}) {
		if !disk.Exists(path) {
			continue
		}
		if err := disk.Copy(path, filepath.Join(dir, filepath.Base(path)), 0o600); err != nil {
			return err
		}
	}

	if err := disk.Remove(files...); err != nil {
		return err
	}
	return state.WriteNode(root, fresh)
}
