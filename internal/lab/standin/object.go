package standin

import (
	"strings"
	"time"
)

// Object is any Kubernetes object, in the fields that the lab looks at.
type Object struct {
	Type     string `json:"type,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	Metadata struct {
		Name        string                  `json:"name,omitempty"`
		UID         string                  `json:"uid,omitempty"`
		Version     string                  `json:"resourceVersion,omitempty"`
		Deleting    string                  `json:"deletionTimestamp,omitempty"`
		Owners      []struct{ Kind string } `json:"ownerReferences,omitempty"`
		Labels      map[string]string       `json:"labels,omitempty"`
		Annotations map[string]string       `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ProviderID    string  `json:"providerID,omitempty"`
		PodCIDR       string  `json:"podCIDR,omitempty"`
		Unschedulable bool    `json:"unschedulable,omitempty"`
		Taints        []Taint `json:"taints,omitempty"`
		// Renewed is set only in a Lease.
		Renewed time.Time `json:"renewTime,omitzero"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []Condition `json:"conditions,omitempty"`
		Addresses  []Address   `json:"addresses,omitempty"`
		NodeInfo   struct {
			BootID string `json:"bootID,omitempty"`
		} `json:"nodeInfo,omitzero"`
	} `json:"status,omitzero"`
	Data    map[string][]byte `json:"data,omitempty"`
	Items   []Object          `json:"items,omitempty"`
	Subsets []struct {
		Addresses []struct{ IP string }
		Ports     []struct{ Port int }
	} `json:"subsets,omitempty"`
}

// Taint is a Node's taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Condition is a Node's condition.
type Condition struct {
	Type      string    `json:"type"`
	Status    string    `json:"status"`
	Heartbeat time.Time `json:"lastHeartbeatTime,omitzero"`
}

// Address is a Node's address.
type Address struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

// Ready reports whether a Node is Ready.
func (o Object) Ready() bool {
	for _, condition := range o.Status.Conditions {
		if condition.Type == "Ready" {
			return condition.Status == "True"
		}
	}
	return false
}

// Address returns a Node's addresses of one type, with commas between.
func (o Object) Address(kind string) string {
	var found []string
	for _, address := range o.Status.Addresses {
		if address.Type == kind {
			found = append(found, address.Address)
		}
	}
	return strings.Join(found, ",")
}
