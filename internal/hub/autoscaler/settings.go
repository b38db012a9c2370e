package autoscaler

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
)

// Version is the format of Remembered.
const Version = 1

// Remembered is what one run keeps for the next. Its JSON is a stored format: add fields, and never change one.
type Remembered struct {
	Version     int    `json:"version"`
	Region      string `json:"region"`
	ClusterName string `json:"cluster-name"`
	Role        string `json:"role-arn,omitempty"`
	// Args are the operator's own for the autoscaler.
	Args []string `json:"args,omitempty"`
}

// Settings are what the operator gives.
type Settings struct {
	Remembered
	// Image, if empty, is that of the server's minor version. It is not remembered, so that it follows an upgrade.
	Image string
	// Credentials are zero if there is a role, or the Secret exists already.
	Credentials Credentials
}

// Over fills in from an earlier run what is not given now. An argument replaces the earlier ones of its name.
func (s Settings) Over(old Remembered) Settings {
	s.Region, s.ClusterName = cmp.Or(s.Region, old.Region), cmp.Or(s.ClusterName, old.ClusterName)
	s.Role = strings.TrimSpace(s.Role)
	if s.Credentials == (Credentials{}) {
		s.Role = cmp.Or(s.Role, old.Role)
	}
	var given []string
	for _, arg := range s.Args {
		arg = strings.TrimSpace(arg)
		if strings.EqualFold(arg, "none") {
			old.Args = nil
		} else {
			given = append(given, "--"+strings.TrimLeft(arg, "-"))
		}
	}
	s.Args = override(old.Args, given)
	return s
}

func override(weaker, stronger []string) []string {
	name := func(arg string) string { return strings.SplitN(arg, "=", 2)[0] }
	replaced := func(arg string) bool {
		return slices.ContainsFunc(stronger, func(other string) bool { return name(other) == name(arg) })
	}
	return append(slices.DeleteFunc(slices.Clone(weaker), replaced), stronger...)
}

// Remember returns what the next run starts from.
func (s Settings) Remember() Remembered {
	s.Version = Version
	return s.Remembered
}

var (
	clusterForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)
	imageForm   = regexp.MustCompile(`^[a-z0-9][A-Za-z0-9._/:@-]{0,300}$`)
	argForm     = regexp.MustCompile(`^--[a-z][a-z0-9_-]{0,80}(=.{0,1000})?$`)
)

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
	_, err := aws.CheckARN(s.Role)
	if s.Role != "" && s.Credentials != (Credentials{}) {
		problems.Add("role-arn", "", errors.New("credentials-file is given too; keep one"))
	} else if s.Role != "" {
		problems.Add("role-arn", "", err)
	}
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	for _, arg := range s.Args {
		if !argForm.MatchString(arg) || strings.ContainsFunc(arg, unprintable) {
			problems.Add("autoscaler-arg", "", fmt.Errorf(
				"%.60q is not one flag; write name=value, such as scale-down-unneeded-time=5m", arg))
		}
	}
	return problems
}
