package settings

import (
	"maps"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// Table is the settings of a worker or of the hub.
type Table struct {
	// All is in the order of the manual.
	All []Definition
	// command is the command that takes these settings as flags, and saves them.
	command string
}

func (t Table) lookup(name Name) (Definition, bool) {
	for _, d := range t.All {
		if d.Name == name {
			return d, true
		}
	}
	return Definition{}, false
}

// allSettings has a worker's settings, and then the hub's. A setting that both have has the same shape in each.
var allSettings = sync.OnceValue(func() Table {
	return Table{All: append(OfWorker().All, OfInit().All...)}
})

// definitionOf returns the definition of any setting, or the zero Definition for an unknown name.
func definitionOf(name Name) Definition {
	d, _ := allSettings().lookup(name)
	return d
}

// alternativeOf returns the other way to give the same value: token-file for token, and token for token-file. It
// returns "" for a setting that has none.
func alternativeOf(name Name) Name {
	for _, d := range allSettings().All {
		if d.FileOf == name {
			return d.Name
		}
	}
	return definitionOf(name).FileOf
}

// WithDefaults returns a copy of layer, with this table's default for each setting that has no value.
func (t Table) WithDefaults(layer Layer) Layer {
	filled := Layer{}
	maps.Copy(filled, layer)
	for _, d := range t.All {
		if !filled.Has(d.Name) && d.Default != "" {
			filled.Set(d.Name, "", d.Default)
		}
	}
	return filled
}

// Nearest returns the setting that key was probably meant to be, or "" if none is close.
func (t Table) Nearest(key string) Name {
	key = strings.TrimLeft(asFlagName(key), "-")
	maxDistance := max(2, len(key)/3)

	var nearest Name
	for _, d := range t.All {
		if distance := distanceTo(d, key); distance <= maxDistance {
			nearest = d.Name
			maxDistance = distance - 1
		}
	}
	return nearest
}

// distanceTo returns how many edits key is from a setting's name, and less where key is a likely mistake for it.
func distanceTo(d Definition, key string) int {
	if d.Also != "" && key == asFlagName(d.Also) {
		return 0 // K3S_URL stands for server.
	}

	distance := levenshtein.ComputeDistance(key, string(d.Name))
	singular := strings.TrimSuffix(key, "s")
	if len(singular) > 2 && strings.HasSuffix(string(d.Name), "-"+singular) {
		return min(distance, 2) // "labels" stands for node-label.
	}
	return distance
}

func asFlagName(key string) string {
	return strings.ToLower(strings.ReplaceAll(key, "_", "-"))
}
