// Package autoscaler writes the manifest of a cluster-autoscaler that runs on a k3s server.
package autoscaler

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
)

// SecretName is the Secret in kube-system that holds an access key.
const SecretName = "cluster-autoscaler-aws"

var (
	//go:embed manifest.yaml
	manifest string

	plainFlag   = regexp.MustCompile(`^--[\w=,./:-]*\w$`)
	versionForm = regexp.MustCompile(`^v1\.[0-9]+\.`)
)

// ImageFor returns the newest release of the autoscaler that is known for a server's minor version, or else the first.
func ImageFor(serverVersion string) (string, error) {
	minor := versionForm.FindString(serverVersion)
	if minor == "" {
		return "", fmt.Errorf("%q is not a Kubernetes version", serverVersion)
	}
	patch := map[string]int{
		"v1.30.": 7, "v1.31.": 5, "v1.32.": 7, "v1.33.": 6, "v1.34.": 5, "v1.35.": 2, "v1.36.": 1,
	}[minor]
	return fmt.Sprint("registry.k8s.io/autoscaling/cluster-autoscaler:", minor, patch), nil
}

// The end of the manifest, for each way into AWS. It goes on from the container's env.
const (
	withKey = `          envFrom: [{secretRef: {name: ` + SecretName + `}}]
`
	withRole = `            - {name: AWS_ROLE_ARN, value: %s}
            - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/run/secrets/aws/token}
            - {name: AWS_STS_REGIONAL_ENDPOINTS, value: regional}
          volumeMounts: [{name: aws, mountPath: /var/run/secrets/aws, readOnly: true}]
      volumes:
        - name: aws
          projected:
            sources: [{serviceAccountToken: {path: token, audience: ` + aws.Audience + `}}]
`
)

// literal keeps printable text as it is through YAML, and through the kubelet's expansion of $(NAME).
func literal(text string) string {
	if plainFlag.MatchString(text) {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "$", "$$"))
}

// Manifest returns all but the Secret, for the server with this Node and port.
func (s Settings) Manifest(node string, port int) string {
	const tag = "k8s.io/cluster-autoscaler/"
	var args strings.Builder
	for _, arg := range override([]string{
		"--cloud-provider=aws", "--node-group-auto-discovery=asg:tag=" + tag + "enabled," + tag + s.ClusterName,
		"--expander=least-waste", "--balance-similar-node-groups", "--address=127.0.0.1:8085",
	}, s.Args) {
		args.WriteString("\n            - " + literal(arg))
	}
	access := withKey
	if s.Role != "" {
		access = fmt.Sprintf(withRole, literal(s.Role))
	}
	return strings.NewReplacer(
		"@NODE@", node, "@PORT@", strconv.Itoa(port), "@IMAGE@", s.Image, "@REGION@", s.Region,
		" # @ARGS@", args.String(), "@KEY@", fmt.Sprintf("%.4x", sha256.Sum256([]byte(s.Credentials.keyID))),
	).Replace(manifest) + access
}
