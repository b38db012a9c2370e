package setup

import (
	"context"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/autoscaler"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// Autoscaler returns the manifest of a cluster-autoscaler for this server, or with apply gives it to k3s instead.
func Autoscaler(ctx context.Context, root host.Root, s autoscaler.Settings, apply bool, sink progress.Sink) (
	string, error) {
	server, err := surveyServer(root)
	if err != nil {
		return "", err
	}
	if err := k3s.CheckNodeName(server.name); err != nil || !server.hasRun {
		return "", fault.Usage("this machine is not a k3s server", "run this on the server, after: wgjoin hub init")
	}
	if s.Image == "" {
		defer server.api.Close()
		version, err := server.api.Version(ctx)
		if err == nil {
			s.Image, err = autoscaler.ImageFor(version)
		}
		if err != nil {
			return "", fault.Wrap(err, "cannot learn the server's version", "start k3s, or give --image")
		}
	}
	// The Secret has a file of its own, or k3s would prune it when the rest is applied again without it.
	dir := root.At(server.dataDir + "/server/manifests")
	secretFile := filepath.Join(dir, "wgjoin-autoscaler-aws.yaml")
	manifest, secret := s.Manifest(server.name, server.port), s.Credentials.Secret()
	if secret == "" && !disk.Exists(secretFile) {
		sink.Warn("without --credentials-file, make the Secret kube-system/cluster-autoscaler-aws yourself, " +
			"with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if !apply && secret != "" {
		return manifest + "---\n" + secret, nil
	} else if !apply {
		return manifest, nil
	}
	changes := plan.Write(filepath.Join(dir, "wgjoin-autoscaler.yaml"), []byte(manifest), 0o600)
	if secret != "" {
		changes = append(plan.Write(secretFile, []byte(secret), 0o600), changes...)
	}
	return "", plan.Apply(ctx, changes, sink)
}
