package lab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"runtime"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// MirrorURL is where ServeReleases answers.
const MirrorURL = "http://127.0.0.1:8081"

// K3sAs returns a program that is the stand-in at path, and says that it is this release.
func K3sAs(path, version string) string {
	return fmt.Sprintf("#!/bin/sh\n%s=%s exec %s \"$@\"\n", standin.VersionVariable, version, path)
}

// BrokenK3s returns a program that says that it is this release, and does not start.
func BrokenK3s(version string) string {
	return fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && echo k3s version %s\n", version)
}

// ServeReleases offers a k3s binary for each version, with the checksum of its content as that is now.
func (h *Host) ServeReleases(binaries map[string]string) {
	mirror, asset := http.NewServeMux(), map[string]string{"amd64": "k3s", "arm64": "k3s-arm64"}[runtime.GOARCH]
	for version, content := range binaries {
		mirror.HandleFunc("/"+version+"/"+asset, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, binaries[version])
		})
		mirror.HandleFunc("/"+version+"/sha256sum-"+runtime.GOARCH+".txt",
			func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, "%x  %s\n", sha256.Sum256([]byte(content)), asset)
			})
	}
	h.Serve(MirrorURL[len("http://"):], mirror)
}
