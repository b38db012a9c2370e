package setup

import (
	"cmp"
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

// autoscalerFiles are in k3s's folder, and so in its backups.
type autoscalerFiles struct {
	manifest, remembered string
	// secret is apart from the manifest, or k3s would prune it when the rest is applied again without it.
	secret string
}

func autoscalerFilesIn(dataDir string) autoscalerFiles {
	return autoscalerFiles{
		manifest:   filepath.Join(dataDir, "server/manifests/wgjoin-autoscaler.yaml"),
		secret:     filepath.Join(dataDir, "server/manifests/wgjoin-autoscaler-aws.yaml"),
		remembered: filepath.Join(dataDir, "server/wgjoin-autoscaler.json"),
	}
}

func (files autoscalerFiles) readRemembered() (autoscaler.Remembered, bool, error) {
	return disk.ReadVersioned[autoscaler.Remembered](files.remembered, autoscaler.Version,
		"delete it, and give all flags again")
}

// Autoscaler returns the manifest of a cluster-autoscaler for the servers, or with apply gives it to k3s instead.
// It reports the problems that its caller has found together with its own.
func Autoscaler(ctx context.Context, root host.Root, given autoscaler.Settings, problems fault.Problems, apply bool,
	sink progress.Sink) (string, error) {
	server, err := surveyServer(root)
	if err != nil {
		return "", err
	}
	defer server.api.Close()
	files := autoscalerFilesIn(root.At(server.dataDir))
	several, err := sharesAutoscaler(ctx, root, server)
	var shared sharedAutoscaler
	if several {
		shared, err = readSharedAutoscaler(ctx, server)
		problems = append(problems, given.CheckShared()...)
	}
	if err != nil {
		return "", err
	}
	old, inFile, err := files.readRemembered()
	if !inFile {
		old = shared.remembered
	}
	s := given.Over(old)
	err = cmp.Or(err, append(s.Check(), problems...).Err())
	if err != nil {
		return "", err
	}
	if err := k3s.CheckNodeName(server.name); err != nil || !server.hasRun {
		return "", fault.Usage("this machine is not a k3s server", "run this on the server, after: wgjoin hub init")
	}
	if s.Image == "" {
		version, err := server.api.Version(ctx)
		if err == nil {
			s.Image, err = autoscaler.ImageFor(version)
		}
		if err != nil {
			return "", fault.Wrap(err, "cannot learn the server's version", "start k3s, or give --image")
		}
	}
	manifest, secret := s.Manifest(server.name, server.port), s.Credentials.Secret()
	if s.Role != "" {
		server.warnWithoutIssuer(server.own.APIServerArg, sink)
	} else if secret == "" && !disk.Exists(files.secret) && !shared.ownsSecret {
		sink.Warn("without --role-arn or --credentials-file, make the Secret kube-system/%s yourself, "+
			"with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", autoscaler.SecretName)
	}
	if secret != "" && !apply {
		manifest += "---\n" + secret
	}
	switch {
	case several && apply:
		return "", applySharedAutoscaler(ctx, server, files, s, manifest, sink)
	case several:
		return shared.print(manifest)
	case apply:
		return "", applyAutoscaler(ctx, server, files, s, manifest, sink)
	}
	return manifest, nil
}

func applyAutoscaler(ctx context.Context, server *server, files autoscalerFiles, s autoscaler.Settings, manifest string,
	sink progress.Sink) error {
	var changes []plan.Change
	if secret := s.Credentials.Secret(); secret != "" {
		changes = plan.Write(files.secret, []byte(secret), 0o600)
	}
	changes = append(changes, plan.Write(files.manifest, []byte(manifest), 0o600)...)
	if s.Role != "" && disk.Exists(files.secret) {
		const what = "remove the autoscaler's access key from this server; now delete it in IAM too"
		changes = append(changes, plan.Do(what, func(ctx context.Context) error {
			client, err := server.api.Client()
			if err == nil { // k3s keeps the objects of a file that is removed.
				err = client.Objects().DeleteSecret(ctx, autoscaler.SecretName)
			}
			if err != nil {
				return fault.Wrap(err, "the Kubernetes API does not answer", "start k3s, and run this again")
			}
			return disk.Remove(files.secret)
		})...)
	}
	if err := disk.WriteJSON(files.remembered, s.Remember()); err != nil {
		return err
	}
	defer markServer(ctx, server)
	return plan.Apply(ctx, changes, sink)
}

// markServer does what a hub does by itself, for a server that has none. Failing costs only lines in a log.
func markServer(ctx context.Context, s *server) {
	if client, err := s.api.Client(); err == nil {
		if node, _ := client.Nodes().Get(ctx, s.name); node != nil && !node.ScalingDecided {
			_ = client.Nodes().MarkUnscaled(ctx, node)
		}
	}
}
