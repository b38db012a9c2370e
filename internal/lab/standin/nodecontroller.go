package standin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

	instanceTypeLabel     = "node.kubernetes.io/instance-type"
	betaInstanceTypeLabel = "beta.kubernetes.io/instance-type"
	controlPlaneLabel     = "node-role.kubernetes.io/control-plane"
	etcdLabel             = "node-role.kubernetes.io/etcd"

	memberNameAnnotation    = "etcd.k3s.cattle.io/node-name"
	memberAddressAnnotation = "etcd.k3s.cattle.io/node-address"
	removeMemberAnnotation  = "etcd.k3s.cattle.io/remove"
	removedMemberAnnotation = "etcd.k3s.cattle.io/removed-node-name"
	// memberFinalizer keeps a deleted Node until its etcd member is gone.
	memberFinalizer = "wrangler.cattle.io/managed-etcd-controller"
)

// nodeController does what a k3s server does to Nodes. It is their cloud controller, keeps servers' Nodes and etcd's
// members in step, and removes the password of a deleted Node. It never deletes a Node.
type nodeController struct {
	flags Flags
	api   API
	// etcd is nil unless the server has embedded etcd.
	etcd *etcd
}

func (c nodeController) run() {
	interval := 200 * time.Millisecond
	path := Nodes
	if c.etcd != nil {
		// Each server runs this loop. To spare etcd, they read less often, and from the API server's cache.
		interval = 500 * time.Millisecond
		path = Nodes + "?resourceVersion=0"
	}

	var previous []string
	for range time.Tick(interval) {
		list, status := c.api.Call(http.MethodGet, path, nil)
		if status != http.StatusOK {
			continue
		}
		var names []string
		for _, node := range list.Items {
			names = append(names, node.Metadata.Name)
			c.reconcile(node)
		}
		for _, name := range previous {
			if !slices.Contains(names, name) {
				c.api.Call(http.MethodDelete, secretPath(nodePasswordSecret(name)), nil)
			}
		}
		previous = names
	}
}

// reconcile ignores calls that fail, since the next round makes them again.
func (c nodeController) reconcile(node Object) {
	if node.Metadata.Annotations[internalIPAnnotation] != "" { // Until then, the agent has not described its Node.
		c.initialize(c.updateAddresses(node))
	}
	if node.Metadata.Name == c.flags.nodeName() && c.flags.runsAgent() {
		c.markOwnNode(node)
	}
	if node.Metadata.Labels[etcdLabel] != "" {
		c.removeMemberIfAsked(node)
	}
}

// updateAddresses copies a Node's addresses from its annotations to its status. It returns the Node as it then is, or
// an empty Node if the change has failed.
func (c nodeController) updateAddresses(node Object) Object {
	internal := node.Metadata.Annotations[internalIPAnnotation]
	external := node.Metadata.Annotations[externalIPAnnotation]
	if node.Address("InternalIP") == internal && node.Address("ExternalIP") == external {
		return node
	}

	var addresses []Address
	for address := range strings.SplitSeq(internal, ",") {
		addresses = append(addresses, Address{Type: "InternalIP", Address: address})
	}
	addresses = append(addresses, Address{Type: "Hostname", Address: node.Metadata.Name})
	if external != "" {
		addresses = append(addresses, Address{Type: "ExternalIP", Address: external})
	}
	patch := Patch{"status": Patch{"addresses": addresses}}
	updated, _ := c.api.Call(http.MethodPatch, NodePath(node.Metadata.Name)+"/status", patch)
	return updated
}

// initialize gives a new Node k3s's instance type and provider ID, unless it has its own, and lifts its taint.
// From then on, the beta label for the instance type overwrites the stable one.
func (c nodeController) initialize(node Object) {
	path := NodePath(node.Metadata.Name)
	labels := node.Metadata.Labels
	isUninitialized := func(taint Taint) bool { return taint.Key == uninitializedTaint }
	if !slices.ContainsFunc(node.Spec.Taints, isUninitialized) {
		beta := labels[betaInstanceTypeLabel]
		if beta != "" && labels[instanceTypeLabel] != beta {
			c.api.Call(http.MethodPatch, path, Patch{"metadata": Patch{"labels": Patch{instanceTypeLabel: beta}}})
		}
		return
	}

	instanceType := cmp.Or(labels[instanceTypeLabel], "k3s")
	c.api.Call(http.MethodPatch, path, Patch{
		"metadata": Patch{
			"resourceVersion": node.Metadata.Version,
			"labels":          Patch{instanceTypeLabel: instanceType, betaInstanceTypeLabel: instanceType},
		},
		"spec": Patch{
			"taints":     slices.DeleteFunc(slices.Clone(node.Spec.Taints), isUninitialized),
			"providerID": cmp.Or(node.Spec.ProviderID, "k3s://"+node.Metadata.Name),
		},
	})
}

// markOwnNode labels the server's own Node with its roles, and records its etcd member there.
func (c nodeController) markOwnNode(node Object) {
	if node.Metadata.Labels[controlPlaneLabel] == "" {
		c.patchMetadata(node, Patch{"labels": Patch{controlPlaneLabel: "true"}})
		return
	}
	if c.etcd == nil || node.Metadata.Deleting != "" {
		return
	}
	name := c.etcd.name()
	removed := node.Metadata.Annotations[removedMemberAnnotation]
	if node.Metadata.Annotations[memberNameAnnotation] == name || removed == name {
		return
	}

	annotations := Patch{memberNameAnnotation: name, memberAddressAnnotation: c.etcd.address}
	if removed != "" { // The server has joined again, as a new member.
		annotations[removedMemberAnnotation] = nil
		annotations[removeMemberAnnotation] = "false"
	}
	c.patchMetadata(node, Patch{
		"labels":      Patch{etcdLabel: "true"},
		"annotations": annotations,
		"finalizers":  []string{memberFinalizer},
	})
}

// removeMemberIfAsked takes a Node's member out of etcd once the Node is deleted or annotated. As in k3s, the
// annotation that asks for the removal stays.
func (c nodeController) removeMemberIfAsked(node Object) {
	name := node.Metadata.Annotations[memberNameAnnotation]
	if node.Metadata.Deleting != "" {
		if err := removeFromEtcd(name); err == nil {
			c.patchMetadata(node, Patch{"finalizers": nil})
			return
		}
	}

	if node.Metadata.Annotations[removeMemberAnnotation] != "true" || name == "" {
		return
	}
	if err := removeFromEtcd(name); err != nil {
		return
	}
	annotations := Patch{removedMemberAnnotation: name, memberNameAnnotation: nil, memberAddressAnnotation: nil}
	c.patchMetadata(node, Patch{"annotations": annotations})
}

// patchMetadata changes a Node, unless the Node has changed since it was read.
func (c nodeController) patchMetadata(node Object, metadata Patch) {
	metadata["resourceVersion"] = node.Metadata.Version
	c.api.Call(http.MethodPatch, NodePath(node.Metadata.Name), Patch{"metadata": metadata})
}
