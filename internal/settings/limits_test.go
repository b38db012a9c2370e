package settings

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func aliasBomb() string {
	return "a0: &a0 [x, x]\n" + sample.Each(60, func(i int) string {
		return fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	})
}

func TestInputPastALimitIsRefusedUnderTheMemoryCap(t *testing.T) {
	nested, zipped := ours, ours
	for i := range 12 {
		nested, zipped = sample.Multipart(fmt.Sprint("B", i, "x"), nested), sample.Gzip(zipped)
	}
	long := strings.Repeat("x", maxValueSize)
	for name, c := range map[string][2]string{
		"gzip expansion":     {sample.Gzip(strings.Repeat(" ", 64<<20)), "unpack to 2 MiB"},
		"gzip layers":        {zipped, "10 layers"},
		"MIME depth":         {nested, "10 layers"},
		"MIME parts":         {sample.Multipart("B", slices.Repeat([]string{"\n"}, 100_000)...), "200 parts"},
		"one part":           {sample.Gzip("token: " + strings.Repeat("x", 1<<20)), "limit of 1 MiB"},
		"YAML nodes":         {"k3s-arg: [" + strings.Repeat("a,", 500_000) + "]", "50000 YAML marks"},
		"YAML documents":     {strings.Repeat("---\nwgjoin:\n", 80_000), "50000 YAML marks"},
		"YAML depth":         {strings.Repeat("[", 40_000), "exceeded max depth"},
		"aliases of aliases": {aliasBomb(), "aliases expand past"},
		"an alias of itself": {"k3s-arg: &a [*a]", "aliases expand past"},
		"aliases of long text": {
			"token: &a " + long + "\nk3s-arg: [" + strings.Repeat("*a,", 400) + "]", "aliases expand past",
		},
		"items":             {"k3s-arg: [" + strings.Repeat("a,", 49_000) + "]", "limit of 500 items"},
		"items in one text": {"node-label: " + strings.Repeat("a,", 2000), "limit of 500 items"},
		"a value":           {"token: x" + long, "limit of 4096 characters"},
		"unknown keys": {
			sample.Each(49_000, func(i int) string { return fmt.Sprint("k", i, ":\n") }), "unknown setting",
		},
	} {
		var err error
		allocated := sample.Allocated(func() { err = OfWorker().ParseFile([]byte(c[0]), "f", "").Problems.Err() })
		assert.Less(t, allocated, uint64(sample.MemoryCap), name)
		assert.ErrorContains(t, err, c[1], name)
	}
}

func TestOtherPeoplesBulkLeavesOurSettingsReadable(t *testing.T) {
	for _, bulk := range []string{aliasBomb(), "runcmd:\n" + strings.Repeat("- a\n", 60_000)} {
		assert.Equal(t, ourValues, clean(t, ParseUserData([]byte("#cloud-config\n"+bulk+ours))))
	}
}

func TestTenTimesTheUserDataTakesAboutTenTimesTheMemory(t *testing.T) {
	cost := func(size int) uint64 {
		data := []byte(sample.UserDataOfSize(size))
		return sample.Allocated(func() { assert.Len(t, clean(t, ParseUserData(data))[NodeLabel], 5*size) })
	}
	assert.Less(t, cost(100), 15*cost(10))
}
