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

// k3s tells the kubelet of these two files if the config and the program's folder are both there when it starts.
// The kubelet exits if it cannot read the config, or finds no program that it names. So the config comes last, and
// goes first.
const (
	ConfigFile  = "/var/lib/rancher/credentialprovider/config.yaml"
	ProgramFile = "/var/lib/rancher/credentialprovider/bin/wgjoin"
)

const heading = "# Written by wgjoin, which replaces it. To make this file your own, remove this line.\n"

// program is no link to wgjoin, since that would lead nowhere once wgjoin is moved or removed, and stop the kubelet.
// With a script, only a pull fails then.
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
	data, _ := os.ReadFile(path) // A file that cannot be read is not known to be ours.
	return strings.HasPrefix(string(data), heading)
}

// Operators reports whether the operator has providers of their own: in k3s's usual place, or by its flags.
func (w Wiring) Operators() bool {
	if w.Root.Has(ConfigFile) && !w.configIsOurs() {
		return true
	}
	return slices.ContainsFunc(w.Flags, isProviderFlag)
}

func isProviderFlag(flag k3s.Flag) bool {
	name := flag.Name
	if name == k3s.FlagKubeletArg {
		argument, _ := flag.Argument()
		name = k3s.FlagName(argument)
	}
	return name == k3s.FlagProviderConfig || name == k3s.FlagProviderBinDir
}

// Changes never fail, since a node that cannot pull from ECR is better than no node. They warn instead.
func (w Wiring) Changes(sink progress.Sink) []plan.Change {
	changes := w.changes()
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

func (w Wiring) changes() []plan.Change {
	configPath := w.Root.At(ConfigFile)
	programPath := w.Root.At(ProgramFile)
	hasProgram := disk.Holds(programPath, program(), 0o755)

	switch {
	case w.Operators(): // The program stays, since the operator's config may name it.
		return w.removeConfig()
	case len(w.Registries) == 0 && hasProgram:
		return append(w.removeConfig(), plan.Remove(programPath)...)
	case len(w.Registries) == 0:
		return w.removeConfig()
	case hasProgram && disk.Holds(configPath, w.config(), 0o644):
		return nil
	default:
		return plan.Do("write "+configPath+", for pulls from ECR once k3s next starts", w.write)
	}
}

func (w Wiring) removeConfig() []plan.Change {
	if !w.configIsOurs() {
		return nil
	}
	return plan.Remove(w.Root.At(ConfigFile))
}

// write leaves no config behind that names a program which cannot run.
func (w Wiring) write(context.Context) error {
	configPath := w.Root.At(ConfigFile)
	if err := writeProgram(w.Root.At(ProgramFile)); err != nil {
		_ = disk.Remove(configPath) // If that fails too, the first error says why.
		return err
	}
	return disk.Write(configPath, w.config(), 0o644)
}

func writeProgram(path string) error {
	if err := disk.Write(path, program(), 0o755); err != nil {
		return err
	}
	if unix.Access(path, unix.X_OK) != nil {
		return fmt.Errorf("%s cannot be run; mount its disk without noexec", path)
	}
	return nil
}
