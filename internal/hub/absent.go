package hub

import (
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

const (
	returnWindow = 30 * 24 * time.Hour
	// maxSharing bounds the absentees of invites without a limit, which a group can use up for ever. Its instances have the invite in their user data.
	maxSharing = 250
)

// absentee is an invited node that was removed for its silence. Its key stands in for the invite, which may be spent.
type absentee struct {
	Name       string            `json:"name"`
	InstanceID string            `json:"instance-id,omitempty"`
	Invite     protocol.InviteID `json:"invite-id"`
	Since      time.Time         `json:"since"`
}

// awaited returns the absentee whose key asks for l, if that may still return.
func (h *hub) awaited(l lease) (absentee, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	back, found := h.absent[l.Key]
	return back, found && back.Name == l.Name && time.Since(back.Since) < returnWindow && !h.invites[back.Invite].Revoked
}

// expectBack returns the edits that let l's node return and forget those that no longer
// may, and what to call once they are committed. The caller holds mu, as for the method below.
func (h *hub) expectBack(l lease, now time.Time) (edits []edit, committed func()) {
	if l.Invite == "" || !slices.Contains([]cause{afterNotice, reaped, expired}, l.Cause) {
		return nil, func() {}
	}
	var lapsed, sharing []protocol.Fingerprint
	for key, a := range h.absent {
		if invite := h.invites[a.Invite]; now.Sub(a.Since) > returnWindow || invite.Revoked {
			lapsed = append(lapsed, key)
		} else if invite.Uses == 0 {
			sharing = append(sharing, key)
		}
	}
	if len(sharing) >= maxSharing {
		lapsed = append(lapsed, slices.MinFunc(sharing, func(a, b protocol.Fingerprint) int { return h.absent[a].Since.Compare(h.absent[b].Since) }))
	}
	for _, key := range lapsed {
		edits = append(edits, drop(absentBucket, key))
	}
	entry := absentee{l.Name, l.InstanceID, l.Invite, now.UTC()}
	return append(edits, put(absentBucket, l.Key, entry)), func() {
		for _, key := range lapsed {
			delete(h.absent, key)
		}
		h.absent[l.Key] = entry
	}
}

// removeAbsent ends the right of a node that is gone already to come back by itself.
func (h *hub) removeAbsent(r Removal) (lines []string, err error) {
	var keys []protocol.Fingerprint
	var banned []string
	var edits []edit
	for key, a := range h.absent {
		if a.Name == r.Name {
			keys, banned, edits = append(keys, key), append(banned, string(key), a.InstanceID), append(edits, drop(absentBucket, key))
		}
	}
	for _, old := range h.history {
		if old.Name == r.Name && old.State == report.Gone {
			banned = append(banned, old.InstanceID)
		}
	}
	if len(banned) == 0 {
		return nil, nil
	}
	if r.Forget {
		banned = nil
	}
	ban, done := h.ban(r.Name, banned...)
	if err := commit(h.db, append(edits, ban...)...); err != nil {
		return nil, err
	}
	done()
	for _, key := range keys {
		delete(h.absent, key)
	}
	if len(ban) > 0 {
		return []string{r.Name + " is gone already; keep it out"}, nil
	}
	return []string{r.Name + " is gone already"}, nil
}
