package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// stays is true of the pods that would come straight back, and of those that their kubelet is done with. A pod that
// was evicted has ended some time before the kubelet deletes it, and a StatefulSet replaces it only after that.
func stays(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(&pod)
	done := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		done = *grace == 0 // Only finalizers keep it then.
	}
	return mirror || owner != nil && owner.Kind == "DaemonSet" || done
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
	going := slices.DeleteFunc(pods.Items, stays)
	refusals := make([]error, len(going))
	var group errgroup.Group
	group.SetLimit(evictionsAtOnce)
	for i, pod := range going {
		group.Go(func() error {
			refusals[i] = c.evict(ctx, pod.ObjectMeta, force)
			return nil
		})
	}
	err := group.Wait()
	return count(refusals, node.Ready), err
}

// count takes an error or nil for each pod. With no kubelet at work, nothing would end those that were evicted.
func count(refusals []error, kubeletWorks bool) (left protocol.Remaining) {
	for _, err := range refusals {
		switch {
		case err == nil && kubeletWorks:
			left.Stopping++
		case err == nil:
		case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
			left.Held++
		default: // The API is overloaded or away, a webhook objects, or the pod has two budgets.
			left.Held++
			left.Failed++
			left.Failure = cmp.Or(left.Failure, err.Error())
		}
	}
	return left
}

func (c *Client) evict(ctx context.Context, pod metav1.ObjectMeta, force bool) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	path := "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
	err := Write(ctx, c, http.MethodPost, path+"/eviction", policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	})
	if err = ignore(err, http.StatusNotFound); force && Code(err) != 0 {
		return c.Delete(ctx, path, string(pod.UID))
	}
	return err
}

func (c *Client) patch(ctx context.Context, node *Node, patch string) error {
	return Write(ctx, c, http.MethodPatch, NodePath(node.Name), json.RawMessage(patch))
}
