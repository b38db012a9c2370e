package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAManifestHasOnlyObjectsAndItsErrorsRepeatNothing(t *testing.T) {
	objects, err := ParseManifest(`# Only a comment.
---
{kind: ClusterRole, metadata: {name: a}}
---
{kind: Deployment, metadata: {name: b, namespace: n1}, spec: {replicas: 1}}
`)
	require.NoError(t, err)
	require.Len(t, objects, 2)
	assert.Equal(t, "ClusterRole a", NameOf(objects[0]))
	assert.Equal(t, "Deployment n1/b", NameOf(objects[1]))
	assert.Equal(t, map[string]any{"replicas": int64(1)}, objects[1].Object["spec"])

	for _, bad := range []string{"hunter2", "a: [hunter2", "kind: hunter2", "metadata: {name: hunter2}"} {
		_, err := ParseManifest(bad)
		assert.Equal(t, errNoObject, err, bad)
	}
}
