package kube

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// The records belong to no namespace, so only a cluster-wide right reaches them.
//
//go:embed hubrecords.json
var recordsDefinition []byte

var (
	recordsResource = schema.GroupVersionResource{Group: "wgjoin.github.io", Version: "v1", Resource: "hubrecords"}

	definitionsResource = schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}
)

// recordsPerPage keeps each reply of a list small enough for a request's timeout.
const recordsPerPage = 500

// HubRecord is the custom resource that holds one of the hubs' records.
type HubRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              RecordSpec `json:"spec"`
}

// RecordSpec is the content of a HubRecord.
type RecordSpec struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	// Value is JSON. As text it costs the API server far less than a tree whose fields it would track.
	Value string `json:"value"`
	// Born is the resource version that the object was created with. It is set from the object's first update on.
	Born uint64 `json:"born,omitempty"`
}

// Records are the hubs' records, as objects in the cluster.
type Records struct {
	client   *Client
	resource dynamic.ResourceInterface
}

// Records returns the part of the API for the hubs' records.
func (c *Client) Records() Records {
	return Records{client: c, resource: c.dynamic.Resource(recordsResource)}
}

// Install makes the records' definition and the hubs' namespace, unless they exist.
func (r Records) Install(ctx context.Context) error {
	var definition unstructured.Unstructured
	if err := definition.UnmarshalJSON(recordsDefinition); err != nil {
		return err
	}
	_, err := r.client.dynamic.Resource(definitionsResource).Create(quiet(ctx), &definition, metav1.CreateOptions{})
	if ignore(err, http.StatusConflict) != nil {
		return about(NameOf(definition), err)
	}
	return r.client.createHubNamespace(ctx)
}

// CheckQuorum makes a read that etcd answers only with a quorum.
func (r Records) CheckQuorum(ctx context.Context) error {
	_, err := r.client.clientset.CoreV1().Namespaces().Get(quiet(ctx), metav1.NamespaceSystem, metav1.GetOptions{})
	return about("Namespace "+metav1.NamespaceSystem, err)
}

// Put replaces the object that has this resource version, or with "" creates it. It returns the new version.
func (r Records) Put(ctx context.Context, name, version string, spec RecordSpec) (string, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&HubRecord{
		TypeMeta:   metav1.TypeMeta{APIVersion: recordsResource.GroupVersion().String(), Kind: "HubRecord"},
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version},
		Spec:       spec,
	})
	if err != nil {
		return "", err
	}
	object := &unstructured.Unstructured{Object: content}
	if version == "" {
		object, err = r.resource.Create(quiet(ctx), object, metav1.CreateOptions{})
	} else {
		object, err = r.resource.Update(quiet(ctx), object, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", about("HubRecord "+name, err)
	}
	return object.GetResourceVersion(), nil
}

// Delete deletes the object that has this resource version.
func (r Records) Delete(ctx context.Context, name, version string) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}}
	return about("HubRecord "+name, r.resource.Delete(quiet(ctx), name, options))
}

// Clear deletes all records, or as many as one request has the time for.
func (r Records) Clear(ctx context.Context) error {
	err := r.resource.DeleteCollection(quiet(ctx), metav1.DeleteOptions{}, metav1.ListOptions{})
	return about("the hubs' records", err)
}

// RecordFollower is told of the records, one call at a time and in the order of their changes.
type RecordFollower interface {
	// Listed gives all records, as they were at a resource version.
	Listed(all []*HubRecord, version string) error
	Changed(record *HubRecord, deleted bool)
}

// Follow lists the records and then watches them, until ctx ends or the watch cannot go on.
func (r Records) Follow(ctx context.Context, follower RecordFollower) error {
	ctx = quiet(ctx)
	all, version, err := r.list(ctx)
	if err != nil {
		return err
	}
	if err := follower.Listed(all, version); err != nil {
		return err
	}
	streams, err := dynamic.NewForConfigAndClient(restConfig(r.client.server), httpClient(r.client.transport, 0))
	if err != nil {
		return err
	}
	source := &cache.ListWatch{WatchFuncWithContext: streams.Resource(recordsResource).Watch}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, source)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return about("the watch of the hubs' records", apierrors.FromObject(event.Object))
		}
		record, err := recordOf(event.Object)
		if err != nil {
			return err
		}
		follower.Changed(record, event.Type == watch.Deleted)
	}
	return ctx.Err()
}

// list names no resource version, so that it gets what etcd has now, and not what one API server last heard.
func (r Records) list(ctx context.Context) (all []*HubRecord, version string, err error) {
	options := metav1.ListOptions{Limit: recordsPerPage}
	for {
		page, err := r.resource.List(ctx, options)
		if err != nil {
			return nil, "", about("the hubs' records", err)
		}
		for _, object := range page.Items {
			record, err := recordOf(&object)
			if err != nil {
				return nil, "", err
			}
			all = append(all, record)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return all, page.GetResourceVersion(), nil
		}
	}
}

func recordOf(object runtime.Object) (*HubRecord, error) {
	content, ok := object.(runtime.Unstructured)
	if !ok {
		return nil, fmt.Errorf("the API server has sent a %T as a record", object)
	}
	var record HubRecord
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(content.UnstructuredContent(), &record)
	return &record, err
}
