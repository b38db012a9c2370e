package setup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/systemd"
)

// A restore makes one of several hubs a single one again, with etcd reset to its own member. The others join anew.

// formerHubs returns the other hubs that the backup knows of, or this machine does.
func formerHubs(ctx context.Context, o Options, snapshot backup.Backup, saved config.Config) (others []registry.Hub) {
	others = snapshot.Roster()
	for _, h := range (&setup{Options: o}).roster(ctx).Hubs {
		others = append(others, registry.Hub{
			Name: h.Name, Address: h.Address, Profile: registry.Profile{Endpoint: h.Endpoint},
		})
	}
	others = slices.DeleteFunc(others, func(h registry.Hub) bool { return h.Address == saved.Address.Addr() })
	slices.SortFunc(others, func(a, b registry.Hub) int { return strings.Compare(a.Endpoint, b.Endpoint) })
	return slices.CompactFunc(others, func(a, b registry.Hub) bool { return a.Endpoint == b.Endpoint })
}

// checkAlone fails while another hub answers: two clusters with one key would lease the same addresses.
func checkAlone(ctx context.Context, others []registry.Hub, identity config.Identity) error {
	const patience = 3 * time.Second
	for _, other := range others {
		ctx, cancel := context.WithTimeout(ctx, patience)
		_, err := peerhub.Call(ctx, identity, other.Endpoint, protocol.StatusRoute, struct{}{})
		cancel()
		if err == nil {
			return fault.Usage("the hub "+other.Name+" still runs, and a restore would make a second cluster beside it",
				"to replace a lost server, use `wgjoin hub remove` and `wgjoin hub join`; "+
					"to go back to this backup, first run on each other hub: wgjoin hub down --force")
		}
	}
	return nil
}

// withoutJoin returns the settings less the flags with which k3s has joined, since it refuses a reset with those.
func withoutJoin(saved config.Config) config.Config {
	saved.K3sArgs = slices.DeleteFunc(slices.Clone(saved.K3sArgs), func(f k3s.Flag) bool {
		return f.Name == k3s.FlagServer || f == k3s.Flag{Name: k3s.FlagTokenFile, Value: tokenFile}
	})
	return saved
}

// resetChanges come once the tunnel is up, at whose address etcd listens.
func (s *setup) resetChanges(binary string) []plan.Change {
	if len(s.former) == 0 || !s.Root.Has(s.server.etcdData()) {
		return nil
	}
	reset := func(ctx context.Context) error { return s.resetEtcd(ctx, binary) }
	return append(host.Do("stop", s.systemd.Stop, systemd.K3sServer),
		plan.Do("reset etcd to this one member", reset)...)
}

func (s *setup) resetEtcd(ctx context.Context, binary string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	// k3s leaves this after a reset, and refuses another until it has started once.
	if err := disk.Remove(filepath.Join(s.server.dataDir, "server/db/reset-flag")); err != nil {
		return err
	}
	args := []string{"server"}
	if words := s.server.command.Words; len(words) > 1 {
		args = words[1:]
	}
	reset := exec.CommandContext(ctx, binary, append(slices.Clone(args), "--cluster-reset")...)
	reset.Env = os.Environ()
	for name, value := range s.server.command.Env {
		reset.Env = append(reset.Env, name+"="+value)
	}
	if out, err := reset.CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		return &fault.Error{
			What: "k3s cannot reset etcd", Why: fmt.Sprintf("%v: %.300s", err, secret.Scrub(lines[len(lines)-1])),
			Fix: "mend that, and run this again",
		}
	}
	return nil
}

// forgetFormer deletes the Nodes of the servers that are members no more, and says how to go on.
func (s *setup) forgetFormer(ctx context.Context) (next []string) {
	if len(s.former) == 0 {
		return nil
	}
	if s.NoStart {
		return []string{"Once the hub runs, and before k3s does, run `k3s server --cluster-reset`. " +
			"Then delete the other servers' Nodes."}
	}
	defer s.server.api.Close()
	client, err := s.server.api.Client()
	for _, h := range s.former {
		if err == nil && h.Name != s.server.name {
			err = client.Nodes().Delete(ctx, h.Name, "")
			if err == nil {
				err = client.Nodes().DeletePassword(ctx, h.Name)
			}
		}
	}
	if err != nil {
		next = append(next, "Delete the other servers' Nodes with kubectl: "+err.Error())
	}
	return append(next, "This is the cluster's only server now. Add others with: wgjoin hub invite --server")
}
