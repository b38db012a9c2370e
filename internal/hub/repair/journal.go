package repair

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	journalDir     = "/var/lib/wgjoin/repair"
	journalVersion = 1
)

// journal is on disk from before the Node is deleted until it is back, so that a repair which was killed can go on.
type journal struct {
	Version    int                   `json:"version"`
	ProviderID k3sinstall.ProviderID `json:"provider-id"`
	Node       savedNode             `json:"node"`
}

// savedNode is the part of a Node that outlives its repair. The kubelet reports the status anew.
type savedNode struct {
	Metadata savedMetadata   `json:"metadata"`
	Spec     corev1.NodeSpec `json:"spec"`
}

type savedMetadata struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func journalPath(nodeName string) string { return journalDir + "/" + nodeName + ".json" }

func readJournal(path string) (j journal, found bool, err error) {
	const fix = "it held the Node's labels and taints; if the Node exists, delete the file"
	return disk.ReadVersioned[journal](path, journalVersion, fix)
}

func newJournal(node *corev1.Node, id k3sinstall.ProviderID) journal {
	metadata := savedMetadata{Name: node.Name, Labels: node.Labels, Annotations: node.Annotations}
	return journal{Version: journalVersion, ProviderID: id, Node: savedNode{Metadata: metadata, Spec: node.Spec}}
}

// wantedNode returns the saved Node, with the right provider ID.
func (j journal) wantedNode() *corev1.Node {
	saved := j.Node.Metadata
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations},
		Spec:       j.Node.Spec,
	}
	node.Spec.ProviderID = string(j.ProviderID)
	return node
}
