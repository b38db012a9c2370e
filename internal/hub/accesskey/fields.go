package accesskey

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// half is one of the two texts that make an access key.
type half string

const (
	idHalf     half = "access key ID"
	secretHalf half = "secret access key"
)

const (
	// maxFields bounds the work on a file that is a list of keys.
	maxFields = 500

	minLength   = 16
	maxIDLength = 128
)

// Each tool spells the names in its own way, and many put a prefix before them.
const (
	idNamePattern  = `access[ _-]*key[ _-]*id`
	keyNamePattern = `(?:secret[ _-]*access|aws_?secret)[ _-]*key`
)

var (
	idName     = regexp.MustCompile(`(?i)` + idNamePattern + `$`)
	secretName = regexp.MustCompile(`(?i)` + keyNamePattern + `$`)

	idCharacters     = regexp.MustCompile(`^\w+$`)
	issuedCharacters = regexp.MustCompile(`^[A-Z0-9]+$`)
	secretCharacters = regexp.MustCompile(`^[\w/+=]+$`)
)

// isID holds to all that IAM's API promises of an ID.
func isID(value string) bool {
	return len(value) >= minLength && len(value) <= maxIDLength && idCharacters.MatchString(value)
}

// looksLikeID is stricter, and tells an ID from other text where no name says what a value is.
func looksLikeID(value string) bool { return isID(value) && issuedCharacters.MatchString(value) }

// isIssuedID also asks for the prefix of a user's key or of a temporary one.
func isIssuedID(value string) bool {
	return looksLikeID(value) && (strings.HasPrefix(value, "AKIA") || strings.HasPrefix(value, "ASIA"))
}

// isEncodedID holds for a value that begins as AKIA or ASIA does in base64.
func isEncodedID(value string) bool {
	return strings.HasPrefix(value, "QUtJQ") || strings.HasPrefix(value, "QVNJQ")
}

func isSecret(value string) bool {
	return len(value) >= minLength && secretCharacters.MatchString(value)
}

// mentionsKey spares the patterns most of a file that is something else.
func mentionsKey(text string) bool { return strings.Contains(strings.ToLower(text), "key") }

// halfNamed returns the half that a variable, key or column of this name holds, or "".
func halfNamed(name string) half {
	name = strings.TrimSpace(name)
	switch {
	case !mentionsKey(name):
		return ""
	case idName.MatchString(name):
		return idHalf
	case secretName.MatchString(name):
		return secretHalf
	default:
		return ""
	}
}

// field is one half of a key as a file has it.
type field struct {
	half  half
	value string
	// place says where the field is, for messages.
	place string
}

// check says why the value cannot be that half of a key.
func (f field) check() error {
	if f.half == idHalf && isEncodedID(f.value) {
		return errors.New("is still in base64; decode both values, or give a valid Secret with them under data")
	}
	if (f.half == idHalf && !isID(f.value)) || (f.half == secretHalf && !isSecret(f.value)) {
		return errors.New("is cut short or has characters that no key has; copy it again from what AWS gave you")
	}
	return textfile.CheckFilled(f.value)
}

type fields []field

// add ignores a name that is no half of a key, and an empty value.
func (fs *fields) add(h half, value, place string) {
	value = strings.TrimSpace(value)
	if h != "" && value != "" && !fs.full() {
		*fs = append(*fs, field{half: h, value: value, place: place})
	}
}

func (fs fields) full() bool { return len(fs) > maxFields }

// usable returns the valid values of one half. A value that several places have is returned once.
func (fs fields) usable(h half) fields {
	var found fields
	for _, f := range fs {
		// AWS's tools disagree on a profile that is written twice, so that counts as two.
		elsewhere := func(other field) bool { return other.value == f.value && other.place != f.place }
		if f.half == h && f.check() == nil && !slices.ContainsFunc(found, elsewhere) {
			found = append(found, f)
		}
	}
	return found
}

func (fs fields) whole() bool { return len(fs.usable(idHalf)) > 0 && len(fs.usable(secretHalf)) > 0 }

func (fs fields) places() string {
	const shown = 5
	var places []string
	for _, f := range fs[:min(len(fs), shown)] {
		places = append(places, f.place)
	}
	if len(fs) > shown {
		places = append(places, "and more")
	}
	return strings.Join(places, ", ")
}
