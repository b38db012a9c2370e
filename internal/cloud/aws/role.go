package aws

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var (
	roleForm    = regexp.MustCompile(`^arn:([a-z-]+):iam::([0-9]{12}):role/(?:[!-~]*/)?([\w+=,.@-]{1,64})$`)
	sessionForm = regexp.MustCompile(`^arn:([a-z-]+):sts::([0-9]{12}):assumed-role/([\w+=,.@-]{1,64})/` +
		`(i-(?:[0-9a-f]{8}|[0-9a-f]{17}))$`)
)

// ParseRole reads a role's ARN, with or without a path.
func ParseRole(arn string) (protocol.Role, error) {
	if match := roleForm.FindStringSubmatch(strings.TrimSpace(arn)); match != nil {
		if _, found := partitionNamed(match[1]); found {
			return roleOf(match), nil
		}
	}
	return "", fmt.Errorf("%.120q is not an IAM role's ARN; "+
		"give the role, not its instance profile, as in arn:aws:iam::123456789012:role/worker", arn)
}

// CheckARN is ParseRole for a role that is to be assumed, which takes its path too.
func CheckARN(arn string) (string, error) {
	_, err := ParseRole(arn)
	return strings.TrimSpace(arn), err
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
