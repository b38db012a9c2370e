// Package build tells which wgjoin this is.
package build

import "runtime/debug"

const module = "github.com/wgjoin/wgjoin"

// stamp is set by `make build`, through the linker.
var stamp string

// Version returns the version that `make build` has stamped into the binary. A binary that was built in another way,
// such as by `go install`, has the version of wgjoin's module.
func Version() string {
	if stamp != "" {
		return stamp
	}
	info, _ := debug.ReadBuildInfo()
	return moduleVersion(info)
}

// moduleVersion also finds wgjoin among the dependencies of a program that uses its Go API.
func moduleVersion(info *debug.BuildInfo) string {
	if info == nil {
		return "devel"
	}
	for _, each := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if each.Path == module && each.Replace == nil && each.Version != "" && each.Version != "(devel)" {
			return each.Version
		}
	}
	return "devel"
}
