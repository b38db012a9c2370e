package lab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"runtime"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

const (
	// MirrorURL is where ServeReleases answers.
	MirrorURL = "http://" + mirrorAddress

	mirrorAddress = "127.0.0.1:8081"
)

// K3sAs returns a script that runs the stand-in at path, and has the stand-in claim this version.
func K3sAs(path, version string) string {
	return fmt.Sprintf("#!/bin/sh\n%s=%s exec %s \"$@\"\n", standin.VersionVariable, version, path)
}

// BrokenK3s returns a script that claims this version of k3s, and fails for any command but --version.
func BrokenK3s(version string) string {
	return fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && echo k3s version %s\n", version)
}

// ServeReleases offers a k3s binary for each version. The checksums are computed now and the binaries are looked up at
// each request, so a test can forge a binary by changing the map afterwards.
func (h *Host) ServeReleases(binaries map[string]string) {
	asset := "k3s"
	if runtime.GOARCH != "amd64" {
		asset += "-" + runtime.GOARCH
	}
	checksumFile := "sha256sum-" + runtime.GOARCH + ".txt"

	mirror := http.NewServeMux()
	for version, content := range binaries {
		mirror.HandleFunc("/"+version+"/"+asset, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, binaries[version])
		})
		mirror.HandleFunc("/"+version+"/"+checksumFile, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "%x  %s\n", sha256.Sum256([]byte(content)), asset)
		})
	}
	h.Serve(mirrorAddress, mirror)
}
