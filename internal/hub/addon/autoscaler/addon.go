package autoscaler

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/wgjoin/wgjoin/internal/hub/accesskey"
	"github.com/wgjoin/wgjoin/internal/hub/addon"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// addonFor returns the autoscaler that has these settings, and takes the place of the installation.
func addonFor(s Settings, old installation) (addon.Addon, error) {
	a := addon.Addon{Name: addonName, Files: old.files.all()}
	objects, err := kube.ParseManifest(manifest(s, old.port, old.taints))
	if err != nil {
		return addon.Addon{}, err
	}
	secret, err := kube.ParseManifest(secretManifest(s.Key))
	if err != nil {
		return addon.Addon{}, err
	}

	// The Secret goes first, so that the autoscaler never starts without it.
	ownsSecret := old.ownsSecret
	switch {
	case s.hasKey():
		a.Objects = slices.Concat(secret, objects)
		ownsSecret = true
	case s.Role != "" && old.ownsSecret:
		a.Objects = objects
		a.Obsolete = secret
		ownsSecret = false
	default:
		a.Objects = slices.Concat(old.secretInFile, objects)
	}

	a.Settings, err = toSave(s.Remembered, ownsSecret)
	return a, err
}

// addonToRemove names all of the installation's objects. A Secret that the operator has made is not among them.
func addonToRemove(old installation) (addon.Addon, error) {
	a := addon.Addon{Name: addonName, Files: old.files.all()}
	var err error
	a.Objects, err = kube.ParseManifest(manifest(Settings{}, old.port, nil))
	if err != nil {
		return addon.Addon{}, err
	}
	if old.ownsSecret {
		a.Obsolete, err = kube.ParseManifest(secretManifest(accesskey.Key{}))
	}
	return a, err
}

// addonInFiles returns the autoscaler that is in an earlier release's files, free to run on any server. It keeps its
// image, its key, and whatever else the operator has put into those files.
func addonInFiles(old installation) (addon.Addon, error) {
	objects, err := addon.ReadManifest(old.files.manifest)
	if err != nil {
		return addon.Addon{}, cannotMove(old.files.manifest, err)
	}
	current, err := kube.ParseManifest(manifest(Settings{}, old.port, old.taints))
	if err != nil {
		return addon.Addon{}, err
	}
	model := current[slices.IndexFunc(current, isDeployment)]
	for _, object := range objects {
		if !isDeployment(object) {
			continue
		}
		if err := unpin(object, model); err != nil {
			return addon.Addon{}, cannotMove(old.files.manifest, err)
		}
	}

	a := addon.Addon{Name: addonName, Objects: slices.Concat(old.secretInFile, objects), Files: old.files.all()}
	a.Settings, err = toSave(old.remembered, old.ownsSecret)
	return a, err
}

func isDeployment(object unstructured.Unstructured) bool { return object.GetKind() == "Deployment" }

var errOtherDeployment = errors.New("holds a Deployment that is not the autoscaler's")

// unpin gives a Deployment that is tied to one server's Node the placement of model, and turns its leader election on.
func unpin(deployment, model unstructured.Unstructured) error {
	if err := turnElectionOn(deployment); err != nil {
		return err
	}
	for _, field := range [][]string{
		{"spec", "strategy"},
		{"spec", "template", "spec", "affinity"},
		{"spec", "template", "spec", "tolerations"},
	} {
		value, _, err := unstructured.NestedFieldNoCopy(model.Object, field...)
		if err != nil {
			return err
		}
		if err := unstructured.SetNestedField(deployment.Object, value, field...); err != nil {
			return err
		}
	}
	return nil
}

func turnElectionOn(deployment unstructured.Unstructured) error {
	field := []string{"spec", "template", "spec", "containers"}
	containers, _, err := unstructured.NestedSlice(deployment.Object, field...)
	if err != nil || len(containers) == 0 {
		return errOtherDeployment
	}
	container, _ := containers[0].(map[string]any)
	command, found, err := unstructured.NestedStringSlice(container, "command")
	if err != nil || !found {
		return errOtherDeployment
	}
	if err := unstructured.SetNestedStringSlice(container, withElection(command), "command"); err != nil {
		return err
	}
	return unstructured.SetNestedSlice(deployment.Object, containers, field...)
}
