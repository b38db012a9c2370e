package protocol

// LabelsAndTaints are labels and taints, as k3s's flags take them.
type LabelsAndTaints struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

// LabelChange asks the hub to change the node's own Node, as its settings have changed.
type LabelChange struct {
	Drop LabelsAndTaints `json:"drop"`
	Set  LabelsAndTaints `json:"set"`
}

// LabelReply says what was left undone.
type LabelReply struct {
	// Foreign are the taints that stay as they are, since the hub cannot tell that the node itself has set them.
	Foreign []string `json:"foreign,omitempty"`
}
