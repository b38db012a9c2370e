package build

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUnstampedBinaryHasItsModulesVersion(t *testing.T) {
	program := debug.Module{Path: "example.com/program", Version: "v9.0.0"}
	for name, test := range map[string]struct {
		info *debug.BuildInfo
		want string
	}{
		"go install": {&debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.2.3"}}, "v1.2.3"},
		"a checkout": {&debug.BuildInfo{Main: debug.Module{Path: module, Version: "(devel)"}}, "devel"},
		"a user of the Go API": {
			&debug.BuildInfo{Main: program, Deps: []*debug.Module{{Path: module, Version: "v1.2.3"}}}, "v1.2.3",
		},
		"a replaced module": {
			&debug.BuildInfo{
				Main: program,
				Deps: []*debug.Module{{Path: module, Version: "v0.0.0", Replace: &debug.Module{Path: "../wgjoin"}}},
			},
			"devel",
		},
		"no build information": {nil, "devel"},
	} {
		assert.Equal(t, test.want, moduleVersion(test.info), name)
	}
}
