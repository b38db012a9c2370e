package settings

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

// Package userdata tests the limits on unpacking. These are the limits on what the unpacked parts hold.

func aliasBomb() string {
	return "a0: &a0 [x, x]\n" + sample.Each(60, func(i int) string {
		return fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	})
}

// oversized is an input past a limit, and a piece of the message that refuses it.
type oversized struct {
	text string
	want string
}

func assertRefusedUnderTheMemoryCap(t *testing.T, parse func(text string) Document, cases map[string]oversized) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var document Document
			allocated := sample.Allocated(func() { document = parse(c.text) })
			assert.Less(t, allocated, uint64(sample.MemoryCap))
			assert.ErrorContains(t, document.Problems.Err(), c.want)
		})
	}
}

func TestAFilePastALimitIsRefusedUnderTheMemoryCap(t *testing.T) {
	long := strings.Repeat("x", maxValueSize)
	unknownKeys := sample.Each(49_000, func(i int) string { return fmt.Sprintf("k%d:\n", i) })
	assertRefusedUnderTheMemoryCap(t, parseWorkerFile, map[string]oversized{
		"one part":           {text: sample.GzipBomb("token: x", 1<<20), want: "limit of 1 MiB"},
		"YAML nodes":         {text: "k3s-arg: [" + strings.Repeat("a,", 500_000) + "]", want: "50000 YAML marks"},
		"YAML documents":     {text: strings.Repeat("---\nwgjoin:\n", 80_000), want: "50000 YAML marks"},
		"YAML depth":         {text: strings.Repeat("[", 40_000), want: "exceeded max depth"},
		"aliases of aliases": {text: aliasBomb(), want: "aliases expand past"},
		"an alias of itself": {text: "k3s-arg: &a [*a]", want: "aliases expand past"},
		"aliases of long text": {
			text: "token: &a " + long + "\nk3s-arg: [" + strings.Repeat("*a,", 400) + "]",
			want: "aliases expand past",
		},
		"items":             {text: "k3s-arg: [" + strings.Repeat("a,", 49_000) + "]", want: "limit of 500 items"},
		"items in one text": {text: "node-label: " + strings.Repeat("a,", 2000), want: "limit of 500 items"},
		"a value":           {text: "token: x" + long, want: "limit of 4096 characters"},
		"unknown keys":      {text: unknownKeys, want: "unknown setting"},
	})
}

func TestMergesAndTemplatesPastALimitAreRefusedUnderTheMemoryCap(t *testing.T) {
	// appended returns user data in which this setting is appended to itself many times.
	appended := func(setting string) string {
		part := "Merge-Type: list(append)+str(append)+dict(recurse_list,recurse_str)\n\nwgjoin:\n  " + setting
		return sample.Multipart("B", slices.Repeat([]string{part}, 190)...)
	}
	// inBlock returns a template whose section follows the start of a block, and then text.
	inBlock := func(text string) string { return jinjaHeading + "{% if a %}\n" + text + "\n" + ours }
	parse := func(text string) Document { return ParseUserData([]byte(text)) }

	assertRefusedUnderTheMemoryCap(t, parse, map[string]oversized{
		"sections":      {text: strings.Repeat("---\nwgjoin: {hub: a}\n", 5000), want: "limit of 200 sections"},
		"merged items":  {text: appended("k3s-arg: [" + strings.Repeat("a,", 300) + "]"), want: "once merged"},
		"merged text":   {text: appended("token: " + strings.Repeat("a", 4000)), want: "once merged"},
		"open blocks":   {text: inBlock(strings.Repeat("{% if a %}\n", 90_000)), want: "a Jinja block"},
		"unclosed tags": {text: inBlock(strings.Repeat("{{ {# ", 170_000)), want: "a Jinja block"},
		"expressions":   {text: inBlock(strings.Repeat("{{}}", 250_000)), want: "a Jinja block"},
	})
}

func TestOtherPeoplesBulkLeavesOurSettingsReadable(t *testing.T) {
	for _, bulk := range []string{aliasBomb(), "runcmd:\n" + strings.Repeat("- a\n", 60_000)} {
		assert.Equal(t, ourValues, validValues(t, ParseUserData([]byte("#cloud-config\n"+bulk+ours))))
	}
}

func TestTenTimesTheUserDataTakesAboutTenTimesTheMemory(t *testing.T) {
	cost := func(size int) uint64 {
		data := []byte(sample.UserDataOfSize(size))
		return sample.Allocated(func() { assert.Len(t, validValues(t, ParseUserData(data))[NodeLabel], 5*size) })
	}
	assert.Less(t, cost(100), 15*cost(10))
}
