package protocol

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/secret"
)

// Keys are a node's or the hub's private keys. They marshal for storage, and print as a mask.
type Keys struct {
	WireGuard []byte `json:"wireguard"`
	// TLS is an Ed25519 seed.
	TLS []byte `json:"tls"`
}

// NewKeys makes both keys.
func NewKeys() Keys {
	keys := Keys{WireGuard: make([]byte, wgtypes.KeyLen), TLS: make([]byte, ed25519.SeedSize)}
	_, _ = rand.Read(keys.WireGuard) // It cannot fail, and WireGuard clamps the key itself.
	_, _ = rand.Read(keys.TLS)
	return keys
}

// Whole reports whether both keys are there. The other methods need that.
func (k Keys) Whole() bool {
	return len(k.WireGuard) == wgtypes.KeyLen && len(k.TLS) == ed25519.SeedSize
}

// Format implements fmt.Formatter.
func (Keys) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, secret.Mask) }

// Tunnel returns the private WireGuard key.
func (k Keys) Tunnel() wgtypes.Key { return wgtypes.Key(k.WireGuard) }

// Fingerprint names the TLS key.
func (k Keys) Fingerprint() Fingerprint {
	der, _ := x509.MarshalPKIXPublicKey(ed25519.NewKeyFromSeed(k.TLS).Public()) // It knows Ed25519.
	return FingerprintOf(der)
}

// Certificate wraps the TLS key. Each side looks at the other's key alone, so names and dates mean nothing.
func (k Keys) Certificate() (tls.Certificate, error) {
	key := ed25519.NewKeyFromSeed(k.TLS)
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Fingerprint is "sha256:" and the hash of a public key's DER, in hex.
type Fingerprint string

// Hint is the protocol name by which a client says in its TLS hello that it trusts this key. A hub that has two keys
// shows the newer only to a client that does.
func (f Fingerprint) Hint() string { return fmt.Sprintf("%s%.23s", HintPrefix, f) }

// HintPrefix begins every [Fingerprint.Hint].
const HintPrefix = "wgjoin/"

// FingerprintOf hashes a SubjectPublicKeyInfo.
func FingerprintOf(der []byte) Fingerprint {
	return Fingerprint(fmt.Sprintf("sha256:%x", sha256.Sum256(der)))
}

var fingerprintForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// ParseFingerprint reads a fingerprint in either letter case.
func ParseFingerprint(text string) (Fingerprint, error) {
	text = strings.ToLower(text)
	if !fingerprintForm.MatchString(text) {
		return "", errors.New("is not sha256: and 64 hex digits; " +
			"copy it from `wgjoin hub user-data` or `wgjoin hub invite`")
	}
	return Fingerprint(text), nil
}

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
	matches := inviteForm.FindAllStringSubmatch(strings.ToLower(text), -1)
	if matches == nil {
		return Invite{}, errors.New("is not an invite; copy all of the wgj-... word that `wgjoin hub invite` printed")
	}
	first := matches[0]
	if slices.ContainsFunc(matches, func(other []string) bool { return other[0] != first[0] }) {
		return Invite{}, errors.New("holds several invites; keep only the one that this machine is to use")
	}
	return Invite{InviteID(first[1]), secret.New(first[0])}, nil
}

// Hash is what the hub stores. The secret is random and long, so it needs no salt.
func (i Invite) Hash() []byte {
	sum := sha256.Sum256([]byte(i.Text.Reveal()))
	return sum[:]
}
