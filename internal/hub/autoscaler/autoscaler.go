// Package autoscaler writes the manifest of a cluster-autoscaler that runs on the k3s server.
package autoscaler

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
)

var (
	//go:embed manifest.yaml
	manifest string

	clusterForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)
	imageForm   = regexp.MustCompile(`^[a-z0-9][A-Za-z0-9._/:@-]{0,300}$`)
	versionForm = regexp.MustCompile(`^v1\.[0-9]+\.`)
)

// Settings are what the operator gives.
type Settings struct {
	Region, ClusterName string
	// Image, if empty, is that of the server's minor version.
	Image string
	// Credentials are zero if the Secret exists already.
	Credentials Credentials
}

// Check reports every problem. The forms also keep the values plain text in YAML.
func (s Settings) Check() (problems fault.Problems) {
	if !ec2name.Region.MatchString(s.Region) {
		problems.Add("region", "", errors.New("give the groups' region, such as us-east-2"))
	}
	if !clusterForm.MatchString(s.ClusterName) {
		problems.Add("cluster-name", "",
			errors.New("give the name in the groups' discovery tag: up to 40 letters, digits, - and _"))
	}
	if s.Image != "" && !imageForm.MatchString(s.Image) {
		problems.Add("image", "", errors.New("is not a container image's name"))
	}
	return problems
}

// ImageFor returns the first release of the autoscaler for a server's minor version.
func ImageFor(serverVersion string) (string, error) {
	minor := versionForm.FindString(serverVersion)
	if minor == "" {
		return "", fmt.Errorf("%q is not a Kubernetes version", serverVersion)
	}
	return "registry.k8s.io/autoscaling/cluster-autoscaler:" + minor + "0", nil
}

// Manifest returns all but the Secret, for the server with this Node and port.
func (s Settings) Manifest(node string, port int) string {
	return strings.NewReplacer(
		"@NODE@", node, "@PORT@", strconv.Itoa(port), "@IMAGE@", s.Image, "@REGION@", s.Region,
		"@CLUSTER@", s.ClusterName, "@KEY@", fmt.Sprintf("%.4x", sha256.Sum256([]byte(s.Credentials.keyID))),
	).Replace(manifest)
}
