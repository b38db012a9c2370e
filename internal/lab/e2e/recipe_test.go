//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// recipeServer boots a VPS as the shell recipe leaves it: wg-quick with one peer, and the installer's unit.
func recipeServer(t *testing.T, extra ...string) (*lab.Network, *machine) {
	t.Parallel()
	network := lab.NewNetwork(t)
	vps := newMachine(t, network, "vps", true)
	const conf = "[Interface]\nPrivateKey = %s\nAddress = 10.9.0.1/24\nListenPort = 51999\n" +
		"[Peer]\nPublicKey = %s\nAllowedIPs = 10.9.0.2/31\n"
	vps.Bake("/etc/wireguard/wg0.conf", fmt.Sprintf(conf, lab.NewKey(t), lab.NewKey(t).PublicKey()), 0o600)
	flags := []string{
		"--tls-san", lab.ServerAddress, "--tls-san=10.9.0.1", "--advertise-address=10.9.0.1", "--node-ip", "10.9.0.1",
		"--disable=traefik",
	}
	vps.Bake("/etc/systemd/system/k3s.service", installerUnit("server", append(flags, extra...)...), 0o644)
	vps.Boot()
	vps.Must("systemctl", "enable", "--now", "wg-quick@wg0")
	vps.Must("systemctl", "enable", "--now", "k3s")
	return network, vps
}

// installerUnit has the shape of the unit that the official installer writes.
func installerUnit(command string, args ...string) string {
	return `[Unit]
Description=Lightweight Kubernetes
Wants=network-online.target
After=network-online.target

[Install]
WantedBy=multi-user.target

[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/systemd/system/%N.service.env
KillMode=process
Delegate=yes
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStart=/usr/local/bin/k3s \
    ` + command + " \\\n\t'" + strings.Join(args, "' \\\n\t'") + "' \\\n\n"
}

// followRecipe joins as the shell recipe does: wg-quick, and the installer's unit.
func (w *worker) followRecipe(args ...string) {
	w.Bake("/etc/wireguard/wg0.conf", w.peer.File, 0o600)
	w.Bake("/etc/systemd/system/k3s-agent.service", installerUnit("agent", args...), 0o644)
	w.Bake("/etc/systemd/system/k3s-agent.service.env",
		fmt.Sprintf("K3S_TOKEN='%s'\nK3S_URL='%s'\n", w.token, lab.ServerURL), 0o600)
	w.Boot()
	w.Must("systemctl", "enable", "--now", "wg-quick@wg0")
	w.Must("systemctl", "enable", "--now", "k3s-agent")
	lab.Eventually(w.t, "the recipe's Node is Ready", func() bool {
		node := w.cluster.Node(w.Name)
		return node.Ready() && node.Metadata.Labels["beta.kubernetes.io/instance-type"] != ""
	})
}
