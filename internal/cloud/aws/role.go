package aws

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const accountIDLength = 12

var (
	roleForm    = regexp.MustCompile(`^arn:([a-z-]+):iam::([0-9]+):role/(?:[!-~]*/)?([^/]+)$`)
	sessionForm = regexp.MustCompile(`^arn:([a-z-]+):sts::([0-9]+):assumed-role/([^/]+)/([^/]+)$`)
)

// iamRole is a role without its path, which the ARN of a session does not have.
type iamRole struct {
	partition, account, name string
}

func (r iamRole) valid() bool {
	_, known := partitionNamed(r.partition)
	return known && len(r.account) == accountIDLength && ec2name.IsRoleName(r.name)
}

func (r iamRole) arn() protocol.Role {
	return protocol.Role("arn:" + r.partition + ":iam::" + r.account + ":role/" + r.name)
}

func parseIAMRole(arn string) (iamRole, bool) {
	match := roleForm.FindStringSubmatch(strings.TrimSpace(arn))
	if match == nil {
		return iamRole{}, false
	}
	role := iamRole{partition: match[1], account: match[2], name: match[3]}
	return role, role.valid()
}

// instanceSession is an instance that has assumed a role. EC2 names the session after the instance.
type instanceSession struct {
	role       iamRole
	instanceID string
}

func parseInstanceSession(arn string) (instanceSession, bool) {
	match := sessionForm.FindStringSubmatch(arn)
	if match == nil {
		return instanceSession{}, false
	}
	session := instanceSession{
		role:       iamRole{partition: match[1], account: match[2], name: match[3]},
		instanceID: match[4],
	}
	return session, session.role.valid() && ec2name.IsInstanceID(session.instanceID)
}

// ParseRole reads a role's ARN, with or without a path, and returns it without.
func ParseRole(arn string) (protocol.Role, error) {
	role, ok := parseIAMRole(arn)
	if !ok {
		return "", fmt.Errorf("%.120q is not an IAM role's ARN; "+
			"give the role, not its instance profile, as in arn:aws:iam::123456789012:role/worker", arn)
	}
	return role.arn(), nil
}

// CheckARN is ParseRole for a role that is to be assumed. It keeps the path, which AssumeRole needs.
func CheckARN(arn string) (string, error) {
	_, err := ParseRole(arn)
	return strings.TrimSpace(arn), err
}

// ParseRoles reads the ARNs of a flag or an argument with this name.
func ParseRoles(name string, arns []string) ([]protocol.Role, fault.Problems) {
	var roles []protocol.Role
	var problems fault.Problems
	for _, arn := range arns {
		role, err := ParseRole(arn)
		problems.Add(name, "", err)
		roles = append(roles, role)
	}
	return roles, problems
}
