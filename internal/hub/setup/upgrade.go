package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// backupDir has a backup from before each upgrade.
const backupDir = "/var/lib/wgjoin/backups"

// Upgrade gives the server another k3s. It never goes back by itself, since k3s's data may have moved on.
func Upgrade(ctx context.Context, o Options) (report.Upgrade, error) {
	if !o.Root.Live() {
		return report.Upgrade{}, host.ErrUpgradeByHand
	}
	return exclusively(o, "upgrade", func(o Options) (none report.Upgrade, _ error) {
		s, err := o.open()
		if err != nil {
			return none, err
		}
		defer s.close()
		return s.upgrade(ctx)
	})
}

func (s *setup) upgrade(ctx context.Context) (result report.Upgrade, err error) {
	binary, _ := host.FindK3s(s.Root, s.server.command)
	to := s.Release.Version.String()
	result.From, err = s.server.api.Version(ctx)
	nodes, listErr := s.server.api.Nodes(ctx)
	err = cmp.Or(err, listErr)
	if err != nil {
		return result, fault.Wrap(err, "the Kubernetes API does not answer, so the skew cannot be checked",
			"see `journalctl -u k3s`; after an upgrade that has failed, restore its backup from "+backupDir)
	}
	result.To, result.DryRun, result.Changes, result.Next = to, s.DryRun, []string{}, []string{}
	result.Summary = "The server runs k3s " + to + "."
	if result.From == to {
		return result, nil
	}
	roster := s.roster(ctx)
	for _, h := range roster.Hubs {
		if !h.InTouch {
			return result, fault.Refusal("", "the hub "+h.Name+" is out of touch, and etcd may need this server",
				"upgrade one server at a time, once `wgjoin hub status` shows all hubs well")
		}
	}
	workers := slices.DeleteFunc(nodes, func(n *kube.Node) bool { return n.Name == s.server.name })
	contents, err := s.archived(ctx)
	err = cmp.Or(checkUpgrade(result.From, s.Release.Version, workers), err)
	if err != nil {
		return result, err
	}
	contents.Version = result.From // The binary may have been replaced by hand.
	result.Backup = fmt.Sprintf("%s/%s-%s.tar.zst", backupDir, time.Now().UTC().Format("20060102T150405"), result.From)
	replaced := false
	changes := slices.Concat(s.Release.Staging(binary, s.Sink),
		plan.Do("stop k3s, back the server up to "+result.Backup+", replace "+binary+", and start k3s",
			func(ctx context.Context) error {
				_, err := s.whileStopped(ctx, func() error {
					if err := s.saveArchive(ctx, result.Backup, contents); err != nil {
						return err
					}
					replaced = true
					return disk.Rename(host.Staged(binary), binary)
				})
				return err
			}),
		plan.Do("wait until the server is Ready", s.awaitVersion))
	result.Changes, result.Next = plan.Lines(changes), upgradeAdvice(result, workers)
	if len(roster.Hubs) > 1 {
		result.Next = append(result.Next, "Upgrade the other servers one at a time, and before any worker.")
	}
	if s.DryRun {
		return result, nil
	}
	defer disk.Remove(host.Staged(binary)) //nolint:errcheck // The next upgrade replaces it.
	err = plan.Apply(ctx, changes, s.Sink)
	if err != nil && replaced {
		failure := fault.From(err)
		failure.Fix += "\nthe old k3s was not put back, since its data may have moved on; to go back, run: " +
			"wgjoin hub restore " + result.Backup
		return result, failure
	}
	return result, err
}

// checkUpgrade holds to what Kubernetes supports: a server goes forward, a minor version at a time, and leaves no
// worker more than three behind.
func checkUpgrade(from string, to k3sinstall.Version, workers []*kube.Node) error {
	refuse := func(what, fix string) error { return fault.Refusal(fault.VersionSkew, what, fix) }
	if k3s.Older(to.String(), from) {
		return refuse(fmt.Sprintf("the server runs %s, and cannot go back to %s", from, to),
			"restore a backup from before its upgrade, with: wgjoin hub restore FILE")
	}
	if k3s.MinorsBetween(from, to.String()) > 1 {
		return refuse(fmt.Sprintf("the server runs %s, and may skip no minor version on its way to %s", from, to),
			"upgrade to each in turn")
	}
	var left []string
	for _, node := range workers {
		if version, _ := k3sinstall.ParseVersion(node.Version); version.CheckSkew(to) != nil {
			left = append(left, node.Name+" runs "+node.Version)
		}
	}
	if len(left) > 0 {
		return refuse(fmt.Sprintf("%s would not suit these workers: %s", to, report.FirstFew(left)),
			"upgrade or replace them first; a worker may be up to three minor versions older than the server")
	}
	return nil
}

func (s *setup) awaitVersion(ctx context.Context) error {
	return s.systemd.Await(ctx, systemd.K3sServer, s.Timeout, s.Sink, func(ctx context.Context) error {
		client, err := s.server.api.Client()
		if err != nil {
			return err
		}
		version, err := client.GitVersion(ctx)
		err = cmp.Or(err, client.Ready(ctx))
		if err == nil && version != s.Release.Version.String() {
			return errors.New("it says that it is " + version)
		}
		if err != nil || s.server.on(k3s.FlagDisableAgent) {
			return err
		}
		node, err := client.Nodes().Get(ctx, s.server.name)
		if err == nil && (node == nil || !node.Ready || node.Version != version) {
			err = errors.New("its Node is not Ready with " + version)
		}
		return err
	})
}

func upgradeAdvice(u report.Upgrade, workers []*kube.Node) []string {
	next := []string{"The backup from before is " + u.Backup + ". Delete it once all is well."}
	if len(workers) > 0 {
		next = append(next, "`wgjoin hub nodes` shows the workers that are behind. "+
			"Build a new image, and on each lasting worker run: wgjoin upgrade --k3s-version "+u.To)
	}
	if k3s.MinorsBetween(u.From, u.To) > 0 {
		next = append(next,
			"If you use the autoscaler, give it the new minor version with: wgjoin hub autoscaler --apply")
	}
	return next
}
