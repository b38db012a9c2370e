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

// uninitializedTaint stays on a Node, and keeps pods off it, until k3s's cloud controller has seen it.
const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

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
	body, err := c.Get(ctx, NodesPath, nil)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []json.RawMessage }
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	nodes := make([]*Node, len(list.Items))
	for i, item := range list.Items {
		if nodes[i], err = ParseNode(item); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// ParseNode reads a Node object's JSON.
func ParseNode(body []byte) (*Node, error) {
	type taint struct{ Key string }
	var object struct {
		Metadata struct{ Name, UID string }
		Spec     struct {
			ProviderID string
			Taints     []taint
		}
		Status struct {
			Conditions []struct{ Type, Status, Message string }
			Addresses  []struct{ Type, Address string }
			NodeInfo   struct{ BootID string }
		}
	}
	if err := json.Unmarshal(body, &object); err != nil {
		return nil, fmt.Errorf("read a Node: %w", err)
	}
	node := &Node{
		Name:          object.Metadata.Name,
		UID:           object.Metadata.UID,
		ProviderID:    object.Spec.ProviderID,
		BootID:        object.Status.NodeInfo.BootID,
		Uninitialized: slices.Contains(object.Spec.Taints, taint{uninitializedTaint}),
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == "Ready" {
			node.Ready, node.Reason = condition.Status == "True", condition.Message
		}
	}
	for _, address := range object.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && address.Type == "InternalIP" {
			node.Addresses = append(node.Addresses, addr)
		}
	}
	return node, nil
}

// GitVersion returns the server's version, such as v1.34.3+k3s1.
func (c *Client) GitVersion(ctx context.Context) (string, error) {
	body, err := c.Get(ctx, "/version", nil)
	if err != nil {
		return "", err
	}
	var version struct{ GitVersion string }
	err = json.Unmarshal(body, &version)
	return version.GitVersion, err
}
