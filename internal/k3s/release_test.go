package k3s

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReleasesAreOrderedByNumberAndThenByBuild(t *testing.T) {
	order := strings.Fields("v1.9.11+k3s1 v1.34.3-rc1+k3s1 v1.34.3+k3s1 v1.34.3+k3s2 v1.34.3+k3s10 v1.34.10+k3s1")
	for i, a := range order {
		for j, b := range order {
			assert.Equal(t, i < j, Older(a, b), "%s, %s", a, b)
		}
		assert.False(t, Older(a, "") || Older("devel", a))
	}
	assert.False(t, Older("v1.34.3", "v1.34.3+k3s2"))
}

func TestMinorsBetweenIsNegativeForADowngrade(t *testing.T) {
	assert.Equal(t, 2, MinorsBetween("v1.32.9+k3s1", "v1.34.0+k3s1"))
	assert.Equal(t, -2, MinorsBetween("v1.34.0+k3s1", "v1.32.9+k3s1"))
	assert.Zero(t, MinorsBetween("devel", "v1.34.0+k3s1"))
}
