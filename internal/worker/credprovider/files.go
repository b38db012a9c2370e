package credprovider

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// k3s tells the kubelet of these if the config and the program's folder are both there when it starts. The kubelet
// exits if it cannot read the config, or finds no program that it names. So the config comes last, and goes first.
const (
	ConfigFile  = "/var/lib/rancher/credentialprovider/config.yaml"
	ProgramFile = "/var/lib/rancher/credentialprovider/bin/wgjoin"
)

const heading = "# Written by wgjoin, which replaces it. To make this file your own, remove this line.\n"

// program is no link to wgjoin, which would lead nowhere once that is moved or removed. Now only a pull fails then.
func program() []byte {
	path := strings.Join(host.SearchPath(), ":")
	return []byte("#!/bin/sh\nPATH=" + path + ":$PATH exec wgjoin credential-provider\n")
}

// Wiring is what the kubelet should be told.
type Wiring struct {
	Root host.Root
	// Registries are the patterns of the images to ask about. With none, the provider is taken out.
	Registries   []string
	IMDSEndpoint string
	// Flags are all of the operator's for k3s.
	Flags []k3s.Flag
}

func (w Wiring) config() []byte {
	text := heading + "apiVersion: kubelet.config.k8s.io/v1\nkind: CredentialProviderConfig\nproviders:\n" +
		"  - name: wgjoin\n    apiVersion: " + apiGroup + "v1\n    defaultCacheDuration: 1h\n    matchImages:\n"
	for _, pattern := range w.Registries {
		text += fmt.Sprintf("      - %q\n", pattern)
	}
	if w.IMDSEndpoint != "" {
		text += fmt.Sprintf("    env: [{name: AWS_EC2_METADATA_SERVICE_ENDPOINT, value: %+q}]\n", w.IMDSEndpoint)
	}
	return []byte(text)
}

func (w Wiring) configIsOurs() bool {
	path := w.Root.At(ConfigFile)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, _ := os.ReadFile(path) // One that cannot be read is not known to be ours.
	return strings.HasPrefix(string(data), heading)
}

// Operators reports whether the operator has providers of their own: in k3s's usual place, or by its flags.
func (w Wiring) Operators() bool {
	return w.Root.Has(ConfigFile) && !w.configIsOurs() || slices.ContainsFunc(w.Flags, func(f k3s.Flag) bool {
		name := f.Name
		argument, _ := f.Argument()
		if name == k3s.FlagKubeletArg {
			name = k3s.FlagName(argument)
		}
		return name == k3s.FlagProviderConfig || name == k3s.FlagProviderBinDir
	})
}

// Changes never fail, since a node that cannot pull from ECR is better than none. They warn instead.
func (w Wiring) Changes(sink progress.Sink) (changes []plan.Change) {
	config, path := w.Root.At(ConfigFile), w.Root.At(ProgramFile)
	if w.configIsOurs() {
		changes = plan.Remove(config)
	}
	switch {
	case w.Operators(): // The program stays, since their config may name it.
	case len(w.Registries) == 0:
		if disk.Holds(path, program(), 0o755) {
			changes = append(changes, plan.Remove(path)...)
		}
	case disk.Holds(path, program(), 0o755) && disk.Holds(config, w.config(), 0o644):
		return nil
	default:
		changes = plan.Do("write "+config+", for pulls from ECR once k3s next starts", w.write)
	}
	for i, change := range changes {
		changes[i].Apply = func(ctx context.Context) error {
			if err := change.Apply(ctx); err != nil {
				sink.Warn("pulls from ECR are not set up as they should be: %v", err)
			}
			return nil
		}
	}
	return changes
}

func (w Wiring) write(context.Context) error {
	config, path := w.Root.At(ConfigFile), w.Root.At(ProgramFile)
	err := disk.Write(path, program(), 0o755)
	if err == nil && unix.Access(path, unix.X_OK) != nil {
		err = fmt.Errorf("%s cannot be run; mount its disk without noexec", path)
	}
	if err != nil {
		_ = disk.Remove(config) // If that fails too, the first error says why.
		return err
	}
	return disk.Write(config, w.config(), 0o644)
}
