package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/autoscaler"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// With several hubs the autoscaler has no files: each server applies those of its own folder at each start, and would
// undo what was applied from another since. k3s keeps the objects of a file that goes.

const (
	// autoscalerNote is the ConfigMap that has what is remembered, and whether the access key is one that wgjoin put.
	autoscalerNote = "autoscaler"
	rememberedKey  = "remembered"
	ownsSecretKey  = "owns-secret"
	// asideSuffix makes a file one that k3s does not read.
	asideSuffix = ".moving"
	// applyTime lets k3s finish with a file that it has just read.
	applyTime = 3 * time.Second
)

// sharesAutoscaler reports whether the cluster has several hubs, or has an autoscaler from when it had.
func sharesAutoscaler(ctx context.Context, root host.Root, s *server) (bool, error) {
	if !s.usesEtcd {
		return false, nil
	}
	roster, err := admin.NewClient(root).Roster(ctx)
	if errors.Is(err, config.ErrNoHub) {
		return false, nil
	}
	if err != nil || roster.InCluster() {
		return err == nil, err
	}
	var note map[string]string
	if client, err := s.api.Client(); err == nil {
		note, _ = client.Objects().HubConfigMap(ctx, autoscalerNote) // A single hub needs no API to write its files.
	}
	return note != nil, nil
}

// sharedAutoscaler is the autoscaler as the cluster has it.
type sharedAutoscaler struct {
	client     *kube.Client
	taints     []string
	remembered autoscaler.Remembered
	ownsSecret bool
}

func errSharedAutoscaler(err error) error {
	if err == nil {
		return nil
	}
	return fault.Wrap(err, "cannot keep the autoscaler in the cluster", "see `wgjoin doctor`, and run this again")
}

func readSharedAutoscaler(ctx context.Context, s *server) (a sharedAutoscaler, err error) {
	var note map[string]string
	a.client, err = s.api.Client()
	if err == nil {
		note, err = a.client.Objects().HubConfigMap(ctx, autoscalerNote)
	}
	if err == nil {
		a.taints, err = a.client.Nodes().ServerTaints(ctx)
	}
	if err != nil || note == nil {
		return a, errSharedAutoscaler(err)
	}
	a.ownsSecret = note[ownsSecretKey] == "true"
	a.remembered, err = disk.DecodeVersioned[autoscaler.Remembered]("the ConfigMap "+kube.HubNamespace+"/"+
		autoscalerNote, []byte(note[rememberedKey]), autoscaler.Version, "delete it, and give all flags again")
	return a, err
}

func (a sharedAutoscaler) save(ctx context.Context) error {
	a.remembered.Version = autoscaler.Version
	data, err := json.Marshal(a.remembered)
	note := map[string]string{rememberedKey: string(data), ownsSecretKey: strconv.FormatBool(a.ownsSecret)}
	return cmp.Or(err, errSharedAutoscaler(a.client.Objects().PutHubConfigMap(ctx, autoscalerNote, note)))
}

func (a sharedAutoscaler) print(manifest string) (string, error) {
	objects, err := autoscaler.Shared(manifest, a.taints)
	if err != nil {
		return "", err
	}
	return objects.Manifest()
}

// applySharedAutoscaler first finishes a move of this server's files that was cut short.
func applySharedAutoscaler(ctx context.Context, server *server, files autoscalerFiles, s autoscaler.Settings,
	manifest string, sink progress.Sink) error {
	if err := files.share(ctx, server, sink); err != nil {
		return err
	}
	a, err := readSharedAutoscaler(ctx, server)
	if err != nil {
		return err
	}
	secret := s.Credentials.Secret() // It goes first, so that the autoscaler never starts without it.
	objects, err := autoscaler.Shared(secret+"---\n"+manifest, a.taints)
	if err != nil {
		return err
	}
	changes := plan.Do("give the cluster the autoscaler, to run on any server", func(ctx context.Context) error {
		return errSharedAutoscaler(a.client.Objects().Apply(ctx, objects...))
	})
	if s.Role != "" && a.ownsSecret {
		const what = "remove the autoscaler's access key from the cluster; now delete it in IAM too"
		changes = append(changes, plan.Do(what, func(ctx context.Context) error {
			return errSharedAutoscaler(a.client.Objects().DeleteSecret(ctx, autoscaler.SecretName))
		})...)
	}
	if err := plan.Apply(ctx, changes, sink); err != nil {
		return err
	}
	a.remembered, a.ownsSecret = s.Remember(), secret != "" || a.ownsSecret && s.Role == ""
	return a.save(ctx)
}

// shareAutoscaler turns this server's autoscaler, if it has one in files, into the cluster's.
func (s *setup) shareAutoscaler(ctx context.Context) error {
	return autoscalerFilesIn(s.Root.At(s.server.dataDir)).share(ctx, s.server, s.Sink)
}

// share removes the files last, so that a run which is cut short finds them again.
func (files autoscalerFiles) share(ctx context.Context, s *server, sink progress.Sink) error {
	manifests := []string{files.secret, files.manifest}
	rest := []string{files.secret + asideSuffix, files.manifest + asideSuffix, files.remembered}
	if !slices.ContainsFunc(slices.Concat(manifests, rest), disk.Exists) {
		return nil
	}
	a, err := readSharedAutoscaler(ctx, s)
	if err != nil {
		return err
	}
	remembered, found, err := files.readRemembered()
	if err != nil {
		return err
	}
	if found {
		a.remembered = remembered
	}
	secret, secretErr := readManifest(files.secret, a.taints)
	objects, err := readManifest(files.manifest, a.taints)
	err = cmp.Or(secretErr, err)
	if err != nil {
		return err
	}
	a.ownsSecret = a.ownsSecret || len(secret) > 0

	if err := setAside(ctx, manifests); err != nil {
		return err
	}
	if err := a.client.Objects().Apply(ctx, append(secret, objects...)...); err != nil {
		return errSharedAutoscaler(err)
	}
	if err := a.save(ctx); err != nil {
		return err
	}
	sink.Changed("move the autoscaler from this server's files into the cluster, to run on any server")
	return disk.Remove(rest...)
}

// readManifest also finds one that has been set aside. It returns no objects if there is neither.
func readManifest(path string, taints []string) (autoscaler.Objects, error) {
	if disk.Exists(path+asideSuffix) && !disk.Exists(path) {
		path += asideSuffix
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	objects, parseErr := autoscaler.Shared(string(text), taints)
	err = cmp.Or(err, parseErr)
	if err != nil {
		return nil, fault.Wrap(err, "cannot move "+path+" into the cluster",
			"delete it, run this again, and then: wgjoin hub autoscaler --apply")
	}
	return objects, nil
}

func setAside(ctx context.Context, paths []string) error {
	var wait time.Duration
	for _, path := range paths {
		if !disk.Exists(path) {
			continue
		}
		if err := disk.Rename(path, path+asideSuffix); err != nil {
			return err
		}
		wait = applyTime
	}
	retry.Sleep(ctx, wait)
	return ctx.Err()
}
