package k3s

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Older reports whether a is an earlier release than b. A text that is not a version is neither older nor newer.
func Older(a, b string) bool {
	first, errA := version.ParseSemantic(a)
	second, errB := version.ParseSemantic(b)
	if errA != nil || errB != nil {
		return false
	}
	if !first.EqualTo(second) {
		return first.LessThan(second)
	}

	buildA, knownA := buildNumber(first)
	buildB, knownB := buildNumber(second)
	return knownA && knownB && buildA < buildB
}

// buildNumber returns the 2 of v1.34.3+k3s2, which orders k3s's releases of one Kubernetes version.
func buildNumber(v *version.Version) (int, bool) {
	number, err := strconv.Atoi(strings.TrimPrefix(v.BuildMetadata(), "k3s"))
	return number, err == nil
}

// MinorsBetween returns how many minor versions to is ahead of from, or 0 if either is not a version.
func MinorsBetween(from, to string) int {
	first, errA := version.ParseSemantic(from)
	second, errB := version.ParseSemantic(to)
	if errA != nil || errB != nil {
		return 0
	}
	return int(second.Minor()) - int(first.Minor())
}
