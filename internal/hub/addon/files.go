package addon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	// asideSuffix makes a manifest one that k3s does not read. k3s keeps the objects of a file that goes.
	asideSuffix = ".moving"
	// applyTime lets k3s finish with a manifest that it has just read.
	applyTime = 3 * time.Second
)

// Files are those in which an earlier release has kept an add-on. Any of them may be missing.
type Files struct {
	// Manifests are in k3s's manifests folder.
	Manifests []string
	Others    []string
}

// Exist reports whether any of the files is there, even set aside by a run that was cut short.
func (f Files) Exist() bool { return len(f.remove()) > 0 }

// ReadManifest returns the objects in one of the manifests, even if that has been set aside. A missing file has none.
func ReadManifest(path string) ([]unstructured.Unstructured, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = os.ReadFile(path + asideSuffix)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return kube.ParseManifest(string(data))
}

// setAside keeps k3s from applying the manifests again.
func (f Files) setAside() []plan.Change {
	inForce := slices.DeleteFunc(slices.Clone(f.Manifests), func(path string) bool { return !disk.Exists(path) })
	if len(inForce) == 0 {
		return nil
	}
	return plan.Do("have k3s no longer apply "+strings.Join(inForce, " and "), func(ctx context.Context) error {
		for _, path := range inForce {
			if err := disk.Rename(path, path+asideSuffix); err != nil {
				return err
			}
		}
		retry.Sleep(ctx, applyTime)
		return ctx.Err()
	})
}

// remove comes after setAside.
func (f Files) remove() []plan.Change {
	var changes []plan.Change
	for _, path := range f.Manifests {
		if disk.Exists(path) || disk.Exists(path+asideSuffix) {
			changes = append(changes, plan.Do("remove "+path, func(context.Context) error {
				return disk.Remove(path + asideSuffix)
			})...)
		}
	}
	return append(changes, plan.Remove(f.Others...)...)
}
