package spec

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// NodeLabels works out how a Node's labels and taints must change.
//
// Kubernetes takes a kubelet's taints only as its Node is made, and k3s never removes a label. So a worker keeps each
// changed flag as pending, until the change has been made to the Node.
type NodeLabels struct {
	// wanted is k3s's command line as the Spec has it, and installed as the install env on disk has it.
	wanted    []k3s.Flag
	installed []k3s.Flag
	// ofInstance are the cloud's labels, ofSettings the flags of wgjoin's settings, and ofConfig those of k3s's config.
	ofInstance []k3s.Flag
	ofSettings []k3s.Flag
	ofConfig   []k3s.Flag
}

// NodeLabels returns the labels and taints of the Spec's Node.
func (s Spec) NodeLabels() NodeLabels {
	return NodeLabels{
		wanted:     s.KnownAgent().Flags,
		installed:  s.Machine.Env.Flags,
		ofInstance: s.instanceLabels(),
		ofSettings: s.Flags,
		ofConfig:   k3s.FlagsOf(s.Machine.K3sConfig),
	}
}

// tracked returns the labels and taints among flags, but for the labels that describe the instance.
func (l NodeLabels) tracked(flags []k3s.Flag) sets.Set[string] {
	tracked := sets.New[string]()
	for _, flag := range flags {
		describesInstance := slices.ContainsFunc(l.ofInstance, flag.ConflictsWith) &&
			!slices.Contains(l.ofSettings, flag)
		if flag.Name == k3s.FlagNodeTaint || (flag.Name == k3s.FlagNodeLabel && !describesInstance) {
			tracked.Insert(flag.String())
		}
	}
	return tracked
}

// Pending adds to the pending flags each one in which the install env on disk differs from the Spec.
func (l NodeLabels) Pending(pending string) string {
	if len(l.installed) == 0 {
		return pending
	}
	changed := l.tracked(l.wanted).SymmetricDifference(l.tracked(l.installed))
	changed.Insert(strings.Fields(pending)...)
	return strings.Join(sets.List(changed), " ")
}

// Change returns what the pending flags mean for the Node.
func (l NodeLabels) Change(pending string) protocol.LabelChange {
	changed, _ := k3s.ParseFlags(strings.Fields(pending)) // Pending has made the text from flags.
	inForce := slices.Concat(l.wanted, l.ofConfig)

	var set, drop []k3s.Flag
	for _, flag := range changed {
		if slices.Contains(l.wanted, flag) {
			set = append(set, flag)
		} else if !slices.ContainsFunc(inForce, flag.ConflictsWith) {
			drop = append(drop, flag)
		}
	}
	return protocol.LabelChange{Drop: k3s.LabelsAndTaintsOf(drop), Set: k3s.LabelsAndTaintsOf(set)}
}

// KubectlFor returns the commands that make a change to a Node, or "" if the change is empty.
func KubectlFor(node string, change protocol.LabelChange) string {
	labels := slices.Clone(change.Set.Labels)
	for _, label := range change.Drop.Labels {
		key, _, _ := strings.Cut(label, "=")
		labels = append(labels, key+"-")
	}
	taints := slices.Clone(change.Set.Taints)
	for _, taint := range change.Drop.Taints {
		taints = append(taints, taint+"-")
	}

	var commands []string
	if len(labels) > 0 {
		commands = append(commands, "kubectl label node "+node+" --overwrite "+strings.Join(labels, " "))
	}
	if len(taints) > 0 {
		commands = append(commands, "kubectl taint node "+node+" --overwrite "+strings.Join(taints, " "))
	}
	return strings.Join(commands, "; ")
}
