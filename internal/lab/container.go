package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Part returns a path under the folder of real parts, which parts.sh fills.
func Part(t T, path string) string {
	full := filepath.Join(os.Getenv("LAB_PARTS"), path)
	_, err := os.Stat(full)
	require.NoError(t, err, "run this suite with: make e2e")
	return full
}

// KernelUnit gives the kubelet plain files in place of the kernel-wide settings that it writes.
const KernelUnit = `[Unit]
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
ExecStart=sh -ec 'for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops; do \
	copy=$$(mktemp -p /run); echo 0 >$$copy; mount --bind $$copy /proc/sys/$$key; done'
`

// Container is a Debian host with real systemd, D-Bus and journal, and Kubernetes' own binaries.
type Container struct {
	Host
	// BeforeBoot, if set, is called at each boot once the network is there, and may use only that.
	BeforeBoot func()
	// InMemory leaves Kubernetes' binaries out, so that k3s starts in no time.
	InMemory bool

	pods   bool
	root   string
	nspawn *Process
}

// NewContainer makes the disk of a machine behind the NAT, or at ServerAddress if public. Call Boot next.
func (n *Network) NewContainer(t T, name string, public bool) *Container {
	c := n.NewContainerOf(t, "rootfs", name, public)
	for _, program := range []string{"wgjoin", "k3s"} {
		data, err := os.ReadFile(Program(program))
		require.NoError(t, err)
		c.Bake("/usr/local/bin/"+program, string(data), 0o755)
	}
	return c
}

// NewContainerOf starts from another of the parts' Debian trees, and leaves wgjoin and k3s out.
func (n *Network) NewContainerOf(t T, tree, name string, public bool) *Container {
	dir := tempDir(t)
	c := &Container{Host: newHost(t, name, n.newPort(public)), root: dir + "/root"}
	for _, sub := range []string{"root", "upper", "work"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, sub), 0o755))
	}
	require.NoError(t, unix.Mount("overlay", c.root, "overlay", 0,
		fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", Part(t, tree), dir)))
	t.Cleanup(func() { _, _ = unix.Unmount(c.root, unix.MNT_DETACH), os.RemoveAll(dir) })

	c.Bake("/etc/hostname", name+"\n", 0o644)
	c.Bake("/etc/resolv.conf", "nameserver 127.0.0.1\n", 0o644)
	c.Bake("/etc/machine-id", "", 0o644)
	c.Bake("/etc/hosts", "127.0.0.1 localhost\n", 0o644)
	c.Bake("/etc/systemd/system/lab-kernel.service", KernelUnit, 0o644)
	c.Enable("lab-kernel.service")
	for _, unit := range []string{
		"containerd.service", "console-getty.service", "apt-daily.timer", "apt-daily-upgrade.timer",
	} {
		require.NoError(t, os.Symlink("/dev/null", c.Disk("/etc/systemd/system/"+unit)))
	}
	return c
}

// Disk returns where a file of the container is on this machine, whether or not it runs.
func (c *Container) Disk(path string) string { return filepath.Join(c.root, path) }

// Bake writes a file to the container's disk, as the builder of an image would.
func (c *Container) Bake(path, content string, mode fs.FileMode) {
	require.NoError(c.t, write(c.Disk(path), content, mode))
}

// Enable makes a unit in /etc/systemd/system start at the next boot.
func (c *Container) Enable(unit string) {
	link := c.Disk("/etc/systemd/system/multi-user.target.wants/" + unit)
	require.NoError(c.t, os.Symlink("/etc/systemd/system/"+unit, link))
}

// PointAtIMDS gives every service and command of the container the mock's address.
func (c *Container) PointAtIMDS() {
	variable := "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + IMDSEndpoint
	c.Bake("/etc/systemd/system.conf.d/lab.conf", "[Manager]\nDefaultEnvironment="+variable+"\n", 0o644)
	c.Env = append(c.Env, variable)
}

// Boot starts the container with a new network stack, and returns once multi-user.target is reached.
func (c *Container) Boot() {
	c.t.Helper()
	c.PowerOn()
	c.AwaitBoot()
}

// PowerOn is Boot without the wait, for machines whose boots wait for each other.
func (c *Container) PowerOn() {
	t := c.t
	t.Helper()
	network, err := newNamespaces(unix.CLONE_NEWNET, func() error { return nil }, "net")
	require.NoError(t, err)
	defer network.close()
	require.NoError(t, c.port.plug(network, "eth0"))
	c.ns = network
	if c.BeforeBoot != nil {
		c.BeforeBoot()
	}

	// Each container needs a cgroup of its own, or their systemds would take each other's services for theirs.
	machine := filepath.Base(tempDir(t))
	script := ""
	for _, parent := range cgroupParents() {
		script += fmt.Sprintf("mkdir -p %s && echo $$ >%[1]s/cgroup.procs && ", filepath.Join(parent, machine))
	}
	cmd := exec.Command("sh", "-c", script+`exec systemd-nspawn "$@"`, "sh",
		"--boot", "--quiet", "--register=no", "--keep-unit", "--console=read-only", "--machine="+machine,
		"--directory="+c.root, "--network-namespace-path=/proc/self/fd/3", "--capability=CAP_NET_ADMIN",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no", "--bind=/dev/null:/dev/kmsg")
	if !c.InMemory {
		cmd.Args = append(cmd.Args, "--bind-ro="+Part(t, "kube/bin")+":/opt/kube/bin",
			"--bind-ro="+Part(t, "etcd/usr/bin/etcd")+":/opt/kube/bin/etcd")
	}
	if c.pods {
		cmd.Args = append(cmd.Args, podMounts(t)...)
	}
	cmd.Args = append(cmd.Args, "systemd.show_status=false")
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network"), network
	c.nspawn = start(t, func(work func() error) error { return work() }, c.Name+"'s console", cmd)
	nspawn := c.nspawn

	Eventually(t, c.Name+" has an init", func() bool {
		require.True(t, nspawn.Running(), "%s", nspawn.Output())
		return c.initProcess() != ""
	})
	c.ns, err = openNamespaces(c.initProcess(), "net", "uts", "ipc", "pid", "cgroup", "mnt")
	require.NoError(t, err)
	t.Cleanup(func() {
		if c.nspawn == nspawn && nspawn.Running() {
			if t.Failed() {
				const logs = "cd /var/log; tail -n 15 kube*.log etcd.log containerd.log flannel.log 2>/dev/null; true"
				shown := c.Run("sh", "-c", "journalctl -n 120 -u 'wg*' -u 'k3s*'; "+logs)
				t.Logf("%s's journal:\n%s", c.Name, shown.Output())
			}
			c.PowerOff()
		}
	})
}

// AwaitBoot waits until multi-user.target is reached.
func (c *Container) AwaitBoot() {
	c.t.Helper()
	Eventually(c.t, c.Name+" has booted", func() bool {
		state := c.Run("sh", "-c", "systemctl is-active multi-user.target 2>&1; true").Stdout()
		return strings.TrimSpace(state) == "active"
	})
}

func (c *Container) initProcess() string {
	pid := c.nspawn.cmd.Process.Pid
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "systemd\n" {
			return child
		}
	}
	return ""
}

// Shutdown stops the container in good order.
func (c *Container) Shutdown() {
	c.nspawn.Stop(syscall.SIGTERM)
	c.ns.close()
	c.ns = nil
}

// PowerOff ends every process of the container at once.
func (c *Container) PowerOff() {
	var pid int
	if _, err := fmt.Sscan(c.initProcess(), &pid); err == nil {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	c.Shutdown()
}

// Console returns what the serial console has shown since the last boot.
func (c *Container) Console() string { return c.nspawn.Output() }

// Property returns a property of a unit, as `systemctl show` prints it.
func (c *Container) Property(unit, name string) string {
	c.t.Helper()
	return c.Must("systemctl", "show", "--value", "-p", name, unit)
}

// cgroupParents returns this lab's folder in each hierarchy that systemd tracks processes in.
func cgroupParents() []string {
	name := filepath.Base(os.Getenv(dirVariable))
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.procs"); err == nil {
		return []string{"/sys/fs/cgroup/" + name}
	}
	dirs := []string{"/sys/fs/cgroup/systemd/" + name, "/sys/fs/cgroup/unified/" + name}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		_, err := os.Stat(filepath.Dir(dir))
		return errors.Is(err, fs.ErrNotExist)
	})
}

func removeCgroups() {
	var dirs []string
	for _, parent := range cgroupParents() {
		_ = filepath.WalkDir(parent, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	for _, dir := range slices.Backward(dirs) {
		_ = unix.Rmdir(dir)
	}
}
