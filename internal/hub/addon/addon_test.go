package addon

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
)

type fakeCluster struct {
	objects    map[string]bool
	configMaps map[string]map[string]string
	err        error
}

func newCluster(present ...string) *fakeCluster {
	c := &fakeCluster{objects: map[string]bool{}, configMaps: map[string]map[string]string{}}
	for _, name := range present {
		c.objects[name] = true
	}
	return c
}

func (c *fakeCluster) Has(_ context.Context, object unstructured.Unstructured) (bool, error) {
	return c.objects[kube.NameOf(object)], c.err
}

func (c *fakeCluster) Apply(_ context.Context, objects ...unstructured.Unstructured) error {
	for _, object := range objects {
		c.objects[kube.NameOf(object)] = true
	}
	return c.err
}

func (c *fakeCluster) Delete(_ context.Context, object unstructured.Unstructured) error {
	delete(c.objects, kube.NameOf(object))
	return c.err
}

func (c *fakeCluster) HubConfigMap(_ context.Context, name string) (map[string]string, error) {
	return c.configMaps[name], c.err
}

func (c *fakeCluster) PutHubConfigMap(_ context.Context, name string, data map[string]string) error {
	c.configMaps[name] = data
	return c.err
}

func (c *fakeCluster) DeleteHubConfigMap(_ context.Context, name string) error {
	delete(c.configMaps, name)
	return c.err
}

const accountManifest = "{kind: ServiceAccount, metadata: {name: dns, namespace: ns}}"

func newAddon(t *testing.T) Addon {
	objects, err := kube.ParseManifest(accountManifest + `
---
{kind: Deployment, metadata: {name: dns, namespace: ns}}
---
{kind: Secret, metadata: {name: old, namespace: ns}}`)
	require.NoError(t, err)
	return Addon{Name: "dns", Objects: objects[:2], Obsolete: objects[2:], Settings: map[string]string{"a": "b"}}
}

// carryOut plans against the cluster as it is, applies the plan, and returns its lines.
func carryOut(t *testing.T, planner func(Cluster, Addon, Status) plan.Plan, c *fakeCluster, a Addon) []string {
	status, err := Report(t.Context(), c, a)
	require.NoError(t, err)
	changes := planner(c, a, status).Changes
	require.NoError(t, plan.Apply(t.Context(), changes, progress.Discard))
	return plan.Lines(changes)
}

func TestAnAddonIsAppliedInOrderAndRemovedInReverse(t *testing.T) {
	c := newCluster("ServiceAccount ns/dns", "Secret ns/old", "Secret ns/operators")
	a := newAddon(t)
	assert.Equal(t, []string{
		"save the settings in ConfigMap wgjoin-system/dns",
		"update ServiceAccount ns/dns",
		"create Deployment ns/dns",
		"delete Secret ns/old",
	}, carryOut(t, PlanApply, c, a))
	assert.Equal(t, a.Settings, c.configMaps["dns"])

	assert.Equal(t, []string{
		"update ServiceAccount ns/dns",
		"update Deployment ns/dns",
		"save the settings in ConfigMap wgjoin-system/dns",
	}, carryOut(t, PlanApply, c, a))

	assert.Equal(t, []string{
		"delete Deployment ns/dns",
		"delete ServiceAccount ns/dns",
		"delete ConfigMap wgjoin-system/dns",
	}, carryOut(t, PlanRemove, c, a))
	assert.Equal(t, []string{"Secret ns/operators"}, slices.Collect(maps.Keys(c.objects)))
	assert.Empty(t, carryOut(t, PlanRemove, c, a))
}

func TestAClusterThatCannotBeReadDoesNotPassForAnEmptyOne(t *testing.T) {
	c := newCluster()
	c.err = errors.New("no quorum")
	_, err := Report(t.Context(), c, newAddon(t))
	require.ErrorIs(t, err, c.err)
}

func TestAMoveOfFilesThatIsCutShortCanBeFinished(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		manifest := filepath.Join(dir, "dns.yaml")
		a := newAddon(t)
		a.Files = Files{Manifests: []string{manifest, dir + "/missing.yaml"}, Others: []string{dir + "/dns.json"}}
		require.NoError(t, disk.Write(manifest, []byte(accountManifest), 0o600))
		require.NoError(t, disk.Write(a.Files.Others[0], nil, 0o600))

		c := newCluster()
		c.err = errors.New("k3s has stopped")
		err := plan.Apply(t.Context(), PlanApply(c, a, Status{}).Changes, progress.Discard)
		require.ErrorIs(t, err, c.err)
		assert.NoFileExists(t, manifest, "k3s would apply it again")
		assert.True(t, a.Files.Exist())
		objects, err := ReadManifest(manifest)
		require.NoError(t, err)
		assert.Equal(t, a.Objects[:1], objects)

		c.err = nil
		lines := carryOut(t, PlanApply, c, a)
		assert.True(t, strings.HasPrefix(lines[len(lines)-1], "remove "), "the files go last")
		left, err := filepath.Glob(dir + "/*")
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}
