package kube

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ServerRole is the label of every server's Node. No kubelet may give it to its own.
const ServerRole = "node-role.kubernetes.io/control-plane"

const hubNotesPath = "/api/v1/namespaces/" + HubNamespace + "/configmaps"

// Replace makes each object just as it is given. A patch or an apply would leave the fields that k3s has set from a
// file. A kind's plural must be its name and an s.
func (c *Client) Replace(ctx context.Context, objects ...unstructured.Unstructured) error {
	for _, o := range objects {
		collection := "/api/v1"
		if o.GetAPIVersion() != "v1" {
			collection = "/apis/" + o.GetAPIVersion()
		}
		if o.GetNamespace() != "" {
			collection = path.Join(collection, "namespaces", o.GetNamespace())
		}
		collection = path.Join(collection, strings.ToLower(o.GetKind())+"s")
		if err := put(ctx, c, collection, o.GetName(), o.Object); err != nil {
			return err
		}
	}
	return nil
}

func put[Object any](ctx context.Context, c *Client, collection, name string, object Object) error {
	if err := Write(ctx, c, http.MethodPut, collection+"/"+name, object); Code(err) != http.StatusNotFound {
		return err
	}
	return Write(ctx, c, http.MethodPost, collection, object)
}

// HubNote returns the data of a ConfigMap in the hubs' namespace, or nil if there is none.
func (c *Client) HubNote(ctx context.Context, name string) (map[string]string, error) {
	var note corev1.ConfigMap
	err := read(ctx, c.request(http.MethodGet).AbsPath(hubNotesPath, name), &note)
	return note.Data, ignore(err, http.StatusNotFound)
}

// PutHubNote replaces it. The namespace need not exist yet.
func (c *Client) PutHubNote(ctx context.Context, name string, data map[string]string) error {
	namespace := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: HubNamespace}}
	if err := ignore(Write(ctx, c, http.MethodPost, "/api/v1/namespaces", namespace), http.StatusConflict); err != nil {
		return err
	}
	return put(ctx, c, hubNotesPath, name, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data})
}

// ServerTaints returns the keys of the taints on the servers' Nodes, but for those that tell of a Node's condition.
func (c *Client) ServerTaints(ctx context.Context) (keys []string, _ error) {
	var list corev1.NodeList
	err := read(ctx, c.request(http.MethodGet).Resource("nodes").Param("labelSelector", ServerRole), &list)
	for _, node := range list.Items {
		for _, taint := range node.Spec.Taints {
			if !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
				keys = append(keys, taint.Key)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys))), err
}
