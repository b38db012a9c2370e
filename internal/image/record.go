package image

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	recordFile    = "/etc/wgjoin/image.json"
	recordVersion = 1
)

// record says what Install put in the image. It only saves work: without it, Install fetches everything again, and
// K3sVersion asks the binary.
type record struct {
	Version int `json:"version"`
	report.Image
	// Stamp is stampOf the k3s binary. It tells whether the binary has been replaced since.
	Stamp string `json:"k3s-stamp"`
}

// readRecord returns the zero record if the file is missing or cannot be read.
func readRecord(root host.Root) record {
	saved, _, _ := disk.ReadVersioned[record](root.At(recordFile), recordVersion, "")
	return saved
}

func writeRecord(ctx context.Context, root host.Root, installed report.Image, sink progress.Sink) error {
	saved := record{Version: recordVersion, Image: installed, Stamp: stampOf(root.At(host.K3sPath))}
	data, err := json.MarshalIndent(saved, "", "  ")
	if err != nil {
		return err
	}
	return plan.Apply(ctx, plan.Write(root.At(recordFile), append(data, '\n'), 0o644), sink)
}

// stampOf identifies a file by its size and modification time. The time is in whole seconds, which is all that some
// ways of making a disk keep.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "missing"
	}
	return fmt.Sprintf("%d bytes at %d", info.Size(), info.ModTime().Unix())
}

// K3sVersion returns the version of the k3s at path. It runs the binary only if Install did not put it there.
func K3sVersion(ctx context.Context, root host.Root, path string) (k3sinstall.Version, error) {
	if saved := readRecord(root); saved.Stamp == stampOf(path) {
		if version, err := k3sinstall.ParseVersion(saved.K3sVersion); err == nil {
			return version, nil
		}
	}
	return k3sinstall.InstalledVersion(ctx, path)
}
