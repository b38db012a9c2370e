package aws

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// partition is a part of AWS with accounts and endpoints of its own.
type partition struct {
	name, domain string
	regions      *regexp.Regexp
}

// partitions ends with the commercial one, which takes any region that no other has.
var partitions = []partition{
	{"aws-cn", "amazonaws.com.cn", regexp.MustCompile(`^cn-[a-z]+-[0-9]+$`)},
	{"aws-us-gov", "amazonaws.com", regexp.MustCompile(`^us-gov-[a-z]+-[0-9]+$`)},
	{"aws-eusc", "amazonaws.eu", regexp.MustCompile(`^eusc-[a-z]+-[a-z]+-[0-9]+$`)},
	{"aws-iso", "c2s.ic.gov", regexp.MustCompile(`^us-iso-[a-z]+-[0-9]+$`)},
	{"aws-iso-b", "sc2s.sgov.gov", regexp.MustCompile(`^us-isob-[a-z]+-[0-9]+$`)},
	{"aws-iso-e", "cloud.adc-e.uk", regexp.MustCompile(`^eu-isoe-[a-z]+-[0-9]+$`)},
	{"aws-iso-f", "csp.hci.ic.gov", regexp.MustCompile(`^us-isof-[a-z]+-[0-9]+$`)},
	// Not s3-...: sts.s3-east-1.amazonaws.com would be somebody's bucket.
	{"aws", "amazonaws.com", regexp.MustCompile(`^[a-z]{2}-[a-z]+-[0-9]+$`)},
}

// stsHost returns the regional STS host and its partition, or "" for what is no region.
func stsHost(region string) (host, partitionName string) {
	for _, p := range partitions {
		if len(region) < 40 && p.regions.MatchString(region) {
			return "sts." + region + "." + p.domain, p.name
		}
	}
	return "", ""
}

var (
	roleForm    = regexp.MustCompile(`^arn:([a-z-]+):iam::([0-9]{12}):role/(?:[!-~]*/)?([\w+=,.@-]{1,64})$`)
	sessionForm = regexp.MustCompile(`^arn:([a-z-]+):sts::([0-9]{12}):assumed-role/([\w+=,.@-]{1,64})/` +
		`(i-(?:[0-9a-f]{8}|[0-9a-f]{17}))$`)
)

// ParseRole reads a role's ARN, with or without a path.
func ParseRole(arn string) (protocol.Role, error) {
	if match := roleForm.FindStringSubmatch(strings.TrimSpace(arn)); match != nil {
		for _, p := range partitions {
			if p.name == match[1] {
				return roleOf(match), nil
			}
		}
	}
	return "", fmt.Errorf("%.120q is not an IAM role's ARN; "+
		"give the role, not its instance profile, as in arn:aws:iam::123456789012:role/worker", arn)
}

// ParseRoles reads the ARNs of a flag or an argument with this name.
func ParseRoles(name string, arns []string) (roles []protocol.Role, problems fault.Problems) {
	for _, arn := range arns {
		role, err := ParseRole(arn)
		problems.Add(name, "", err)
		roles = append(roles, role)
	}
	return roles, problems
}

func roleOf(match []string) protocol.Role {
	return protocol.Role("arn:" + match[1] + ":iam::" + match[2] + ":role/" + match[3])
}
