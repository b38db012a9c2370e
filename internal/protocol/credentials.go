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
	_, _ = rand.Read(keys.WireGuard) // Read cannot fail, and WireGuard clamps the key itself.
	_, _ = rand.Read(keys.TLS)
	return keys
}

// Whole reports whether both keys are there. The other methods panic without them.
func (k Keys) Whole() bool {
	return len(k.WireGuard) == wgtypes.KeyLen && len(k.TLS) == ed25519.SeedSize
}

// Format implements fmt.Formatter.
func (Keys) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, secret.Mask) }

// Tunnel returns the private WireGuard key.
func (k Keys) Tunnel() wgtypes.Key { return wgtypes.Key(k.WireGuard) }

// Fingerprint names the TLS key.
func (k Keys) Fingerprint() Fingerprint {
	public := ed25519.NewKeyFromSeed(k.TLS).Public()
	der, _ := x509.MarshalPKIXPublicKey(public) // Marshalling an Ed25519 key cannot fail.
	return FingerprintOf(der)
}

// Certificate wraps the TLS key. Each side looks at the other's key alone, so names and dates mean nothing.
func (k Keys) Certificate() (tls.Certificate, error) {
	key := ed25519.NewKeyFromSeed(k.TLS)
	template := &x509.Certificate{
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
	}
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

var fingerprintForm = regexp.MustCompile(`^sha256:[0-9a-f]+$`)

const fingerprintLength = len("sha256:") + 2*sha256.Size

// ParseFingerprint reads a fingerprint in either letter case.
func ParseFingerprint(text string) (Fingerprint, error) {
	text = strings.ToLower(text)
	if len(text) != fingerprintLength || !fingerprintForm.MatchString(text) {
		return "", errors.New("is not sha256: and 64 hex digits; " +
			"copy it from `wgjoin hub user-data` or `wgjoin hub invite`")
	}
	return Fingerprint(text), nil
}
