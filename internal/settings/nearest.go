package settings

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the setting that key was probably meant to be, or "" if none is close.
func (t Table) Nearest(key string) Name {
	key = strings.TrimLeft(strings.ToLower(strings.ReplaceAll(key, "_", "-")), "-")
	best, least := Name(""), max(2, len(key)/3)+1
	for _, d := range t.All {
		cost := levenshtein.ComputeDistance(key, string(d.Name))
		if part := strings.TrimSuffix(key, "s"); len(part) > 2 && strings.HasSuffix(string(d.Name), "-"+part) {
			cost = min(cost, 2)
		}
		if key == strings.ToLower(strings.ReplaceAll(d.Also, "_", "-")) && key != "" {
			cost = 0
		}
		if cost < least {
			best, least = d.Name, cost
		}
	}
	return best
}
