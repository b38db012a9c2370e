package quick

import (
	"maps"
	"net/http"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// addPod makes a pod in the default namespace that is bound to a Node. metadata adds to its name and namespace.
func addPod(c *lab.Cluster, node, name string, metadata standin.Patch) {
	all := standin.Patch{"name": name, "namespace": "default"}
	maps.Copy(all, metadata)
	pod := standin.Patch{"metadata": all, "spec": standin.Patch{"nodeName": node}}
	c.Expect(http.StatusCreated, http.MethodPost, standin.Pods, pod)
}

// budgeted is the metadata of a pod whose disruption budget forbids its eviction.
var budgeted = standin.Patch{"labels": standin.Patch{standin.BudgetLabel: "none"}}

func pods(c *lab.Cluster) []string {
	return namesAt(c, standin.Pods)
}

// namesAt returns the names of the objects in a collection of the Kubernetes API.
func namesAt(c *lab.Cluster, path string) []string {
	var names []string
	for _, object := range c.Expect(http.StatusOK, http.MethodGet, path, nil).Items {
		names = append(names, object.Metadata.Name)
	}
	return names
}
