package protocol

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/secret"
)

// InviteID names an invite, and is no secret.
type InviteID string

// Invite is a right to join.
type Invite struct {
	ID   InviteID
	Text secret.Text
}

// NewInvite makes an invite with 130 secret bits.
func NewInvite() Invite {
	id := strings.ToLower(rand.Text()[:8])
	return Invite{InviteID(id), secret.New("wgj-" + id + "-" + strings.ToLower(rand.Text()[:26]))}
}

var inviteForm = regexp.MustCompile(`\bwgj-([a-z2-7]{8})-[a-z2-7]{26}\b`)

// ParseInvite finds the invite in text, which may be all that `wgjoin hub invite` printed.
func ParseInvite(text string) (Invite, error) {
	match := inviteForm.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return Invite{}, errors.New("is not an invite; copy all of the wgj-... word that `wgjoin hub invite` printed")
	}
	return Invite{InviteID(match[1]), secret.New(match[0])}, nil
}

// Hash is what the hub stores. The secret is random and long, so it needs no salt.
func (i Invite) Hash() []byte {
	sum := sha256.Sum256([]byte(i.Text.Reveal()))
	return sum[:]
}
