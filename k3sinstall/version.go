package k3sinstall

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Version is a k3s release, such as v1.34.3+k3s1. The zero value is "not known".
type Version struct {
	text  string
	minor int
}

var versionForm = regexp.MustCompile(`^v1\.([0-9]{1,3})\.[0-9]{1,3}(-rc[0-9]{1,2})?\+k3s[0-9]{1,2}$`)

// ParseVersion also takes a version without its v, or with its + as a URL writes it.
func ParseVersion(text string) (Version, error) {
	clean := strings.Replace(strings.ToLower(text), "%2b", "+", 1)
	clean = "v" + strings.TrimPrefix(clean, "v")
	match := versionForm.FindStringSubmatch(clean)
	if match == nil {
		return Version{}, fmt.Errorf("%.60q is not a k3s release; write it in full, such as v1.34.3+k3s1", text)
	}
	minor, _ := strconv.Atoi(match[1]) // The form allows only a few digits.
	return Version{text: clean, minor: minor}, nil
}

func (v Version) String() string { return v.text }

// InstalledVersion asks a k3s binary for its version. It returns the zero Version for a build that is no release.
func InstalledVersion(ctx context.Context, binary string) (Version, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // A new EBS volume is slow on first read.
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "--version")
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return Version{}, fault.Wrap(err, binary+" does not run",
			"replace it with this architecture's k3s, or remove it so that wgjoin downloads one")
	}

	for word := range strings.FieldsSeq(string(out)) {
		if version, err := ParseVersion(word); err == nil {
			return version, nil
		}
	}
	return Version{}, nil
}

// CheckSkew fails if Kubernetes does not support an agent of version v with this
// server: one of a newer minor version, or more than three older. Unknown versions pass.
func (v Version) CheckSkew(server Version) error {
	const maxMinorsBehind = 3
	if v.text == "" || server.text == "" {
		return nil
	}
	behind := server.minor - v.minor
	if behind >= 0 && behind <= maxMinorsBehind {
		return nil
	}

	return &fault.Error{
		Kind: fault.Final,
		Code: fault.VersionSkew,
		What: fmt.Sprintf("k3s %s cannot join a server that runs %s", v, server),
		Why:  "an agent's minor version must be the server's, or up to three older",
		Fix: fmt.Sprintf("use k3s %s here (replace the binary, or remove it and leave k3s-version unset), "+
			"or upgrade the server first", server),
	}
}
