package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// HubNamespace holds the Secrets and Leases that several hubs share.
const HubNamespace = "wgjoin-system"

const (
	recordsPrefix = "/apis/wgjoin.github.io/v1"
	recordsPath   = recordsPrefix + "/hubrecords"
)

// The records belong to no namespace, so only a cluster-wide right reaches them.
const recordsDefinition = `{"metadata": {"name": "hubrecords.wgjoin.github.io"}, "spec": {
	"group": "wgjoin.github.io", "scope": "Cluster", "names": {"plural": "hubrecords", "kind": "HubRecord"},
	"versions": [{"name": "v1", "served": true, "storage": true,
		"additionalPrinterColumns": [
			{"name": "Table", "type": "string", "jsonPath": ".spec.table"},
			{"name": "Key", "type": "string", "jsonPath": ".spec.key"}],
		"schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": {
			"type": "object", "required": ["table", "key", "value"], "properties": {
				"table": {"type": "string"}, "key": {"type": "string"}, "value": {"type": "string"},
				"born": {"type": "integer"}}}}}}}]}}`

var recordsVersion = schema.GroupVersion{Group: "wgjoin.github.io", Version: "v1"}

// HubRecord is the custom resource that holds one of the hubs' records.
type HubRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              RecordSpec `json:"spec"`
}

// RecordSpec is its content.
type RecordSpec struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	// Value is JSON. As text it costs the API server far less than a tree whose fields it would track.
	Value string `json:"value"`
	// Born is the resource version that the object was created with, once it has another.
	Born uint64 `json:"born,omitempty"`
}

// HubRecordList is a page of them.
type HubRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []HubRecord `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (r *HubRecord) DeepCopyObject() runtime.Object {
	return &HubRecord{r.TypeMeta, *r.DeepCopy(), r.Spec}
}

// DeepCopyObject implements runtime.Object.
func (l *HubRecordList) DeepCopyObject() runtime.Object {
	items := slices.Clone(l.Items)
	for i := range items {
		items[i].ObjectMeta = *items[i].DeepCopy()
	}
	return &HubRecordList{l.TypeMeta, *l.DeepCopy(), items}
}

// InstallRecords makes the records' definition and the hubs' namespace, unless they exist.
func (c *Client) InstallRecords(ctx context.Context) error {
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	err := ignore(Write(ctx, c, http.MethodPost, definitions, json.RawMessage(recordsDefinition)), http.StatusConflict)
	if err != nil {
		return err
	}
	namespace := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: HubNamespace}}
	return ignore(Write(ctx, c, http.MethodPost, "/api/v1/namespaces", namespace), http.StatusConflict)
}

// CheckQuorum makes a read that etcd answers only with a quorum.
func (c *Client) CheckQuorum(ctx context.Context) error {
	_, err := c.Get(ctx, "/api/v1/namespaces/kube-system", nil)
	return err
}

// PutRecord replaces the object that has this resource version, or with "" creates it. It returns the new version.
func (c *Client) PutRecord(ctx context.Context, name, version string, spec RecordSpec) (string, error) {
	object := HubRecord{
		metav1.TypeMeta{APIVersion: recordsVersion.String(), Kind: "HubRecord"},
		metav1.ObjectMeta{Name: name, ResourceVersion: version}, spec,
	}
	method, path := http.MethodPut, recordsPath+"/"+name
	if version == "" {
		method, path = http.MethodPost, recordsPath
	}
	reply, err := exchange(ctx, c, method, path, object)
	if err == nil {
		err = json.Unmarshal(reply, &object)
	}
	return object.ResourceVersion, err
}

// DeleteRecord deletes the object that has this resource version.
func (c *Client) DeleteRecord(ctx context.Context, name, version string) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}}
	return Write(ctx, c, http.MethodDelete, recordsPath+"/"+name, options)
}

// ClearRecords deletes them all, or as many as one request has the time for.
func (c *Client) ClearRecords(ctx context.Context) error {
	return Write(ctx, c, http.MethodDelete, recordsPath, metav1.DeleteOptions{})
}

// RecordFollower is told of the records, one call at a time and in the order of their changes.
type RecordFollower interface {
	// Listed gives them all, as they were at a resource version.
	Listed(all []*HubRecord, version string) error
	Changed(record *HubRecord, deleted bool)
}

// FollowRecords lists the records and then watches them, until ctx ends or the watch cannot go on.
func (c *Client) FollowRecords(ctx context.Context, follower RecordFollower) error {
	source := cache.NewListWatchFromClient(recordGetter{c}, "hubrecords", "", fields.Everything())
	list := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		options.ResourceVersion = "" // A reflector would take any old list that the API server has at hand.
		return list(ctx, options)
	}
	return cache.NewReflector(source, &HubRecord{}, reflected{follower}, 0).ListAndWatchWithContext(quiet(ctx))
}

type recordGetter struct{ client *Client }

func (g recordGetter) Get() *rest.Request {
	return g.client.request(http.MethodGet).AbsPath(recordsPrefix)
}

// reflected is a cache.ReflectorStore.
type reflected struct{ follower RecordFollower }

func (r reflected) Add(object any) error { return r.Update(object) }
func (reflected) Resync() error          { return nil }

func (r reflected) Update(object any) error {
	r.follower.Changed(object.(*HubRecord), false)
	return nil
}

func (r reflected) Delete(object any) error {
	r.follower.Changed(object.(*HubRecord), true)
	return nil
}

func (r reflected) Replace(objects []any, version string) error {
	all := make([]*HubRecord, len(objects))
	for i, object := range objects {
		all[i] = object.(*HubRecord)
	}
	return r.follower.Listed(all, version)
}
