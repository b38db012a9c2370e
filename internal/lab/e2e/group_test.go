//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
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
}

type ingress struct {
	Protocol string
	From     int `json:"from_port"`
	To       int `json:"to_port"`
	Self     bool
	Ranges   []string `json:"cidr_blocks"`
}

// resource is one of Terraform's, as moto gave it back, in the attributes that the test looks at.
type resource struct {
	Type, Index string
	Values      struct {
		Name, Policy     string
		UserData         string `json:"user_data"`
		Ingress          []ingress
		HeartbeatTimeout int    `json:"heartbeat_timeout"`
		DefaultResult    string `json:"default_result"`
		DesiredCapacity  int    `json:"desired_capacity"`
		MetadataOptions  []struct {
			Tokens string `json:"http_tokens"`
			Hops   int    `json:"http_put_response_hop_limit"`
		} `json:"metadata_options"`
		Tag []struct {
			Key, Value string
			Propagate  bool `json:"propagate_at_launch"`
		}
	}
}

// linkProvider makes mirror a folder from which OpenTofu takes the AWS provider. infra is where it will see that part.
func linkProvider(t *testing.T, mirror, infra string) {
	providers := strings.Fields(run(t, lab.Part(t, "infra"), "find", ".", "-type", "f",
		"-name", "terraform-provider-aws*", "-size", "+10M"))
	require.Len(t, providers, 1)
	dir := filepath.Join(mirror, "registry.opentofu.org/hashicorp/aws",
		regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(providers[0]), "linux_"+runtime.GOARCH)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.Symlink(filepath.Join(infra, providers[0]), dir+"/terraform-provider-aws"))
}

func TestTheExampleMakesGroupsWhoseTagsAreWhatTheirWorkersGet(t *testing.T) {
	t.Parallel()
	network, dir := lab.NewNetwork(t), t.TempDir()
	hub, laptop := network.NewHub(t), network.NewHost(t, "laptop")
	access := lab.Ask[report.HubAccess](hub, "user-data")
	laptop.Env = append(laptop.Env, "HOME="+dir, "AWS_ENDPOINT_URL="+lab.STSEndpoint, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=lab", "AWS_SECRET_ACCESS_KEY=lab",
		"TF_VAR_region=us-east-1", "TF_VAR_hub="+access.Hub, "TF_VAR_hub_fingerprint="+string(access.Fingerprint))
	aws := startMoto(t, laptop)
	images := aws.post("/", "ec2", "123456789012", "Action=DescribeImages&Version=2016-11-15")
	ami := string(regexp.MustCompile(`ami-[0-9a-f]+`).Find(images))
	laptop.Env = append(laptop.Env, "TF_VAR_ami_id="+ami)

	linkProvider(t, dir+"/plugins", lab.Part(t, "infra"))
	run(t, repository, "cp", "-r", "packer/launch-template", dir)
	run(t, dir, lab.Part(t, "infra/bin/tofu"), "fmt", "-check", "-diff", "-recursive", "launch-template")
	tofu := func(args ...string) string {
		command := []string{lab.Part(t, "infra/bin/tofu"), "-chdir=" + dir + "/launch-template/example"}
		return laptop.Must(append(command, args...)...)
	}
	script := strings.NewReplacer(
		"packer/", "", "\ntofu", "\n"+lab.Part(t, "infra/bin/tofu"), "us-east-2", "us-east-1", "ami-...", ami,
		"vps.example.com", access.Hub, "sha256:...", string(access.Fingerprint),
	).Replace(fromManual(t, "docs/aws.md", "cd packer/"))
	laptop.Must("-C", dir, "TF_CLI_ARGS_init=-plugin-dir="+dir+"/plugins", "TF_CLI_ARGS_apply=-auto-approve",
		"sh", "-ec", script)
	const group = "batch-us-east-1b"
	aws.post("/", "autoscaling", "123456789012",
		"Action=SetDesiredCapacity&DesiredCapacity=2&AutoScalingGroupName=k3s-"+group)
	tofu("apply", "-no-color", "-auto-approve")

	var state struct {
		Values struct {
			Root struct {
				Children []struct{ Resources []json.RawMessage } `json:"child_modules"`
			} `json:"root_module"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(tofu("show", "-json")), &state))
	made := map[string]resource{}
	for _, raw := range state.Values.Root.Children[0].Resources {
		var r resource
		_ = json.Unmarshal(raw, &r) // The index of a counted resource is a number.
		made[r.Type+"/"+r.Index] = r
	}
	assert.Equal(t, 2, made["aws_autoscaling_group/"+group].Values.DesiredCapacity,
		"Terraform leaves that to the autoscaler")
	assert.Equal(t, "k3s-general", made["aws_autoscaling_group/general"].Values.Name)
	assert.Equal(t, []ingress{{"udp", settings.DefaultWGPort, settings.DefaultWGPort, true, []string{}}},
		made["aws_security_group/"].Values.Ingress)
	hook, template := made["aws_autoscaling_lifecycle_hook/"+group].Values, made["aws_launch_template/batch"].Values
	assert.Equal(t, "120 CONTINUE [{required 1}]",
		fmt.Sprint(hook.HeartbeatTimeout, " ", hook.DefaultResult, " ", template.MetadataOptions))

	userData, err := base64.StdEncoding.DecodeString(template.UserData)
	require.NoError(t, err)
	laptop.Write("/etc/user-data", string(userData))
	laptop.Must("wgjoin", "validate", "/etc/user-data")
	const id = "i-0000000000000f001"
	for _, output := range []string{"role_arn", "autoscaler_credentials", "autoscaler_flags"} {
		hub.Write("/etc/outputs/"+output, tofu("output", "-raw", output))
	}
	hub.Must("sh", "-ec",
		asRoot+`tofu() { cat /etc/outputs/$3; }; `+fromManual(t, "docs/aws.md", "ssh root@vps.example.com wgjoin"))
	role, worker := hub.Read("/etc/outputs/role_arn"), network.NewHost(t, "ec2")
	worker.PlayEC2(imdsmock.New(id).Set("user-data", string(userData)).SetRole(hub.STS.Assume(role, id)).
		Set("instance-life-cycle", "spot").Set("instance-type", "m5.large").
		Set("placement/region", "us-east-1").Set("placement/availability-zone", "us-east-1b"))
	worker.Start("wgjoin", "run", "--start-k3s=false").Await("ready for k3s")
	worker.StartK3s()
	lab.Eventually(t, "the Node is Ready", func() bool { return worker.Run("wgjoin", "status").Wait() == 0 })

	const prefix = "k8s.io/cluster-autoscaler/"
	node, tags := hub.Node(id), map[string]string{}
	want := map[string]string{
		prefix + "enabled": "true",
		prefix + "k3s":     "owned",
		prefix + "node-template/resources/ephemeral-storage": "20G",
	}
	for key, value := range node.Metadata.Labels {
		want[prefix+"node-template/label/"+key] = value
	}
	for _, taint := range node.Spec.Taints {
		want[prefix+"node-template/taint/"+taint.Key] = taint.Value + ":" + taint.Effect
	}
	// The beta label is k3s's copy of the instance type.
	maps.DeleteFunc(want, func(key, _ string) bool { return strings.Contains(key, "beta.kubernetes.io/") })
	for _, tag := range made["aws_autoscaling_group/"+group].Values.Tag {
		tags[tag.Key] = tag.Value
		assert.False(t, tag.Propagate)
	}
	assert.Equal(t, want, tags)

	manifest := hub.Read("/var/lib/rancher/k3s/server/manifests/wgjoin-autoscaler.yaml")
	assert.Contains(t, manifest, "cluster-autoscaler:v1.34.0")
	assert.Contains(t, manifest, prefix+"enabled,"+prefix+"k3s\n")
	assert.Len(t, hub.Files("/var/lib/rancher/k3s/server/manifests"), 2)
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
