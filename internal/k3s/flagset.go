package k3s

import (
	"fmt"
	"strings"
)

// FlagSet holds flags that can all be in force together.
type FlagSet map[string]Flag

// Add puts a flag in the set, and reports whether the flag is new. It fails if the flag contradicts one in the set.
func (s FlagSet) Add(flag Flag) (added bool, err error) {
	key := flag.conflictKey()
	earlier, present := s[key]
	if !present {
		s[key] = flag
		return true, nil
	}
	if earlier != flag {
		return false, fmt.Errorf("%q and %q contradict each other; keep one", earlier.Value, flag.Value)
	}
	return false, nil
}

// ConflictsWith reports whether only one of the two flags can be in force.
func (f Flag) ConflictsWith(other Flag) bool {
	return f.conflictKey() == other.conflictKey()
}

// conflictKey is the same for two flags of which only one can be in force: it is a label's key, a taint's key and
// effect, or else the whole flag.
func (f Flag) conflictKey() string {
	switch f.Name {
	case FlagNodeLabel:
		key, _, _ := strings.Cut(f.Value, "=")
		return "label " + key
	case FlagNodeTaint:
		key, _, _ := strings.Cut(f.Value, "=")
		key, _, _ = strings.Cut(key, ":") // A taint need not have a value.
		effect := f.Value[strings.LastIndex(f.Value, ":")+1:]
		return "taint " + key + ":" + effect
	default:
		return f.String()
	}
}
