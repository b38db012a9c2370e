package registry

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// maxSavedMarks bounds what a group leaves behind, whose instances never return.
	maxSavedMarks = 500
	// maxOwnTaints is in bytes.
	maxOwnTaints = 4096
)

// SavedMarks are what people had set on a Node when the hub removed it unasked.
type SavedMarks struct {
	kube.LabelsAndTaints
	// Key is the machine's. One that joins by its role may have another by the time it returns.
	Key    protocol.Fingerprint `json:"key"`
	ByRole bool                 `json:"by-role,omitempty"`
	// Permanent says that `hub keep` had made it so.
	Permanent bool      `json:"permanent,omitempty"`
	OwnTaints string    `json:"own-taints,omitempty"`
	Since     time.Time `json:"since"`
}

// MayReturn reports whether the machine of a lease that is leaving may come back to this Node's place.
func (l Lease) MayReturn(node *kube.Node) bool {
	return (l.Cause == Reaped || l.Cause == Replaced) && !l.Notice.Final() && !node.ScaledDown
}

// SaveMarks keeps a lease's marks for its return, and forgets those that are too old or too many.
func (r Records) SaveMarks(l Lease, marks kube.LabelsAndTaints, now time.Time) Records {
	oldest := SavedMarks{Since: now}
	var oldestName string
	for name, saved := range r.Marks.All() {
		if now.Sub(saved.Since) >= returnWindow {
			r.Marks = r.Marks.Without(name)
		} else if !saved.Since.After(oldest.Since) {
			oldestName, oldest = name, saved
		}
	}
	if r.Marks.Len() >= maxSavedMarks {
		r.Marks = r.Marks.Without(oldestName)
	}
	if earlier, waiting := r.MarksFor(l, now); waiting { // It has gone again before it had them back.
		marks = marks.Union(earlier.LabelsAndTaints)
	}
	if permanent := l.Role != "" && !l.Ephemeral; permanent || !marks.Empty() {
		r.Marks = r.Marks.With(l.Name, SavedMarks{marks, l.Key, l.Role != "", permanent, l.OwnTaints, now.UTC()})
	}
	return r
}

// MarksFor returns those that wait for this lease's machine. Another that has taken its name gets none.
func (r Records) MarksFor(l Lease, now time.Time) (SavedMarks, bool) {
	saved, found := r.Marks.Get(l.Name)
	return saved, found && (saved.Key == l.Key || saved.ByRole && l.Role != "") && now.Sub(saved.Since) < returnWindow
}

// resuming returns a new lease with what the same machine's last one has left. Its Node will have these taints.
func (r Records) resuming(l Lease, taints []string, now time.Time) Lease {
	saved, waiting := r.MarksFor(l, now)
	if !waiting {
		return l.claiming(taints, kube.LabelsAndTaints{})
	}
	l.Ephemeral, l.OwnTaints = l.Ephemeral && !saved.Permanent, saved.OwnTaints
	return l.claiming(taints, saved.LabelsAndTaints)
}

// Keep makes a node permanent, or ephemeral.
func (r Records) Keep(name string, permanent bool) (Records, error) {
	l, found := r.ByName(name)
	if !found || l.State == Leaving {
		return r, fault.Usage(fmt.Sprintf("no node %.70q is enrolled", name),
			"see `wgjoin hub nodes`; if it was reaped, run this once it is back")
	}
	return r.Amend(l.Key, func(l *Lease) { l.Ephemeral = !permanent }), nil
}

func taintID(text string) string {
	taint := kube.ParseTaint(text)
	return taint.Key + ":" + string(taint.Effect)
}

func (l Lease) ownsTaint(text string) bool {
	return slices.Contains(strings.Fields(l.OwnTaints), taintID(text))
}

// NoteChange records a node's own change, given what its Node has now. Marks that wait for that Node are changed too.
func (r Records) NoteChange(key protocol.Fingerprint, change protocol.LabelChange, have kube.LabelsAndTaints,
	now time.Time) Records {
	l, _ := r.Leases.Get(key)
	saved, waiting := r.MarksFor(l, now)
	if waiting {
		have = have.Union(saved.LabelsAndTaints)
		saved.LabelsAndTaints, _ = l.Changing(saved.LabelsAndTaints, protocol.LabelChange{Drop: change.Drop})
		r.Marks = r.Marks.With(l.Name, saved)
	}
	return r.Amend(key, func(l *Lease) { *l = l.claiming(change.Set.Taints, have) })
}

// claiming returns the lease as the owner of those of these taints that its Node does not have yet.
func (l Lease) claiming(taints []string, have kube.LabelsAndTaints) Lease {
	for _, text := range taints {
		if !l.ownsTaint(text) && have.IndexOf(kube.ParseTaint(text)) < 0 && len(l.OwnTaints)+len(text) < maxOwnTaints {
			l.OwnTaints = strings.TrimSpace(l.OwnTaints + " " + taintID(text))
		}
	}
	return l
}

// Changing returns the marks once a node's own change is made, and the taints that it may not touch. Kubernetes keeps
// a kubelet from its taints so that a node cannot draw pods to itself, and the hub must be no way round that.
func (l Lease) Changing(marks kube.LabelsAndTaints, change protocol.LabelChange) (_ kube.LabelsAndTaints, foreign []string) {
	marks = marks.Clone()
	for _, label := range change.Drop.Labels {
		key, _, _ := strings.Cut(label, "=")
		delete(marks.Labels, key)
	}
	for _, label := range change.Set.Labels {
		key, value, _ := strings.Cut(label, "=")
		marks.Labels[key] = value
	}
	for _, text := range change.Drop.Taints {
		if i := marks.IndexOf(kube.ParseTaint(text)); i >= 0 && l.ownsTaint(text) {
			marks.Taints = slices.Delete(marks.Taints, i, i+1)
		} else if i >= 0 {
			foreign = append(foreign, text)
		}
	}
	for _, text := range change.Set.Taints {
		taint := kube.ParseTaint(text)
		i := marks.IndexOf(taint)
		switch {
		case i < 0:
			marks.Taints = append(marks.Taints, taint)
		case l.ownsTaint(text):
			marks.Taints[i].Value = taint.Value
		case marks.Taints[i].Value != taint.Value:
			foreign = append(foreign, text)
		}
	}
	return marks, foreign
}
