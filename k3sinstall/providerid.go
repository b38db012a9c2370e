package k3sinstall

import (
	"fmt"
	"regexp"
	"strings"
)

// ProviderID is a Node's spec.providerID. It cannot change once the Node exists.
type ProviderID string

// EC2ProviderID returns the ID by which cluster-autoscaler looks an instance's Node up.
func EC2ProviderID(zone, instanceID string) ProviderID {
	return ProviderID("aws:///" + zone + "/" + instanceID)
}

var (
	notInAWSForm = regexp.MustCompile(`[^-0-9a-z]`)
	anyForm      = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://[A-Za-z0-9/_.:@=+-]+$`)
	// awsForm is cluster-autoscaler's pattern, less its tolerance of empty parts.
	awsForm = regexp.MustCompile(`^aws:///[-0-9a-z]+/[-0-9a-z]+(/[-0-9a-z.]+)?$`)
)

// ExternalProviderID makes up an ID for a machine outside EC2. cluster-autoscaler
// before 1.33 stops scaling altogether when a Node's ID is not in AWS's form.
func ExternalProviderID(nodeName string) ProviderID {
	name := notInAWSForm.ReplaceAllString(strings.ToLower(nodeName), "-")
	if strings.HasPrefix(name, "i-placeholder") { // The autoscaler gives that name to instances that are yet to start.
		name = "node-" + name
	}
	return EC2ProviderID("external", name)
}

// ParseProviderID checks an ID that an operator gave.
func ParseProviderID(text string) (ProviderID, error) {
	isAWS := strings.HasPrefix(strings.ToLower(text), "aws:")
	if !anyForm.MatchString(text) || isAWS && !awsForm.MatchString(text) {
		return "", fmt.Errorf("%.100q is not a provider ID; "+
			"write aws:///<zone>/<instance id> in lower case, another provider's scheme://id, or none", text)
	}
	return ProviderID(text), nil
}
