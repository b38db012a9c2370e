package settings

import "strings"

// Nearest returns the setting that key was probably meant to be, or "" if none is close.
func Nearest(key string) Name {
	key = strings.TrimLeft(strings.ToLower(strings.ReplaceAll(key, "_", "-")), "-")
	best, least := Name(""), max(2, len(key)/3)+1
	for _, d := range All() {
		cost := distance(key, string(d.Name))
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

// distance counts the characters to insert, delete or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
