package standin

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

func (a *agent) startKubelet() error {
	if !kernelSettingsAreCovered() {
		return errors.New("the kubelet would change kernel-wide settings; bind plain files over them first")
	}
	if err := startContainerd(a.dir); err != nil {
		return err
	}

	args := []string{
		"--kubeconfig=" + a.dir + "/kubelet.kubeconfig",
		"--container-runtime-endpoint=unix://" + containerdSocket,
		"--hostname-override=" + a.name,
		"--cloud-provider=external",
		"--version=" + version(),
		"--node-labels=" + strings.Join(a.flags["node-label"], ","),
		"--fail-swap-on=false",
		"--resolv-conf=",
		"--cgroups-per-qos=false",
		"--enforce-node-allocatable=",
		"--feature-gates=KubeletInUserNamespace=true",
		"--node-status-update-frequency=1s",
	}
	if a.nodeIP != defaultNodeIP {
		args = append(args, "--node-ip="+a.nodeIP)
	}
	if taints := a.flags["node-taint"]; len(taints) > 0 {
		args = append(args, "--register-with-taints="+strings.Join(taints, ","))
	}
	const providers = "/var/lib/rancher/credentialprovider"
	if exists(providers+"/bin") && exists(providers+"/config.yaml") {
		args = append(args,
			"--image-credential-provider-bin-dir="+providers+"/bin",
			"--image-credential-provider-config="+providers+"/config.yaml")
	}
	spawn(kubeBin+"/kubelet", a.flags.componentArgs("kubelet-arg", args...)...)
	return nil
}

// kernelSettingsAreCovered reports whether a plain file hides a setting that the kubelet writes, so that the kubelet
// leaves the real machine alone.
func kernelSettingsAreCovered() bool {
	var fileSystem unix.Statfs_t
	err := unix.Statfs("/proc/sys/vm/overcommit_memory", &fileSystem)
	return err == nil && fileSystem.Type != unix.PROC_SUPER_MAGIC
}
