// Package layers holds the code to the map of packages in docs/architecture.md.
package layers

import (
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const module = "github.com/wgjoin/wgjoin/"

// documented returns the layer of each package in the manual's table, and the layers from the top down.
func documented(t *testing.T) (layerOf map[string]string, order []string) {
	_, table, _ := strings.Cut(string(sample.Read(t, "../../../docs/architecture.md")), "| Layer | Package | Job |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	layerOf = map[string]string{}
	for _, row := range strings.Split(table, "\n")[1:] {
		cells := strings.Split(row, "|")
		if layer := strings.TrimSpace(cells[1]); layer != "" {
			order = append(order, layer)
		}
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cells[2], -1) {
			layerOf[name[1]] = order[len(order)-1]
		}
	}
	return layerOf, order
}

func TestImportsFollowTheManualsMap(t *testing.T) {
	layerOf, order := documented(t)
	out, err := exec.Command("go", "list", "-deps",
		"-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"cmd/wgjoin").Output()
	require.NoError(t, err)
	short := strings.NewReplacer(module+"internal/", "", module, "").Replace
	var found []string
	for line := range strings.Lines(string(out)) {
		if !strings.HasPrefix(line, module) {
			continue
		}
		paths := slices.DeleteFunc(strings.Fields(line), func(p string) bool { return !strings.HasPrefix(p, module) })
		name := short(paths[0])
		found = append(found, name)
		for _, path := range paths[1:] {
			from, to := layerOf[name], layerOf[short(path)]
			upward := slices.Index(order, to) < slices.Index(order, from)
			across := from == "worker" && to == "hub" || from == "drivers" && to == "drivers"
			assert.False(t, upward || across, "%s (%s) imports %s (%s)", name, from, short(path), to)
		}
	}
	assert.ElementsMatch(t, found, slices.Collect(maps.Keys(layerOf)), "the map has every package, and no other")
}
