// Package ec2name checks the forms of the names that EC2 gives.
package ec2name

import (
	"regexp"
	"strings"
)

// Lengths are checked in Go, because a long counted repeat is slow to compile, and every start of wgjoin would pay.

const regionPattern = `[a-z]{2,4}(?:-[a-z]+){1,3}-[0-9]{1,2}`

var (
	instanceIDForm   = regexp.MustCompile(`^i-[0-9a-f]+$`)
	regionForm       = regexp.MustCompile(`^` + regionPattern + `$`)
	zoneForm         = regexp.MustCompile(`^` + regionPattern + `(?:[a-z]|-([a-z0-9-]+))$`)
	instanceTypeForm = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]*[a-z0-9]$`)
	vpcIDForm        = regexp.MustCompile(`^vpc-[0-9a-z]+$`)
	roleNameForm     = regexp.MustCompile(`^[\w+=,.@-]+$`)
)

// IsInstanceID reports whether text is i- and 8 or 17 hex digits.
func IsInstanceID(text string) bool {
	digits := len(text) - len("i-")
	return (digits == 8 || digits == 17) && instanceIDForm.MatchString(text)
}

// IsRegion reports whether text has the form of us-east-1 or us-gov-west-1.
func IsRegion(text string) bool { return regionForm.MatchString(text) }

// IsZone reports whether text is the name of an availability zone, such as us-east-2a, or of a Local or Wavelength
// Zone, such as us-west-2-lax-1a. A zone's ID, such as use2-az1, is not its name.
func IsZone(text string) bool {
	const maxParts, maxPartLength = 4, 8
	match := zoneForm.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	location := match[1]
	if location == "" {
		return true
	}

	parts := strings.Split(location, "-")
	for _, part := range parts {
		if part == "" || len(part) > maxPartLength {
			return false
		}
	}
	return len(parts) <= maxParts
}

// IsInstanceType reports whether text has the form of t3.micro or c7i.metal-24xl.
func IsInstanceType(text string) bool {
	const maxLength = 30
	family, size, _ := strings.Cut(text, ".")
	return len(family) <= maxLength && len(size) <= maxLength && instanceTypeForm.MatchString(text)
}

// IsVPCID reports whether text is vpc- and up to 32 letters and digits.
func IsVPCID(text string) bool { return len(text) <= len("vpc-")+32 && vpcIDForm.MatchString(text) }

// IsRoleName reports whether text can be the name of an IAM role, without its path.
func IsRoleName(text string) bool { return len(text) <= 64 && roleNameForm.MatchString(text) }
