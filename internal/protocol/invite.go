package protocol

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/secret"
)

// An invite is the word wgj-ID-SECRET, with parts of these lengths in base 32.
const (
	inviteIDLength     = 8
	inviteSecretLength = 26
)

var inviteForm = regexp.MustCompile(`\bwgj-([a-z2-7]+)-([a-z2-7]+)\b`)

// InviteID names an invite, and is no secret.
type InviteID string

// Invite is a right to join.
type Invite struct {
	ID   InviteID
	Text secret.Text
}

// NewInvite makes an invite with 130 secret bits.
func NewInvite() Invite {
	id := strings.ToLower(rand.Text()[:inviteIDLength])
	password := strings.ToLower(rand.Text()[:inviteSecretLength])
	return Invite{ID: InviteID(id), Text: secret.New("wgj-" + id + "-" + password)}
}

// ParseInvite finds the invite in text, which may be all that `wgjoin hub invite` printed.
func ParseInvite(text string) (Invite, error) {
	var found Invite
	for _, match := range inviteForm.FindAllStringSubmatch(strings.ToLower(text), -1) {
		if len(match[1]) != inviteIDLength || len(match[2]) != inviteSecretLength {
			continue
		}
		if found.ID != "" && found.Text.Reveal() != match[0] {
			return Invite{}, errors.New("holds several invites; keep only the one that this machine is to use")
		}
		found = Invite{ID: InviteID(match[1]), Text: secret.New(match[0])}
	}
	if found.ID == "" {
		return Invite{}, errors.New("is not an invite; copy all of the wgj-... word that `wgjoin hub invite` printed")
	}
	return found, nil
}

// Hash is what the hub stores. The secret is random and long, so it needs no salt.
func (i Invite) Hash() []byte {
	sum := sha256.Sum256([]byte(i.Text.Reveal()))
	return sum[:]
}
