package spec

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Kubernetes takes a kubelet's taints only as its Node is made, and k3s never removes a label.
// So a worker notes each change of those flags, until it has been made to the Node.

// markFlags returns the labels and taints among flags, but for the labels that describe the instance.
func (s Spec) markFlags(flags []k3s.Flag) (marks []string) {
	for _, flag := range flags {
		ofInstance := slices.ContainsFunc(s.ownFlags(), flag.Rivals) && !slices.Contains(s.Flags, flag)
		if flag.Name == k3s.FlagNodeTaint || flag.Name == k3s.FlagNodeLabel && !ofInstance {
			marks = append(marks, flag.String())
		}
	}
	return marks
}

// Marks returns those that its Node should have by its settings.
func (s Spec) Marks() protocol.LabelsAndTaints {
	flags, _ := s.AgentFlags()
	return k3s.LabelsAndTaintsOf(flags)
}

// ChangedMarks adds to those that are noted the flags in which the install env on disk differs from the Spec's.
func (s Spec) ChangedMarks(noted string) string {
	if len(s.Machine.EnvFlags) == 0 {
		return noted
	}
	flags, _ := s.AgentFlags()
	changed := sets.New(s.markFlags(flags)...).SymmetricDifference(sets.New(s.markFlags(s.Machine.EnvFlags)...))
	return strings.Join(sets.List(changed.Insert(strings.Fields(noted)...)), " ")
}

// MarksChange returns what the noted flags mean for the Node.
func (s Spec) MarksChange(noted string) protocol.LabelChange {
	wanted, _ := s.AgentFlags()
	changed, _ := k3s.ParseFlags(strings.Fields(noted)) // They were flags when they were noted.
	var set, drop []k3s.Flag
	for _, flag := range changed {
		if slices.Contains(wanted, flag) {
			set = append(set, flag)
		} else if !slices.ContainsFunc(slices.Concat(wanted, k3s.FlagsOf(s.Machine.K3sConfig)), flag.Rivals) {
			drop = append(drop, flag)
		}
	}
	return protocol.LabelChange{Drop: k3s.LabelsAndTaintsOf(drop), Set: k3s.LabelsAndTaintsOf(set)}
}

// KubectlFor returns the commands that make a change to a Node.
func KubectlFor(node string, change protocol.LabelChange) string {
	labels, taints := slices.Clone(change.Set.Labels), slices.Clone(change.Set.Taints)
	for _, label := range change.Drop.Labels {
		key, _, _ := strings.Cut(label, "=")
		labels = append(labels, key+"-")
	}
	for _, taint := range change.Drop.Taints {
		taints = append(taints, taint+"-")
	}
	var commands []string
	for i, items := range [][]string{labels, taints} {
		verb := []string{"label", "taint"}[i]
		if len(items) > 0 {
			commands = append(commands, "kubectl "+verb+" node "+node+" --overwrite "+strings.Join(items, " "))
		}
	}
	return strings.Join(commands, "; ")
}
