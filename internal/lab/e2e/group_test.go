//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestPackerAcceptsTheTemplateForEverySystemAndArchitecture(t *testing.T) {
	t.Parallel()
	packer := []string{
		"CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true", "HOME=" + t.TempDir(),
		lab.Part(t, "infra/bin/packer"),
	}
	run(t, repository, append(packer, "fmt", "-check", "-diff", "packer")...)
	for _, system := range []string{"ubuntu-24.04", "debian-12", "al2023"} {
		for _, arch := range []string{"amd64", "arm64"} {
			output := run(t, repository, append(packer, "validate", "-var", "region=us-east-2",
				"-var", "k3s_version="+standin.Version, "-var", "os="+system, "-var", "arch="+arch,
				"-var", "binary=bin/wgjoin-"+arch, "-var", "wgjoin_version=1", "packer/worker.pkr.hcl")...)
			assert.Contains(t, output, "is valid")
		}
	}
	assert.Contains(t, run(t, repository, append(packer, "validate", "-var", "region=us-east-2",
		"-var", "k3s_version="+standin.Version, "-var", "binary=bin/wgjoin-amd64", "-var", "wgjoin_version=1",
		"-var", "source_ami=ami-0123456789abcdef0", "-var", "script=packer/provision.sh",
		"-var", `ssh_cidrs=["198.51.100.7/32"]`, "packer/worker.pkr.hcl")...), "is valid")
}

func TestTheAPIServerAcceptsTheAutoscalerAndLetsItDoItsJobOnly(t *testing.T) {
	t.Parallel()
	_, cluster := staticCluster(t)
	const kubectl = "/opt/kube/bin/kubectl --kubeconfig /etc/rancher/k3s/k3s.yaml "
	cluster.Write("/root/key.csv",
		"\ufeffAccess key ID,Secret access key\r\nAKIAEXAMPLEEXAMPLE00,examplesecret/examplesecret+example\r\n")
	cluster.Must("sh", "-c", "wgjoin hub autoscaler --region us-east-2 --cluster-name k3s "+
		"--credentials-file /root/key.csv >/root/ca.yaml && "+
		kubectl+"apply --validate=strict --warnings-as-errors -f /root/ca.yaml")
	secret := cluster.Expect(http.StatusOK, http.MethodGet,
		"/api/v1/namespaces/kube-system/secrets/cluster-autoscaler-aws", nil)
	assert.Equal(t, "examplesecret/examplesecret+example", string(secret.Data["AWS_SECRET_ACCESS_KEY"]))
	assert.Equal(t, "true vps", cluster.Must("sh", "-c", kubectl+"-n kube-system get deployment cluster-autoscaler "+
		"-o jsonpath='{..hostNetwork} {..matchFields[0].values[0]}'"))

	for action, want := range map[string]string{
		"watch nodes -A": "yes", "update nodes -A": "yes", "list pods -A": "yes",
		"create pods --subresource=eviction -A": "yes", "create events -A": "yes",
		"list poddisruptionbudgets.policy -A": "yes", "list daemonsets.apps -A": "yes",
		"list volumeattachments.storage.k8s.io -A":             "yes",
		"list resourceslices.resource.k8s.io -A":               "yes",
		"update leases.coordination.k8s.io/cluster-autoscaler": "yes",
		"create configmaps":                                    "yes",
		"update configmaps/cluster-autoscaler-status":          "yes",
		"get secrets": "no", "delete nodes -A": "no", "create pods": "no", "update configmaps/coredns": "no",
	} {
		answer := cluster.Run("sh", "-c",
			kubectl+"-n kube-system --as system:serviceaccount:kube-system:cluster-autoscaler auth can-i "+action)
		assert.Equal(t, want, strings.TrimSpace(answer.Stdout()), action)
	}
	t.Run("with several hubs", func(t *testing.T) { shareTheAutoscaler(t, cluster.For(t), kubectl) })
}

// shareTheAutoscaler plays two hubs on the one server, each in a root of its own and with a mock of its service.
func shareTheAutoscaler(t *testing.T, cluster *lab.Cluster, kubectl string) {
	const server, role = "/var/lib/rancher/k3s/server", "arn:aws:iam::123456789012:role/ca"
	first, second := "/root/first", "/root/second"
	for _, root := range []string{first, second} {
		cluster.Must("sh", "-c", `mkdir -p $0$1 $0/run/wgjoin-hub && ln -s $1/tls $0$1/tls`, root, server)
	}
	autoscaler := func(root string, flags ...string) []string {
		return append([]string{"wgjoin", "hub", "autoscaler", "--root", root}, flags...)
	}
	get := func(what, path string) string {
		return cluster.Must("sh", "-c", kubectl+"-n kube-system get --ignore-not-found "+what+" -o jsonpath='"+path+"'")
	}
	cluster.Must(autoscaler(first, "--apply", "--region=eu-west-1", "--cluster-name=k3s",
		"--credentials-file=/root/key.csv")...)
	require.Len(t, cluster.Files(first+server+"/manifests"), 2)

	// The second is what a restore leaves: a single hub, whose cluster once had several.
	for root, hubs := range map[string]string{first: `{"hubs": [{"name": "a"}, {"name": "b"}]}`, second: "{}"} {
		roster := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, hubs) })
		cluster.Write(root+server+"/db/etcd/member/wal", "")
		cluster.Do(func() error {
			listener, err := net.Listen("unix", root+"/run/wgjoin-hub/admin.sock")
			if err == nil {
				listener.(*net.UnixListener).SetUnlinkOnClose(false)
				service := &httptest.Server{Listener: listener, Config: &http.Server{Handler: roster}}
				service.Start()
				t.Cleanup(service.Close)
			}
			return err
		})
	}
	cluster.Must("sh", "-c", kubectl+"-n kube-system delete secret cluster-autoscaler-aws")
	cluster.Must(autoscaler(first, "--apply")...)
	assert.Empty(t, cluster.Files(first+server+"/manifests"), "nothing is left for k3s's next start")
	assert.NotEmpty(t, get("secret cluster-autoscaler-aws", "{.data.AWS_SECRET_ACCESS_KEY}"))
	assert.Equal(t, "RollingUpdate node-role.kubernetes.io/control-plane",
		get("deployment cluster-autoscaler", "{..strategy.type} {..matchExpressions[0].key}{..matchFields}"))

	// The other has no file, and knows all that the first was given.
	assert.Contains(t, cluster.Run(autoscaler(second, "--apply", "--autoscaler-arg=leader-elect=false")...).Output(),
		"leader-elect must stay on")
	cluster.Expect(http.StatusCreated, http.MethodPost, "/api/v1/nodes", standin.Patch{
		"metadata": standin.Patch{"name": "second", "labels": standin.Patch{kube.ServerRole: "true"}},
		"spec":     standin.Patch{"taints": []standin.Taint{{Key: "dedicated", Effect: "NoSchedule"}}},
	})
	defer cluster.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/second", nil)
	cluster.Must(autoscaler(second, "--apply", "--role-arn", role)...)
	assert.Contains(t, get("deployment cluster-autoscaler", "{..tolerations[*].key}"), "dedicated")
	env := strings.Fields(get("deployment cluster-autoscaler", "{..env[*].value}"))
	assert.Subset(t, env, []string{"eu-west-1", role})
	assert.Empty(t, get("deployment cluster-autoscaler", "{..envFrom}")+get("secret cluster-autoscaler-aws", "{.kind}"))
	assert.Empty(t, cluster.Files(second+server+"/manifests"))
	cluster.Write("/root/shared.yaml", cluster.Must(autoscaler(first)...))
	assert.Contains(t, cluster.Read("/root/shared.yaml"), role)
	cluster.Must("sh", "-c", kubectl+"replace --validate=strict --warnings-as-errors -f /root/shared.yaml")
}

func TestUserDataJoinsOnceWithOrWithoutABakedImage(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	vps := newMachine(t, network, "vps", true)
	vps.Bake("/etc/rancher/k3s/config.yaml", "disable-agent: true\n", 0o600)
	vps.Boot()
	hub, _ := vps.initHub()
	hub.Write("/root/invite", hub.Must("wgjoin", "hub", "invite", "--uses=0", "--ttl=0"))
	userData := func(flags ...string) string {
		return hub.Must(append([]string{
			"wgjoin", "hub", "user-data", "--invite-file=/root/invite", "--node-taint=a=b:NoSchedule",
		}, flags...)...)
	}

	// The builder is an instance too, and even has user data with which it could join.
	const bakedID, plainID = "i-0000000000000f002", "i-0000000000000f003"
	baked := newMachine(t, network, "baked", false)
	baked.playEC2(instance{id: bakedID, publicIP: "198.51.100.2", userData: userData()})
	writeRelease(t, baked.Disk("/root/k3s"), []byte(spyingK3s))
	baked.Boot()
	assert.Contains(t, baked.Run("wgjoin", "install", "--k3s-version=v1.30.0+k3s1", "--k3s-dir=/root/k3s").Output(),
		"holds k3s "+standin.Version)
	baked.Must("wgjoin", "install", "--k3s-version", standin.Version, "--k3s-dir", "/root/k3s")
	assert.Empty(t, baked.Files("/var/lib/wgjoin"))
	assert.Nil(t, baked.Link("wg0"))
	assert.Empty(t, hub.Leases())
	baked.Write("/etc/systemd/system/user-data.service",
		"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=wgjoin up --timeout 80s\n")
	baked.Enable("user-data.service")
	baked.Shutdown()
	baked.Boot() // It waits for that `up`, which starts at the same time as the baked unit.
	assert.Equal(t, "active", baked.Property("user-data", "ActiveState"), baked.Must("journalctl", "-u", "user-data"))
	assert.Len(t, baked.starts(), 1)
	assert.Len(t, hub.Members(report.Ready), 1)

	binary, err := os.ReadFile(lab.Program("wgjoin"))
	require.NoError(t, err)
	script := func(sum [32]byte) string {
		return userData("--format=script", "--binary-url=http://127.0.0.1:8081/it's/{arch}?a=$b&c",
			fmt.Sprintf("--binary-sha256=%064d,%x", 0, sum))
	}
	plain := newMachine(t, network, "plain", false)
	require.NoError(t, os.Remove(plain.Disk("/usr/local/bin/wgjoin")))
	plain.playEC2(instance{id: plainID, publicIP: "198.51.100.3", userData: script(sha256.Sum256(binary))})
	plain.Boot()
	plain.Serve("127.0.0.1:8081", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/it's/"+runtime.GOARCH+"?a=$b&c", r.RequestURI)
		_, _ = w.Write(binary)
	}))
	plain.Write("/root/wrong", script(sha256.Sum256(nil)))
	assert.Contains(t, plain.Run("sh", "/root/wrong").Output(), "does not have the SHA-256")
	assert.Len(t, plain.Files("/usr/local/bin"), 1, "only k3s is there")
	plain.Write("/root/right", plain.ec2.userData)
	run(t, ".", "shellcheck", plain.Disk("/root/right"))
	plain.Must("sh", "/root/right")
	assert.Contains(t, hub.Node(plainID).Spec.Taints, standin.Taint{Key: "a", Value: "b", Effect: "NoSchedule"})
	assert.Len(t, hub.Members(report.Ready), 2)
}
