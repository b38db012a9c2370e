package image

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

type checker struct {
	root     host.Root
	problems []*fault.Error
}

func (c *checker) read(path string) string {
	data, _ := os.ReadFile(c.root.At(path)) // Most of these files should not exist.
	return string(data)
}

func (c *checker) fail(code fault.Code, what, fix string) {
	c.problems = append(c.problems, &fault.Error{Code: code, What: what, Fix: fix})
}

func (c *checker) list(dir string) (names []string) {
	entries, _ := os.ReadDir(c.root.At(dir))
	for _, entry := range entries {
		names = append(names, filepath.Join(dir, entry.Name()))
	}
	return names
}

// Check lists what every copy of this disk would share and must not, and what a worker needs and it lacks.
func Check(root host.Root) report.ImageCheck {
	c := &checker{root: root, problems: []*fault.Error{}}
	command, err := systemd.K3sAgent.Command(string(root))
	if err != nil {
		c.fail("unreadable", err.Error(), "mend or remove that file")
	}
	flags, unreadable := k3sFlags(root, command)
	c.problems = append(c.problems, unreadable...)
	dir := dataDir(command, flags)
	c.checkIdentity(k3s.Agent{Root: string(root), DataDir: dir})
	c.checkSecrets(command, flags)
	c.checkUnits(command)
	c.checkModules()
	c.checkRanges(flags)
	warnings := append([]string{}, slices.Concat(host.Warnings(root), preload{root, dir}.warnings())...)
	return report.ImageCheck{Fit: len(c.problems) == 0, Problems: c.problems, Warnings: warnings}
}

// k3sFlags returns those of the agent's unit and config files, as far as they can be read.
func k3sFlags(root host.Root, command systemd.Command) (_ []k3s.Flag, unreadable []*fault.Error) {
	fail := func(what, fix string) {
		unreadable = append(unreadable, &fault.Error{Code: "unreadable", What: what, Fix: fix})
	}
	config, err := k3s.ReadConfig(root.At(k3s.DefaultConfig))
	if err != nil {
		fail(err.Error(), "mend or remove that file")
	}
	flags, err := k3s.ParseCommand(command.Words, k3s.RoleAgent)
	if err != nil {
		fail("ExecStart of k3s-agent.service: "+err.Error(), "a join would refuse it")
	}
	return append(k3s.FlagsOf(config), flags...), unreadable
}

func dataDir(command systemd.Command, flags []k3s.Flag) string {
	return cmp.Or(k3s.LastFlag(flags, k3s.FlagDataDir), command.Env["K3S_DATA_DIR"], k3s.DefaultDataDir)
}

// checkRanges takes this machine's networks for those that the image's copies will be in.
func (c *checker) checkRanges(flags []k3s.Flag) {
	if err := k3s.CheckRanges(k3s.NetworkOf(flags), "", false); fault.Has(err, fault.Overlap) {
		c.fail(fault.Overlap, fault.From(err).What, "a worker in this network would be refused; build in another, "+
			"or if the cluster has other ranges, give those as cluster-cidr and service-cidr in "+k3s.DefaultConfig)
	}
}

func (c *checker) checkIdentity(agent k3s.Agent) {
	for _, path := range c.list(filepath.Dir(host.NodeState)) {
		fix := "run: wgjoin down, and then wgjoin install again"
		if path == host.HubState {
			fix = "build the image on a machine that is not the hub"
		}
		c.fail("node-state", path+" holds one machine's keys, lease or state", fix)
	}
	if disk.Exists(agent.PasswordFile()) {
		c.fail("node-password", "k3s's node password is here, with which every copy could take every other's name",
			"run: rm -r /etc/rancher/node")
	}
	if len(agent.CredentialFiles()) > 0 {
		c.fail("agent-certificate", "k3s's agent certificates are here",
			fmt.Sprintf("run: cd %s/agent && rm -f *.crt *.key *.kubeconfig", agent.DataDir))
	}
	for _, path := range []string{"/etc/machine-id", "/var/lib/dbus/machine-id"} {
		info, err := os.Lstat(c.root.At(path))
		id := strings.TrimSpace(c.read(path))
		if err == nil && info.Mode().IsRegular() && id != "" && id != "uninitialized" {
			c.fail("machine-id", path+" is set, so every copy would have the same",
				"as the last step, run: truncate -s 0 "+path)
		}
	}
}

var privateKeyLine = regexp.MustCompile(`(?im)^\s*PrivateKey\s*=`)

func (c *checker) checkSecrets(command systemd.Command, flags []k3s.Flag) {
	config := settings.OfWorker().ParseFile([]byte(c.read(host.WorkerConfig)), host.WorkerConfig, "")
	for _, problem := range config.Problems {
		c.fail("unreadable", problem.String(), "see: wgjoin validate")
	}
	for _, name := range []settings.Name{settings.Token, settings.Invite, settings.WGConfig} {
		if config.Layer.Has(name) && (name != settings.WGConfig || config.Layer[name].Content) {
			c.fail("secret", fmt.Sprintf("%s holds a %s", host.WorkerConfig, name),
				"remove it there, and join through a hub")
		}
	}
	for _, path := range c.list("/etc/wireguard") {
		if privateKeyLine.MatchString(c.read(path)) {
			c.fail("secret", path+" holds a WireGuard key, and machines that share one take the tunnel from each other",
				"remove that file")
		}
	}
	if c.root.Has(host.EnvFile) {
		c.fail("secret", host.EnvFile+" holds a token", "remove that file")
	}
	if command.Env["K3S_TOKEN"] != "" || k3s.LastFlag(flags, k3s.FlagToken) != "" {
		c.fail("secret", "k3s's unit, its env file or "+k3s.DefaultConfig+" holds a token", "remove it there")
	}
}

func (c *checker) checkUnits(command systemd.Command) {
	const fix = "run: wgjoin install --k3s-version VERSION"
	for _, other := range host.K3sUnits(c.root) {
		if other.Unit != systemd.K3sAgent {
			c.fail("k3s-starts", fmt.Sprintf("%s would start a k3s %s on every copy", other.Unit, other.Role),
				host.HowToUninstall(c.root, other.Unit))
		}
	}
	if systemd.K3sAgent.Installed(string(c.root)) && !systemd.K3sDropIn("").Ours(string(c.root)) {
		c.fail("k3s-starts", "k3s-agent.service could start without wgjoin, and register with no provider ID", fix)
	}
	if !systemd.Service.Installed(string(c.root)) || !systemd.Service.Enabled(string(c.root)) {
		c.fail("not-installed", "wgjoin.service is not enabled", fix)
	}
	if !slices.ContainsFunc(host.SearchPath(), func(dir string) bool { return c.root.Has(dir + "/wgjoin") }) {
		c.fail("not-installed", "wgjoin is not where systemd looks for it", fix)
	}
	if _, found := host.FindK3s(c.root, command); !found {
		c.fail("not-installed", "k3s is missing, so every boot would download it", fix)
	}
}

func neededModules() []string {
	return []string{
		// The tunnel and its firewall, flannel, containerd, and the CNI's bridge.
		"wireguard", "nf_tables", "vxlan", "overlay", "bridge", "br_netfilter", "veth",
		// iptables as kube-proxy, flannel and the CNI's portmap use it.
		"nf_conntrack", "nf_nat", "nft_compat", "nft_chain_nat", "ipt_REJECT", "xt_MASQUERADE", "xt_addrtype",
		"xt_comment", "xt_conntrack", "xt_mark", "xt_multiport", "xt_nat", "xt_recent", "xt_statistic", "xt_tcpudp",
	}
}

// checkModules looks at every kernel in the image, since the one that boots need not be the one that runs.
func (c *checker) checkModules() {
	const fix = "install that kernel's extra modules " +
		"(linux-modules-extra-* on Ubuntu, kernel-modules-extra on Amazon Linux), or remove the kernel"
	kernels := 0
	for _, dir := range c.list("/lib/modules") {
		index := c.read(dir+"/modules.dep") + c.read(dir+"/modules.builtin")
		if !strings.Contains(index, ".ko") {
			continue // What a removed kernel leaves behind.
		}
		kernels++
		for _, module := range neededModules() {
			if !strings.Contains(index, "/"+module+".ko") {
				what := fmt.Sprintf("the kernel %s lacks the module %s", filepath.Base(dir), module)
				c.fail("kernel-module", what, fix)
			}
		}
	}
	if kernels == 0 {
		c.fail("kernel-module", "no kernel has its modules in /lib/modules", "install the distribution's kernel")
	}
}
