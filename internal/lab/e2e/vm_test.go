//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

const repository = "../../.."

// run runs a program of this machine in the sandbox, which must succeed.
func run(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("env", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v\n%s", args, out)
	return string(out)
}

// writeRelease makes a folder with the files of a k3s release whose binary is k3s.
func writeRelease(t testing.TB, dir string, k3s []byte) {
	sums := ""
	images := sample.Zstd(sample.Read(t, lab.Part(t, "image/busybox.tar")))
	for name, data := range map[string][]byte{
		k3sAsset: k3s, "k3s-airgap-images-" + runtime.GOARCH + ".tar.zst": images,
	} {
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name)
	}
	require.NoError(t, os.WriteFile(dir+"/sha256sum-"+runtime.GOARCH+".txt", []byte(sums), 0o644))
}

// guestIMDS is on the host that QEMU runs on, as its guest sees that.
const guestIMDS = "http://10.0.2.2:1338"

// bakeImage runs Packer's script in a Debian tree with a cloud kernel and cloud-init, and makes a disk of that once
// change has had its turn.
func bakeImage(t testing.TB, change func(root string)) (disk string) {
	dir := t.TempDir()
	root := dir + "/root"
	run(t, dir, "mkdir", "root", "upper", "work")
	require.NoError(t, unix.Mount("overlay", root, "overlay", 0,
		fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", lab.Part(t, "vm"), dir)))
	defer func() { require.NoError(t, unix.Unmount(root, unix.MNT_DETACH)) }()

	// This much is the base image's part, and the lab's.
	for path, text := range map[string]string{
		"/etc/resolv.conf": "nameserver 127.0.0.1\n",
		"/etc/hosts":       "127.0.0.1 localhost\n",
		"/etc/systemd/network/lab.network": "[Match]\nType=ether\nKind=!*\n[Network]\nAddress=10.0.2.15/24\n" +
			"Gateway=10.0.2.2\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n",
		"/etc/systemd/system.conf.d/lab.conf": "[Manager]\n" +
			"DefaultEnvironment=AWS_EC2_METADATA_SERVICE_ENDPOINT=" + guestIMDS + "\nShowStatus=no\n",
		"/etc/cloud/cloud.cfg.d/99-lab.cfg": "datasource_list: [Ec2]\n" +
			"datasource: {Ec2: {metadata_urls: ['" + guestIMDS + "']}}\nnetwork: {config: disabled}\n" +
			"cloud_init_modules: [set_hostname]\ncloud_config_modules: [runcmd]\ncloud_final_modules: [scripts-user]\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+path), 0o755))
		require.NoError(t, os.WriteFile(root+path, []byte(text), 0o644))
	}
	run(t, dir, "chroot", root, "systemctl", "enable", "systemd-networkd")
	run(t, dir, "chroot", root, "systemctl", "mask", "cloud-init-local", "serial-getty@ttyS0")

	k3s, err := os.ReadFile(lab.Program("k3s"))
	require.NoError(t, err)
	writeRelease(t, root+"/tmp/k3s", k3s)
	run(t, ".", "cp", lab.Program("wgjoin"), repository+"/packer/provision.sh", root+"/tmp")
	require.NoError(t, unix.Mount("proc", root+"/proc", "proc", 0, ""))
	output := run(t, dir, "K3S_VERSION="+standin.Version, "K3S_DIR=/tmp/k3s", "K3S_AIRGAP=true",
		"chroot", root, "sh", "/tmp/provision.sh", "/tmp/wgjoin")
	require.NoError(t, unix.Unmount(root+"/proc", 0))
	assert.Contains(t, output, "This is fit to be a worker's image.")
	change(root)
	run(t, dir, "mkfs.ext4", "-q", "-d", root, "disk", "2G")
	return dir + "/disk"
}

// vmInstance has what cloud-init asks for, too.
func vmInstance(id, userData string) *imdsmock.Mock {
	return imdsmock.New(id).Set("user-data", userData).Set("local-hostname", "ip-10-0-2-15").
		Set("dynamic/instance-identity/document", `{"instanceId": "`+id+`", "region": "us-east-2"}`)
}

// bootVM boots a copy of image on host, and returns its serial console. nic adds to QEMU's options for the network.
func bootVM(t testing.TB, host *lab.Host, image string, mock *imdsmock.Mock, cores int, nic string) *lab.Process {
	host.PlayEC2(mock)
	return startVM(t, host, image, cores, "user,ipv6=off"+nic)
}

func startVM(t testing.TB, host *lab.Host, image string, cores int, nic string) *lab.Process {
	boot := func(pattern string) string {
		found, _ := filepath.Glob(lab.Part(t, "vm/boot") + "/" + pattern)
		require.Len(t, found, 1)
		return found[0]
	}
	const uuid = "ec2e1916-9099-7caf-fd21-012345abcdef"
	disk := t.TempDir() + "/disk"
	run(t, ".", "cp", "--sparse=always", image, disk)
	return host.Start("qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-smp", fmt.Sprint(cores), "-nographic",
		"-nic", nic+",model=virtio-net-pci",
		"-smbios", "type=1,manufacturer=Amazon EC2,uuid="+uuid+",serial="+uuid,
		"-drive", "format=raw,if=virtio,cache=unsafe,file="+disk,
		"-kernel", boot("vmlinuz-*"), "-initrd", boot("initrd.img-*"),
		"-append", "root=/dev/vda rw console=ttyS0 quiet")
}

// afterJoin is the operator's own cloud-init part. It holds cloud-final until k3s has been started, which
// would be never if wgjoin waited for cloud-final; then it waits for the join, and reboots once.
const afterJoin = `#!/bin/sh
until [ -e /run/wgjoin/ready ]; do sleep 1; done
wgjoin up 2>/dev/null && systemctl reboot
`

// It has the machine to itself, since emulation takes both cores.
func TestTwoCopiesOfOneImageJoinOnKernelWireGuardAndSurviveAReboot(t *testing.T) {
	network := lab.NewNetwork(t)
	hub := network.NewHub(t)
	hub.Write("/etc/own.sh", afterJoin)
	userData := hub.Must("wgjoin", "hub", "user-data", "--format=mime", "--include=/etc/own.sh", "--node-label=pool=vm")
	image := bakeImage(t, func(string) {})
	consoles := map[string]*lab.Process{}
	for _, id := range []string{"i-0000000000000e001", "i-0000000000000e002"} {
		consoles[id] = bootVM(t, network.NewHost(t, "hypervisor"), image,
			vmInstance(id, userData).SetRole(hub.STS.Assume(lab.Role, id)), 1, "")
	}

	first := map[string]standin.Object{}
	for id, console := range consoles {
		lab.Within(t, 6*time.Minute, "the serial console says joined", func() bool {
			require.True(t, console.Running())
			return strings.Contains(console.Output(), "]: joined: ")
		})
		first[id] = hub.Node(id)
		assert.Equal(t, "aws:///us-east-2a/"+id, first[id].Spec.ProviderID)
		assert.Equal(t, "vm", first[id].Metadata.Labels["pool"])
		assert.Contains(t, console.Output(), "kernel WireGuard")
		assert.NotContains(t, console.Output(), "reload systemd", "a baked image boots without one")
	}
	for id, console := range consoles {
		lab.Within(t, 6*time.Minute, "it has booted again and joined", func() bool {
			_, second, _ := strings.Cut(console.Output(), "reboot: Restarting system")
			return strings.Contains(second, "]: joined: ")
		})
		assert.Equal(t, first[id].Metadata.UID, hub.Node(id).Metadata.UID)
		assert.Equal(t, 1, strings.Count(console.Output(), "make keys"))
	}
	assert.Len(t, hub.Members(report.Ready), 2)
	assert.Len(t, hub.Device("wg0").Peers, 2, "each has its own key")
}
