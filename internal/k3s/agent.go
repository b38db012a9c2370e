package k3s

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// AirgapArchive is the file of a release that holds its container images.
const AirgapArchive = "k3s-airgap-images-" + runtime.GOARCH + ".tar.zst"

// Agent locates the files of a k3s agent.
type Agent struct {
	Root    string
	DataDir string
}

func (a Agent) file(name string) string { return filepath.Join(a.Root, a.DataDir, "agent", name) }

// PasswordFile is what ties this machine to its node name.
func (a Agent) PasswordFile() string { return filepath.Join(a.Root, "/etc/rancher/node/password") }

// Unpacked is the program that the k3s binary unpacks, and then runs in its own place.
func (a Agent) Unpacked() string { return filepath.Join(a.Root, a.DataDir, "data/current/bin/k3s") }

// HasRun reports whether k3s has run on this machine. Its node password outlives even an uninstall.
func (a Agent) HasRun() bool { return disk.Exists(a.PasswordFile()) }

// CA returns the server's bundle as k3s got it at its last start, or nil.
func (a Agent) CA() []byte {
	bundle, _ := os.ReadFile(a.file("server-ca.crt"))
	return bundle
}

// Password returns the node password, or the zero Text if k3s has made none yet.
func (a Agent) Password() secret.Text {
	data, _ := os.ReadFile(a.PasswordFile())
	return secret.New(strings.TrimSpace(string(data)))
}

// Certificate returns the kubelet's client certificate and the node that it names.
// It returns nil if there is none, or while k3s is writing it.
func (a Agent) Certificate() (certificate *tls.Certificate, nodeName string) {
	pair, err := tls.LoadX509KeyPair(a.file("client-kubelet.crt"), a.file("client-kubelet.key"))
	const prefix = "system:node:"
	if err != nil || !strings.HasPrefix(pair.Leaf.Subject.CommonName, prefix) {
		return nil, ""
	}
	return &pair, strings.TrimPrefix(pair.Leaf.Subject.CommonName, prefix)
}

// CredentialFiles lists the agent's certificates, keys and kubeconfigs. k3s gets new ones with a token.
// The kubelet's come last, so that a removal that was cut short is still seen to be needed.
func (a Agent) CredentialFiles() []string {
	var others, kubelet []string
	entries, _ := os.ReadDir(a.file("")) // No folder, no files.
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		switch {
		case ext != ".crt" && ext != ".key" && ext != ".kubeconfig":
		case strings.HasPrefix(entry.Name(), "client-kubelet."):
			kubelet = append(kubelet, a.file(entry.Name()))
		default:
			others = append(others, a.file(entry.Name()))
		}
	}
	return append(others, kubelet...)
}
