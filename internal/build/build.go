// Package build tells which wgjoin this is.
package build

// Version is set by `make build`, through the linker.
var Version = "devel"
