package standin

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

const containerdSocket = "/run/k3s/containerd/containerd.sock"

// The pause image has k3s's name for it. This containerd runs inside a container: it has no cgroups to hand out,
// and may use neither AppArmor nor the kernel's keyring.
const containerdConfig = `version = 2
root = "%[1]s/containerd"
state = "/run/k3s/containerd"
[grpc]
address = "` + containerdSocket + `"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/rancher/mirrored-pause:3.6"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "%[1]s/bin/runc", NoNewKeyring = true}
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "%[1]s/bin"
conf_dir = "%[1]s/etc/cni/net.d"
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "%[1]s/etc/containerd/certs.d"
`

// rootlessRunc goes on where it cannot make a cgroup.
const rootlessRunc = "#!/bin/sh\nexec runc --rootless=true \"$@\"\n"

func writeProgram(path, script string) { check(os.Chmod(writeFile(path, []byte(script)), 0o700)) }

func (a *agent) startContainerd() error {
	if runsPods() {
		writeProgram(a.dir+"/bin/runc", rootlessRunc)
		a.writeCNI()
	} else { // A Node is Ready only with some network.
		writeFile(a.dir+"/etc/cni/net.d/10-standin.conflist",
			[]byte(`{"cniVersion":"1.0.0","name":"standin","plugins":[{"type":"bridge"}]}`))
	}
	config := writeFile(a.dir+"/etc/containerd.toml", fmt.Appendf(nil, containerdConfig, a.dir))
	spawn("/var/log/containerd.log", "/usr/bin/containerd", "--config", config)
	until(func() bool { // The socket's file may be that of an earlier start.
		conn, err := net.Dial("unix", containerdSocket)
		return err == nil && conn.Close() == nil
	})
	return a.importImages()
}

// importImages loads the archives in the images folder. As with k3s, the kubelet waits for that at each start.
func (a *agent) importImages() error {
	for _, archive := range must(filepath.Glob(a.dir + "/images/*.tar")) {
		load := exec.Command("/usr/bin/ctr", "--address", containerdSocket, "--namespace", "k8s.io",
			"images", "import", "--snapshotter", "native", archive)
		if out, err := load.CombinedOutput(); err != nil {
			return fmt.Errorf("import %s: %w\n%s", archive, err, out)
		}
		log.Printf("Imported images from %s", archive)
	}
	return nil
}
