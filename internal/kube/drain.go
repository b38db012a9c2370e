package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// cordonMark tells our cordon from the operator's, which is never lifted.
	cordonMark      = "wgjoin/cordoned-for"
	cordon          = `{"metadata": {"uid": %q, "annotations": {%q: %q}}, "spec": {"unschedulable": true}}`
	uncordon        = `{"metadata": {"annotations": {%q: null}}, "spec": {"unschedulable": null}}`
	evictionsAtOnce = 8
)

// stays is true of the pods that would come straight back, and of those that have ended.
func stays(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(&pod)
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return mirror || owner != nil && owner.Kind == "DaemonSet" || ended
}

// Drain cordons a Node and asks once for each of its pods to be evicted. With force, it deletes those that are refused.
// With no reason, it lifts the cordon instead, if it set that.
func (c *Client) Drain(ctx context.Context, node *Node, reason string, force bool) (
	none protocol.Remaining, _ error) {
	if reason == "" && node.Drained {
		return none, c.patch(ctx, node, fmt.Sprintf(uncordon, cordonMark))
	} else if reason == "" {
		return none, nil
	}
	if !node.Unschedulable {
		if err := c.patch(ctx, node, fmt.Sprintf(cordon, node.UID, cordonMark, reason)); err != nil {
			return none, err
		}
	}
	var pods corev1.PodList
	request := c.request(http.MethodGet).Resource("pods").Param("fieldSelector", "spec.nodeName="+node.Name)
	if err := read(ctx, request, &pods); err != nil {
		return none, err
	}
	var held, stopping atomic.Int32
	var group errgroup.Group
	group.SetLimit(evictionsAtOnce)
	for _, pod := range slices.DeleteFunc(pods.Items, stays) {
		group.Go(func() error {
			refused, err := c.evict(ctx, pod.ObjectMeta, force)
			if refused {
				held.Add(1)
			} else if node.Ready { // With no kubelet at work, nothing would end them.
				stopping.Add(1)
			}
			return err
		})
	}
	err := group.Wait()
	return protocol.Remaining{Held: int(held.Load()), Stopping: int(stopping.Load())}, err
}

func (c *Client) evict(ctx context.Context, pod metav1.ObjectMeta, force bool) (refused bool, err error) {
	if pod.DeletionTimestamp != nil {
		return false, nil
	}
	path := "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
	err = Write(ctx, c, http.MethodPost, path+"/eviction", policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	})
	switch err = ignore(err, http.StatusNotFound, http.StatusConflict); {
	case Code(err) == 0:
		return false, err
	case force:
		return false, c.Delete(ctx, path, string(pod.UID))
	default: // A budget answers 429, two budgets for one pod 500, and a webhook what it likes.
		return true, nil
	}
}

func (c *Client) patch(ctx context.Context, node *Node, patch string) error {
	return Write(ctx, c, http.MethodPatch, NodePath(node.Name), json.RawMessage(patch))
}
