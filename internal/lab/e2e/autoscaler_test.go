//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

const (
	adminKubectl  = "/opt/kube/bin/kubectl --kubeconfig /etc/rancher/k3s/k3s.yaml -n kube-system "
	k3sServerDir  = "/var/lib/rancher/k3s/server"
	theAutoscaler = "deployment cluster-autoscaler"
	itsSecret     = "secret cluster-autoscaler-aws"

	autoscalerPath = "/apis/apps/v1/namespaces/kube-system/deployments/cluster-autoscaler"
	accessKeyPath  = "/api/v1/namespaces/kube-system/secrets/cluster-autoscaler-aws"
)

// scaledCluster is one real API server, on which two roots play two servers of a cluster.
type scaledCluster struct {
	*lab.Cluster
	t *testing.T
}

func (c scaledCluster) kubectl(args string) string { return c.Must("sh", "-c", adminKubectl+args) }

// get returns "" for an object or a field that is not there.
func (c scaledCluster) get(object, path string) string {
	return c.kubectl("get --ignore-not-found " + object + " -o jsonpath='" + path + "'")
}

func autoscalerOn(root string, flags ...string) []string {
	return append([]string{"wgjoin", "hub", "autoscaler", "--root", root}, flags...)
}

func TestTheAPIServerAcceptsTheAutoscalerAndLetsItDoItsJobOnly(t *testing.T) {
	t.Parallel()
	_, cluster := staticCluster(t)
	c := scaledCluster{Cluster: cluster, t: t}
	const first, second = "/root/first", "/root/second"
	for _, root := range []string{first, second} {
		c.Must("sh", "-c", `mkdir -p $0$1 && ln -s $1/tls $0$1/tls`, root, k3sServerDir)
	}

	c.applyThePrintedManifest()
	c.checkRights()
	assert.Equal(t, 2, c.Run(autoscalerOn(first, "--remove")...).Wait())
	assert.NotEmpty(t, c.get(theAutoscaler, "{.kind}"), "an autoscaler that the operator has applied stays")

	c.Must(autoscalerOn(first, "--apply", "--region=us-east-2", "--cluster-name=k3s")...)
	c.Must(autoscalerOn(first, "--remove")...)
	assert.Empty(t, c.get(theAutoscaler, "{.kind}"))
	assert.NotEmpty(t, c.get(itsSecret, "{.kind}"), "a Secret that the operator has made stays")
	c.kubectl("delete " + itsSecret)

	c.takeOverAReleasesFiles(first)
	c.changeToARole(second)
	c.Write("/root/again.yaml", c.Must(autoscalerOn(first)...))
	assert.Contains(t, c.Read("/root/again.yaml"), "role/ca", "the first server knows what the second was given")
	c.kubectl("replace --validate=strict --warnings-as-errors -f /root/again.yaml")
}

func (c scaledCluster) applyThePrintedManifest() {
	c.Write("/root/key.csv",
		"\ufeffAccess key ID,Secret access key\r\nAKIAEXAMPLEEXAMPLE00,examplesecret/examplesecret+example\r\n")
	c.Write("/root/ca.yaml",
		c.Must(autoscalerOn("/", "--region=us-east-2", "--cluster-name=k3s", "--credentials-file=/root/key.csv")...))
	c.kubectl("apply --validate=strict --warnings-as-errors -f /root/ca.yaml")
	c.assertHasTheKey()
	assert.Equal(c.t, "true "+kube.ServerRole, c.get(theAutoscaler, "{..hostNetwork} {..matchExpressions[0].key}"))
}

func (c scaledCluster) assertHasTheKey() {
	secret := c.Expect(http.StatusOK, http.MethodGet, accessKeyPath, nil)
	assert.Equal(c.t, "examplesecret/examplesecret+example", string(secret.Data["AWS_SECRET_ACCESS_KEY"]))
}

func (c scaledCluster) checkRights() {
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
		answer := c.Run("sh", "-c",
			adminKubectl+"--as system:serviceaccount:kube-system:cluster-autoscaler auth can-i "+action)
		assert.Equal(c.t, want, strings.TrimSpace(answer.Stdout()), action)
	}
}

// writeReleasedAutoscaler leaves the files of a release that kept the autoscaler in k3s's manifests folder.
func writeReleasedAutoscaler(t *testing.T, h *lab.Host, root string) {
	const release = repository + "/internal/hub/addon/autoscaler/testdata/release/server/"
	for _, name := range []string{
		"manifests/wgjoin-autoscaler.yaml", "manifests/wgjoin-autoscaler-aws.yaml", "wgjoin-autoscaler.json",
	} {
		h.Write(root+k3sServerDir+"/"+name, string(sample.Read(t, release+name)))
	}
}

// takeOverAReleasesFiles plays k3s, which writes the objects of its manifests without server-side apply. An apply
// removes only the fields of its own manager, so the fields that the add-on lacks go only if wgjoin takes them over.
func (c scaledCluster) takeOverAReleasesFiles(root string) {
	t := c.t
	writeReleasedAutoscaler(t, c.Host, root)
	c.kubectl("create --field-manager=deploy@first -f " + root + k3sServerDir + "/manifests")
	c.Must("sh", "-c", adminKubectl+"set env "+theAutoscaler+" LEFT=over --dry-run=client -o yaml | "+
		adminKubectl+"replace --field-manager=k3s -f -")
	c.kubectl("annotate --field-manager=deploy@first " + itsSecret + " objectset.rio.cattle.io/owner-name=wgjoin")
	const stale = `{..matchFields[0].values[0]}{..env[?(@.name=="LEFT")].value}`
	require.Equal(t, "firstover", c.get(theAutoscaler, stale))

	assert.Contains(t, c.Must(autoscalerOn(root, "--apply", "--dry-run")...), "update Deployment")
	require.Len(t, c.Files(root+k3sServerDir+"/manifests"), 2)
	assert.Contains(t, c.Run(autoscalerOn(root, "--apply")...).Output(), "leader-elect must stay on")
	assert.Empty(t, c.Files(root+k3sServerDir+"/manifests"), "nothing is left for k3s's next start")
	assert.Empty(t, c.get(theAutoscaler, stale)+c.get(itsSecret, "{.metadata.annotations}"))
	assert.Equal(t, "RollingUpdate "+kube.ServerRole,
		c.get(theAutoscaler, "{..strategy.type} {..matchExpressions[0].key}"))
	assert.Equal(t, "wgjoin", c.kubectl("get "+itsSecret+" --show-managed-fields -o jsonpath={..manager}"))
	c.assertHasTheKey()
}

// changeToARole works on a server that has no file, and needs all that the other was given.
func (c scaledCluster) changeToARole(root string) {
	t := c.t
	const role = "arn:aws:iam::123456789012:role/ca"
	c.Expect(http.StatusCreated, http.MethodPost, "/api/v1/nodes", standin.Patch{
		"metadata": standin.Patch{"name": "second", "labels": standin.Patch{kube.ServerRole: "true"}},
		"spec":     standin.Patch{"taints": []standin.Taint{{Key: "dedicated", Effect: "NoSchedule"}}},
	})
	defer c.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/second", nil)

	change := c.Run(autoscalerOn(root, "--apply", "--role-arn", role)...)
	require.Zero(t, change.Wait(), change.Output())
	assert.Contains(t, change.Output(), "Now delete it in IAM too")
	assert.Contains(t, c.get(theAutoscaler, "{..tolerations[*].key}"), "dedicated")
	assert.Subset(t, strings.Fields(c.get(theAutoscaler, "{..env[*].value}")), []string{"eu-west-1", role})
	assert.Empty(t, c.get(theAutoscaler, "{..envFrom}")+c.get(itsSecret, "{.kind}"))
	assert.Empty(t, c.Files(root+k3sServerDir+"/manifests"))
}
