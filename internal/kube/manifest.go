package kube

import (
	"bufio"
	"errors"
	"io"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// errNoObject repeats nothing of a manifest, which may hold a Secret.
var errNoObject = errors.New("holds something that is no Kubernetes object")

// ParseManifest returns the objects in a YAML text, in order.
func ParseManifest(text string) ([]unstructured.Unstructured, error) {
	var objects []unstructured.Unstructured
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var object unstructured.Unstructured
		if err != nil || yaml.Unmarshal(document, &object.Object) != nil {
			return nil, errNoObject
		}
		if object.Object == nil { // The document has only comments.
			continue
		}
		if object.GetKind() == "" || object.GetName() == "" {
			return nil, errNoObject
		}
		objects = append(objects, object)
	}
}

// NameOf names an object for people, as in "Deployment kube-system/coredns".
func NameOf(object unstructured.Unstructured) string {
	return object.GetKind() + " " + path.Join(object.GetNamespace(), object.GetName())
}
