package autoscaler

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Credentials are an IAM user's access key.
type Credentials struct {
	keyID  string
	secret secret.Text
}

// Secret returns the manifest of the Secret, or "" for zero credentials.
func (c Credentials) Secret() string {
	if c.keyID == "" {
		return ""
	}
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\n"+
		"metadata: {name: "+SecretName+", namespace: kube-system}\n"+
		"stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q}\n", c.keyID, c.secret.Reveal())
}

// half is one of the two texts that make an access key.
type half string

const (
	idHalf     half = "access key ID"
	secretHalf half = "secret access key"
)

// maxFields bounds the work on a file that is a list of keys.
const maxFields = 500

var (
	// Each tool spells the names in its own way, and many put a prefix before them.
	idName     = regexp.MustCompile(`(?i)access[ _-]*key[ _-]*id$`)
	secretName = regexp.MustCompile(`(?i)(secret[ _-]*access|aws_?secret)[ _-]*key$`)

	idForm     = regexp.MustCompile(`^\w{16,128}$`)
	secretForm = regexp.MustCompile(`^[\w/+=]{16,}$`)
	// issuedID is stricter than idForm, which is all that IAM's API promises.
	issuedID = regexp.MustCompile(`^A[KS]IA[A-Z0-9]{12,124}$`)
	// encodedID is how AKIA and ASIA start in base64.
	encodedID = regexp.MustCompile(`^(QUtJQ|QVNJQ)`)
)

// mentionsKey spares the patterns most of a file that is something else.
func mentionsKey(text string) bool { return strings.Contains(strings.ToLower(text), "key") }

// halfNamed returns the half that a variable, key or column of this name holds, or "".
func halfNamed(name string) half {
	name = strings.TrimSpace(name)
	switch {
	case !mentionsKey(name):
	case idName.MatchString(name):
		return idHalf
	case secretName.MatchString(name):
		return secretHalf
	}
	return ""
}

// field is one half of a key as a file has it. The place is for messages, and never repeats a value.
type field struct {
	half         half
	value, place string
}

// fault says why the value cannot be that half of a key.
func (f field) fault() error {
	switch {
	case f.half == idHalf && encodedID.MatchString(f.value):
		return errors.New("is still in base64; decode both values, or give a valid Secret with them under data")
	case f.half == idHalf && !idForm.MatchString(f.value), f.half == secretHalf && !secretForm.MatchString(f.value):
		return errors.New("is cut short or has characters that no key has; copy it again from what AWS gave you")
	}
	return textfile.CheckFilled(f.value)
}

type fields []field

// add ignores a name that is no half of a key, and an empty value.
func (fs *fields) add(h half, value, place string) {
	value = strings.TrimSpace(value)
	if h != "" && value != "" && len(*fs) <= maxFields {
		*fs = append(*fs, field{h, value, place})
	}
}

// usable returns the sound values of one half. A value that several places have is returned once.
func (fs fields) usable(h half) (found fields) {
	for _, f := range fs {
		// AWS's tools disagree on a profile that is written twice, so that counts as two.
		elsewhere := func(other field) bool { return other.value == f.value && other.place != f.place }
		if f.half == h && f.fault() == nil && !slices.ContainsFunc(found, elsewhere) {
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

// ParseCredentials reads one access key, in any of the forms in which AWS hands it out or people keep it.
func ParseCredentials(text string) (Credentials, error) {
	found := readAny(text, readJSON, readCSV, readProfiles, readYAML, readShell)
	ids, secrets := found.usable(idHalf), found.usable(secretHalf)
	const several = "holds several keys (%s); give a file with only the autoscaler's"
	switch {
	case len(ids) > 1:
		return Credentials{}, fmt.Errorf(several, ids.places())
	case len(secrets) > 1:
		return Credentials{}, fmt.Errorf(several, secrets.places())
	case len(found) > maxFields:
		return Credentials{}, fmt.Errorf(several, fmt.Sprintf("over %d entries", maxFields))
	case !found.whole():
		return Credentials{}, cmp.Or(brokenSecret(text), found.lack())
	case strings.HasPrefix(ids[0].value, "ASIA"):
		return Credentials{}, errors.New("holds temporary credentials, which would expire; give an IAM user's key")
	}
	return Credentials{ids[0].value, secret.New(secrets[0].value)}, nil
}

// readAny returns what the first reader finds that finds a whole key. A reader finds nothing in another's format.
func readAny(text string, readers ...func(string) fields) fields {
	named := readNamed(text)
	if len(named) > maxFields {
		return named
	}
	var partial fields
	for _, read := range readers {
		found := read(text)
		if found.whole() {
			// Where a name is given twice, the libraries keep the last value without a word.
			return append(found, slices.DeleteFunc(named, func(f field) bool {
				same := func(other field) bool { return other.value == f.value }
				return !issuedID.MatchString(f.value) || slices.ContainsFunc(found, same)
			})...)
		}
		if len(partial) == 0 {
			partial = found
		}
	}
	if named.whole() || len(partial) == 0 {
		return named
	}
	return partial
}

// lack says why these are no whole key.
func (fs fields) lack() error {
	for _, f := range fs {
		if err := f.fault(); err != nil && len(fs.usable(f.half)) == 0 {
			return fmt.Errorf("holds no access key: the %s in %s %w", f.half, f.place, err)
		}
	}
	if len(fs.usable(idHalf)) > 0 {
		return errors.New("holds no access key, only its ID; AWS shows the secret once, " +
			"so if it is lost, make a new key with: aws iam create-access-key")
	}
	return errors.New("holds no access key; " +
		"give aws_access_key_id and aws_secret_access_key, as in AWS's credentials file")
}
