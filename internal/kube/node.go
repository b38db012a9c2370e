package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

const (
	// uninitializedTaint stays on a Node, and keeps pods off it, until k3s's cloud controller has seen it.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// autoscalerTaint is put on a Node before cluster-autoscaler ends its instance.
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// Node is the part of a Node object that wgjoin judges.
type Node struct {
	Name       string
	UID        string
	ProviderID string
	BootID     string
	Addresses  []netip.Addr // of type InternalIP
	Ready      bool
	// Reason is the kubelet's word on the Ready condition.
	Reason        string
	Uninitialized bool
	Unschedulable bool
	// Drained says that Drain cordoned it.
	Drained bool
	// ScaledDown says that cluster-autoscaler has marked it for deletion.
	ScaledDown bool
	Version    string // the kubelet's
	PodRanges  []netip.Prefix
	// Flannel is the address to which other nodes send its pods' traffic, if it has announced one.
	Flannel netip.Addr
}

// Node reads a Node. It returns nil if there is none of that name.
func (c *Client) Node(ctx context.Context, name string) (*Node, error) {
	body, err := c.Get(ctx, NodePath(name), nil)
	if Code(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return ParseNode(body)
}

// NodesPath is the collection of Nodes.
const NodesPath = "/api/v1/nodes"

// NodePath returns the path of one Node.
func NodePath(name string) string { return NodesPath + "/" + url.PathEscape(name) }

// Nodes lists every Node.
func (c *Client) Nodes(ctx context.Context) ([]*Node, error) {
	return list(ctx, c, NodesPath, nodeObject.node)
}

type taint struct{ Key string }

type nodeObject struct {
	Metadata struct {
		Name, UID   string
		Annotations map[string]string
	}
	Spec struct {
		ProviderID    string
		PodCIDRs      []netip.Prefix
		Unschedulable bool
		Taints        []taint
	}
	Status struct {
		Conditions []struct{ Type, Status, Message string }
		Addresses  []struct{ Type, Address string }
		NodeInfo   struct{ BootID, KubeletVersion string }
	}
}

// ParseNode reads a Node object's JSON.
func ParseNode(body []byte) (*Node, error) {
	var object nodeObject
	if err := json.Unmarshal(body, &object); err != nil {
		return nil, fmt.Errorf("read a Node: %w", err)
	}
	return object.node(), nil
}

func (o nodeObject) node() *Node {
	node := &Node{
		Name:          o.Metadata.Name,
		UID:           o.Metadata.UID,
		ProviderID:    o.Spec.ProviderID,
		BootID:        o.Status.NodeInfo.BootID,
		Uninitialized: slices.Contains(o.Spec.Taints, taint{uninitializedTaint}),
		Unschedulable: o.Spec.Unschedulable,
		Drained:       o.Metadata.Annotations[cordonMark] != "",
		ScaledDown:    slices.Contains(o.Spec.Taints, taint{autoscalerTaint}),
		Version:       o.Status.NodeInfo.KubeletVersion,
		PodRanges:     o.Spec.PodCIDRs,
	}
	node.Flannel, _ = netip.ParseAddr(o.Metadata.Annotations["flannel.alpha.coreos.com/public-ip"])
	for _, condition := range o.Status.Conditions {
		if condition.Type == "Ready" {
			node.Ready, node.Reason = condition.Status == "True", condition.Message
		}
	}
	for _, address := range o.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && address.Type == "InternalIP" {
			node.Addresses = append(node.Addresses, addr)
		}
	}
	return node
}
