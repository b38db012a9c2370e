package standin

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func (a *agent) startKubelet() error {
	var holder unix.Statfs_t
	if unix.Statfs("/proc/sys/vm/overcommit_memory", &holder) != nil || holder.Type == unix.PROC_SUPER_MAGIC {
		return errors.New("the kubelet would change kernel-wide settings; bind plain files over them first")
	}
	if err := a.startContainerd(); err != nil {
		return err
	}
	args := []string{
		"--kubeconfig=" + a.dir + "/kubelet.kubeconfig", "--container-runtime-endpoint=unix://" + containerdSocket,
		"--hostname-override=" + a.name, "--cloud-provider=external", "--version=" + version(),
		"--node-labels=" + strings.Join(a.flags["node-label"], ","),
		"--fail-swap-on=false", "--resolv-conf=", "--cgroups-per-qos=false", "--enforce-node-allocatable=",
		"--feature-gates=KubeletInUserNamespace=true", "--node-status-update-frequency=1s",
	}
	if a.address != "127.0.0.1" {
		args = append(args, "--node-ip="+a.address)
	}
	if taints := a.flags["node-taint"]; len(taints) > 0 {
		args = append(args, "--register-with-taints="+strings.Join(taints, ","))
	}
	const providers = "/var/lib/rancher/credentialprovider"
	_, dirErr := os.Stat(providers + "/bin")
	if _, err := os.Stat(providers + "/config.yaml"); err == nil && dirErr == nil {
		args = append(args, "--image-credential-provider-bin-dir="+providers+"/bin",
			"--image-credential-provider-config="+providers+"/config.yaml")
	}
	spawn("/var/log/kubelet.log", kubeBin+"/kubelet", a.flags.arguments("kubelet-arg", args...)...)
	return nil
}

var (
	reservedLabel = regexp.MustCompile(`^([^/]*\.)?(kubernetes|k8s)\.io/`)
	allowedLabel  = regexp.MustCompile(`^(([^/]*\.)?(node|kubelet)\.kubernetes\.io/|` +
		`(beta\.|topology\.)?kubernetes\.io/(hostname|os|arch|instance-type|zone|region)=)`)
	taintForm = regexp.MustCompile(`^([^=:]+)(?:=([^:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)$`)
)

// register does a kubelet's part where there is none. The provider ID and taints count only if it creates the Node.
func (a *agent) register(api API) error {
	var node Object
	node.Metadata.Name, node.Spec.Taints = a.name, []Taint{{uninitialized, "true", "NoSchedule"}}
	for _, label := range a.flags["node-label"] {
		if !strings.Contains(label, "=") || reservedLabel.MatchString(label) && !allowedLabel.MatchString(label) {
			return fmt.Errorf("failed to validate kubelet flags: label %s", label)
		}
	}
	for _, taint := range a.flags["node-taint"] {
		parts := taintForm.FindStringSubmatch(taint)
		if parts == nil {
			return fmt.Errorf("invalid taint spec: %s", taint)
		}
		node.Spec.Taints = append(node.Spec.Taints, Taint{parts[1], parts[2], parts[3]})
	}
	for _, arg := range a.flags["kubelet-arg"] {
		if id, ok := strings.CutPrefix(strings.TrimPrefix(arg, "--"), "provider-id="); ok {
			node.Spec.ProviderID = id
		}
	}
	until(func() bool {
		_, status := api.Call(http.MethodPost, nodes, node)
		return status == http.StatusCreated || status == http.StatusConflict
	})
	a.heartbeat(api)
	go func() {
		for range time.Tick(time.Second) {
			a.heartbeat(api)
		}
	}()
	return nil
}

// heartbeat reports the Node's status. As with a kubelet, a Node that was deleted is not made again.
func (a *agent) heartbeat(api API) {
	api.Call(http.MethodPatch, nodes+"/"+a.name+"/status", Patch{"status": Patch{
		"conditions": []Condition{{"Ready", "True", time.Now().UTC().Truncate(time.Second)}},
		"nodeInfo": Patch{
			"kubeletVersion": version(),
			"bootID":         strings.TrimSpace(string(must(os.ReadFile("/proc/sys/kernel/random/boot_id")))),
		},
	}})
}
