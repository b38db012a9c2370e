// Package ec2name holds the forms of the names that EC2 gives.
package ec2name

import "regexp"

// The forms.
var (
	InstanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)
	Region     = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+){1,3}-[0-9]{1,2}$`)
)
