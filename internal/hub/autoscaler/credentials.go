package autoscaler

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/secret"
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
		"metadata: {name: cluster-autoscaler-aws, namespace: kube-system}\n"+
		"stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q}\n", c.keyID, c.secret.Reveal())
}

var (
	// These match AWS's credentials file, shell variables, and the JSON of `aws iam create-access-key`.
	namedKeyID  = regexp.MustCompile(`(?im)^[^#;\n]*access_?key_?id"?\s*[=:]\s*["']?(\w{16,128})\b`)
	namedSecret = regexp.MustCompile(`(?im)^[^#;\n]*secret_?access_?key"?\s*[=:]\s*["']?([\w/+=]{16,})`)
	// consoleRow is the second line of the CSV that AWS's console offers.
	consoleRow = regexp.MustCompile(`(?m)^"?([A-Z0-9]{16,128})"?[,;]"?([\w/+=]{16,})"?\s*$`)
)

// ParseCredentials reads one access key, in any of the forms in which AWS hands it out.
func ParseCredentials(text string) (Credentials, error) {
	ids, secrets := namedKeyID.FindAllStringSubmatch(text, 2), namedSecret.FindAllStringSubmatch(text, 2)
	if row := consoleRow.FindStringSubmatch(text); row != nil {
		ids, secrets = [][]string{row}, [][]string{row[1:]}
	}
	switch {
	case len(ids) > 1:
		return Credentials{}, errors.New("holds several keys; give a file with only the autoscaler's")
	case len(ids) == 0 || len(secrets) != 1:
		return Credentials{}, errors.New("holds no access key; " +
			"give aws_access_key_id and aws_secret_access_key, as in AWS's credentials file")
	case strings.HasPrefix(ids[0][1], "ASIA"):
		return Credentials{}, errors.New("holds temporary credentials, which would expire; give an IAM user's key")
	}
	return Credentials{ids[0][1], secret.New(secrets[0][1])}, nil
}
