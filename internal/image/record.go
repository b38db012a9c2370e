package image

import (
	"context"
	"fmt"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	recordFile    = "/etc/wgjoin/image.json"
	recordVersion = 1
)

// record says what Install put in the image.
type record struct {
	Version int `json:"version"`
	report.Image
	// Stamp tells whether k3s has been replaced since.
	Stamp string `json:"k3s-stamp"`
}

// readRecord gives the zero record for one that is missing or damaged.
func readRecord(root host.Root) record {
	r, _, _ := disk.ReadVersioned[record](root.At(recordFile), recordVersion, "")
	return r
}

// stampOf counts whole seconds, which is all that some ways of making a disk keep.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "missing"
	}
	return fmt.Sprint(info.Size(), " bytes at ", info.ModTime().Unix())
}

// K3sVersion returns the version of the k3s at path. It runs that binary only if it is not the one that Install put there.
func K3sVersion(ctx context.Context, root host.Root, path string) (k3sinstall.Version, error) {
	if r := readRecord(root); r.Stamp == stampOf(path) {
		if version, err := k3sinstall.ParseVersion(r.K3sVersion); err == nil {
			return version, nil
		}
	}
	return k3sinstall.InstalledVersion(ctx, path)
}
