package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	// cordonMark tells our cordon from the operator's, which is never lifted.
	cordonMark      = "wgjoin/cordoned-for"
	mirrorMark      = "kubernetes.io/config.mirror"
	evictionsAtOnce = 8
)

// Remaining counts the pods that a drain has yet to see go.
type Remaining struct {
	// Held were refused eviction, as a disruption budget does.
	Held int `json:"held"`
	// Stopping are shutting down.
	Stopping int `json:"stopping"`
}

func (r Remaining) String() string {
	return fmt.Sprintf("pods held by a disruption budget: %d; shutting down: %d", r.Held, r.Stopping)
}

type pod struct {
	Metadata struct {
		Name, Namespace, UID, DeletionTimestamp string
		Annotations                             map[string]string
		OwnerReferences                         []owner
	}
	Status struct{ Phase string }
}

type owner struct {
	Kind       string
	Controller bool
}

// stays is true of the pods that would come straight back, and of those that have ended.
func (p pod) stays() bool {
	_, mirror := p.Metadata.Annotations[mirrorMark]
	return mirror || slices.Contains(p.Metadata.OwnerReferences, owner{"DaemonSet", true}) || p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed"
}

// Drain cordons a Node and asks once for each of its pods to be evicted. With force, it deletes those that are refused.
func (c *Client) Drain(ctx context.Context, node *Node, reason string, force bool) (Remaining, error) {
	if !node.Unschedulable {
		patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {%q: %q}}, "spec": {"unschedulable": true}}`, node.UID, cordonMark, reason)
		if err := c.Write(ctx, http.MethodPatch, NodePath(node.Name), patch); err != nil {
			return Remaining{}, err
		}
	}
	pods, err := list(ctx, c, "/api/v1/pods?fieldSelector="+url.QueryEscape("spec.nodeName="+node.Name), func(p pod) pod { return p })
	if err != nil {
		return Remaining{}, err
	}
	var held, stopping atomic.Int32
	var group errgroup.Group
	group.SetLimit(evictionsAtOnce)
	for _, p := range slices.DeleteFunc(pods, pod.stays) {
		group.Go(func() error {
			refused, err := c.evict(ctx, p, force)
			if refused {
				held.Add(1)
			} else if node.Ready { // With no kubelet at work, nothing would end them.
				stopping.Add(1)
			}
			return err
		})
	}
	err = group.Wait()
	return Remaining{int(held.Load()), int(stopping.Load())}, err
}

func (c *Client) evict(ctx context.Context, p pod, force bool) (refused bool, err error) {
	meta := p.Metadata
	if meta.DeletionTimestamp != "" {
		return false, nil
	}
	path := "/api/v1/namespaces/" + url.PathEscape(meta.Namespace) + "/pods/" + url.PathEscape(meta.Name)
	err = c.Write(ctx, http.MethodPost, path+"/eviction", fmt.Appendf(nil,
		`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}, "deleteOptions": {"preconditions": {"uid": %q}}}`, meta.Name, meta.UID))
	switch code := Code(err); {
	case code == 0:
		return false, err
	case code == http.StatusNotFound || code == http.StatusConflict:
		return false, nil
	case force:
		return false, c.Delete(ctx, path, meta.UID)
	default: // A budget answers 429, two budgets for one pod 500, and a webhook what it likes.
		return true, nil
	}
}

// Uncordon lifts the cordon if Drain set it.
func (c *Client) Uncordon(ctx context.Context, node *Node) error {
	if !node.Drained {
		return nil
	}
	return c.Write(ctx, http.MethodPatch, NodePath(node.Name), fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}, "spec": {"unschedulable": null}}`, cordonMark))
}
