package kube

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
)

// Marks are what people set on a Node to steer pods. Their JSON is stored.
type Marks struct {
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []corev1.Taint    `json:"taints,omitempty"`
	Cordoned bool              `json:"cordoned,omitempty"`
}

// None reports whether there are none.
func (m Marks) None() bool { return len(m.Labels)+len(m.Taints) == 0 && !m.Cordoned }

// Clone returns marks that can be changed without m.
func (m Marks) Clone() Marks {
	labels := map[string]string{}
	maps.Copy(labels, m.Labels)
	return Marks{labels, slices.Clone(m.Taints), m.Cordoned}
}

// IndexOf returns the place of the taint that has the same key and effect, or -1.
func (m Marks) IndexOf(taint corev1.Taint) int {
	return slices.IndexFunc(m.Taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
}

// Beside adds what m lacks of other.
func (m Marks) Beside(other Marks) Marks {
	all := other.Clone()
	maps.Copy(all.Labels, m.Labels)
	all.Taints = slices.DeleteFunc(all.Taints, func(taint corev1.Taint) bool { return m.IndexOf(taint) >= 0 })
	return Marks{all.Labels, slices.Concat(m.Taints, all.Taints), m.Cordoned || other.Cordoned}
}

// ParseTaint takes key=value:Effect or key:Effect apart.
func ParseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// Marks reads those of a Node.
func (c *Client) Marks(ctx context.Context, node *Node) (Marks, error) {
	marks, _, err := c.readMarks(ctx, node)
	return marks, err
}

func (c *Client) readMarks(ctx context.Context, node *Node) (_ Marks, resourceVersion string, _ error) {
	var o corev1.Node
	err := read(ctx, c.request(http.MethodGet).Resource("nodes").Name(node.Name), &o)
	return Marks{o.Labels, o.Spec.Taints, o.Spec.Unschedulable}, o.ResourceVersion, err
}

// EditMarks changes a Node's. Its taints can only be written all at once, so this starts over if others get in between.
func (c *Client) EditMarks(ctx context.Context, node *Node, edit func(Marks) Marks) error {
	conflict := func(err error) bool { return Code(err) == http.StatusConflict }
	return retry.OnError(retry.DefaultRetry, conflict, func() error {
		old, resourceVersion, err := c.readMarks(ctx, node)
		if err != nil {
			return err
		}
		var patch struct {
			Metadata struct {
				UID             string             `json:"uid"`
				ResourceVersion string             `json:"resourceVersion"`
				Labels          map[string]*string `json:"labels"`
			} `json:"metadata"`
			Spec struct {
				Taints        []corev1.Taint `json:"taints"`
				Unschedulable bool           `json:"unschedulable"`
			} `json:"spec"`
		}
		marks, labels := edit(old.Clone()), map[string]*string{}
		for key := range old.Labels {
			labels[key] = nil
		}
		for key, value := range marks.Labels {
			labels[key] = &value
		}
		patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.Labels = node.UID, resourceVersion, labels
		patch.Spec.Taints, patch.Spec.Unschedulable = marks.Taints, marks.Cordoned
		return Write(ctx, c, http.MethodPatch, NodePath(node.Name), patch)
	})
}
