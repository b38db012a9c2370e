// Package nodelabels decides which labels and taints a node may change, and which it gets back after it was reaped.
package nodelabels

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// maxSaved bounds what a group leaves behind, whose instances never return.
const maxSaved = 500

// MayReturn reports whether the machine of a lease that is leaving may come back to this Node's place.
func MayReturn(lease registry.Lease, node *kube.Node) bool {
	unasked := lease.Cause == registry.Reaped || lease.Cause == registry.Replaced
	return unasked && !lease.Notice.Final() && !node.ScaledDown
}

// Save keeps a Node's labels and taints for its machine's return, and forgets those that are too old or too many.
func Save(table registry.SavedLabelsByName, lease registry.Lease, labels kube.LabelsAndTaints,
	now time.Time) registry.SavedLabelsByName {
	table = makeRoom(table, now)
	if earlier, waiting := Waiting(table, lease, now); waiting { // The machine has gone again before it had them back.
		labels = labels.Union(earlier)
	}
	permanent := lease.Role != "" && !lease.Ephemeral
	if !permanent && labels.Empty() {
		return table
	}
	saved := registry.SavedLabels{
		Key:       lease.Key,
		ByRole:    lease.Role != "",
		Permanent: permanent,
		OwnTaints: lease.OwnTaints,
		Since:     now.UTC(),
	}
	return table.With(lease.Name, withLabels(saved, labels))
}

func makeRoom(table registry.SavedLabelsByName, now time.Time) registry.SavedLabelsByName {
	var oldestName string
	oldest := now
	for name, saved := range table.All() {
		if now.Sub(saved.Since) >= registry.ReturnWindow {
			table = table.Without(name)
		} else if !saved.Since.After(oldest) {
			oldestName = name
			oldest = saved.Since
		}
	}
	if table.Len() >= maxSaved {
		return table.Without(oldestName)
	}
	return table
}

// Waiting returns the labels and taints that were saved for this lease's machine.
func Waiting(table registry.SavedLabelsByName, lease registry.Lease, now time.Time) (kube.LabelsAndTaints, bool) {
	saved, found := savedFor(table, lease, now)
	return labelsOf(saved), found
}

// savedFor gives nothing to another machine that has taken the name.
func savedFor(table registry.SavedLabelsByName, lease registry.Lease, now time.Time) (registry.SavedLabels, bool) {
	saved, found := table.Get(lease.Name)
	sameMachine := saved.Key == lease.Key || saved.ByRole && lease.Role != ""
	if !found || !sameMachine || now.Sub(saved.Since) >= registry.ReturnWindow {
		return registry.SavedLabels{}, false
	}
	return saved, true
}

// Resume returns a new lease with what the same machine's last lease has left. Its Node will register with these
// taints.
func Resume(table registry.SavedLabelsByName, lease registry.Lease, taints []string, now time.Time) registry.Lease {
	saved, waiting := savedFor(table, lease, now)
	if waiting {
		lease.Ephemeral = lease.Ephemeral && !saved.Permanent
		lease.OwnTaints = saved.OwnTaints
	}
	lease.OwnTaints = claimTaints(lease.OwnTaints, taints, labelsOf(saved))
	return lease
}

func labelsOf(saved registry.SavedLabels) kube.LabelsAndTaints {
	labels := kube.LabelsAndTaints{Labels: saved.Labels, Cordoned: saved.Cordoned}
	for _, stored := range saved.Taints {
		taint := corev1.Taint{Key: stored.Key, Value: stored.Value, Effect: corev1.TaintEffect(stored.Effect)}
		if !stored.Added.IsZero() {
			taint.TimeAdded = &metav1.Time{Time: stored.Added}
		}
		labels.Taints = append(labels.Taints, taint)
	}
	return labels
}

func withLabels(saved registry.SavedLabels, labels kube.LabelsAndTaints) registry.SavedLabels {
	saved.Labels = labels.Labels
	saved.Cordoned = labels.Cordoned
	saved.Taints = nil
	for _, taint := range labels.Taints {
		stored := registry.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)}
		if taint.TimeAdded != nil {
			stored.Added = taint.TimeAdded.UTC()
		}
		saved.Taints = append(saved.Taints, stored)
	}
	return saved
}
