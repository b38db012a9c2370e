package k3s

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Older reports whether a is an earlier release than b. What is no version is neither older nor newer.
func Older(a, b string) bool {
	first, errA := version.ParseSemantic(a)
	second, errB := version.ParseSemantic(b)
	if errA != nil || errB != nil {
		return false
	}
	if !first.EqualTo(second) {
		return first.LessThan(second)
	}
	build := func(v *version.Version) (number int, known bool) {
		number, err := strconv.Atoi(strings.TrimPrefix(v.BuildMetadata(), "k3s"))
		return number, err == nil
	}
	early, knownA := build(first)
	late, knownB := build(second)
	return knownA && knownB && early < late
}

// MinorsBetween returns how many minor versions to is ahead of from, or 0 if either is no version.
func MinorsBetween(from, to string) int {
	first, errA := version.ParseSemantic(from)
	second, errB := version.ParseSemantic(to)
	if errA != nil || errB != nil {
		return 0
	}
	return int(second.Minor()) - int(first.Minor())
}
