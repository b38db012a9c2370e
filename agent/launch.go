package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/systemd"
)

func (j *join) unitChanges(unit systemd.State) []plan.Change {
	var after []systemd.Unit
	if j.tunnel().Foreign {
		after = append(after, systemd.WGQuick(j.config.link))
	}
	files := []systemd.File{systemd.K3sDropIn(j.machine.binary, after...)}
	if !j.machine.foreignUnit {
		files = append(files, systemd.K3sAgentFile())
	}
	var changes []plan.Change
	for _, file := range files {
		changes = append(changes, plan.Write(j.root.at(file.Path), file.Content, 0o644)...)
	}
	if systemd.K3sAgent.Enabled(string(j.root)) {
		// The boot would wait for an enabled k3s, whose start has no time limit.
		changes = append(changes, plan.Change{What: "disable k3s-agent.service, which wgjoin starts from now on", Apply: func(ctx context.Context) error {
			return j.systemd.Disable(ctx, systemd.K3sAgent)
		}})
	}
	if len(changes) > 0 || unit.Stale || !unit.HeldBack {
		changes = append(changes, plan.Change{What: "reload systemd", Apply: j.systemd.Reload})
	}
	return changes
}

// releaseChanges takes the drop-in away once start-k3s is false, or it would hold back a k3s that nobody lets go.
func (j *join) releaseChanges() []plan.Change {
	changes := plan.Remove(j.root.at(systemd.K3sDropIn("").Path))
	if unit := systemd.K3sAgentFile(); unit.Ours(string(j.root)) {
		changes = append(changes, plan.Remove(j.root.at(unit.Path))...)
	}
	if len(changes) > 0 && j.root == "" && systemd.Booted() {
		changes = append(changes, plan.Change{What: "reload systemd", Apply: j.systemd.Reload})
	}
	return changes
}

// launch is the content of the ready file: digests of what k3s was last started with.
type launch struct {
	// Running covers what a running k3s must be restarted for. That includes the
	// link's ifindex, because flannel does not survive a link that was made anew.
	Running string `json:"running"`
	// Joining covers what matters only until the Node exists: token and provider ID.
	Joining string `json:"joining"`
}

func (j *join) launch() launch {
	flags, _ := j.agentFlags()
	flags = slices.DeleteFunc(flags, func(f k3s.Flag) bool {
		subject, _ := f.Subject()
		return subject == k3s.FlagProviderID
	})
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	return launch{
		Running: digest(fmt.Sprintln(j.machine.binary, j.access.serverURL(), flags, j.link.Index, j.link.MTU)),
		Joining: digest(fmt.Sprintln(j.access.token.Reveal(), j.identity.providerID)),
	}
}

func (j *join) startChanges(started launch, unit systemd.State) []plan.Change {
	want := j.launch()
	what := "start k3s"
	if unit.Running() {
		if started.Running == want.Running && (started.Joining == want.Joining || unit.Active == "active") {
			return nil
		}
		what = "restart k3s"
	}
	return []plan.Change{{What: what, Apply: func(ctx context.Context) error {
		if unit.Running() {
			if err := j.systemd.Stop(ctx, systemd.K3sAgent); err != nil {
				return err
			}
		}
		if err := k3s.FitOverlay(j.link.MTU); err != nil {
			return err
		}
		if err := disk.WriteJSON(readyFile, want); err != nil {
			return err
		}
		return j.systemd.Start(ctx, systemd.K3sAgent)
	}}}
}
