package cloudinit

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// Format is a form of user data.
type Format string

const (
	// YAML is a #cloud-config with only wgjoin's section.
	YAML Format = "yaml"
	// MIME has wgjoin's section as one part, beside the operator's own files.
	MIME Format = "mime"
	// Script is for an image without wgjoin. It downloads the binary, and runs `wgjoin up`.
	Script Format = "script"
)

// archPlaceholder stands for amd64 or arm64 in Options.URL.
const archPlaceholder = "{arch}"

// Options say what the user data should hold beside the hub's address and fingerprint.
type Options struct {
	Format Format
	Labels []string
	Taints []string
	// Parts are the operator's own files. They need the format MIME.
	Parts []Part
	// URL is where the format Script downloads wgjoin.
	URL string
	// SHA256 are the sums of that download. Any one of them will do, so that one script serves both architectures.
	SHA256 []string
}

// Check reports every problem with the options, by the name of its flag.
func (o Options) Check() fault.Problems {
	var problems fault.Problems
	if o.Format != YAML && o.Format != MIME && o.Format != Script {
		problems.Add("format", "", errors.New("give yaml, mime or script"))
	}
	if len(o.Parts) > 0 && o.Format != MIME {
		problems.Add("include", "", errors.New("needs --format mime"))
	}
	problems = append(problems, checkFlags(k3s.FlagNodeLabel, o.Labels)...)
	problems = append(problems, checkFlags(k3s.FlagNodeTaint, o.Taints)...)
	return append(problems, o.checkDownload()...)
}

// checkFlags checks labels or taints as a worker will.
func checkFlags(name k3s.FlagName, values []string) fault.Problems {
	var problems fault.Problems
	seen := k3s.FlagSet{}
	for _, value := range values {
		flag := k3s.Flag{Name: name, Value: value}
		problems.Add(string(name), "", flag.Check(false))
		_, err := seen.Add(flag)
		problems.Add(string(name), "", err)
	}
	return problems
}

func (o Options) checkDownload() fault.Problems {
	var problems fault.Problems
	if o.Format != Script {
		if o.URL != "" || len(o.SHA256) > 0 {
			problems.Add("binary-url", "", errors.New("needs --format script"))
		}
		return problems
	}

	if _, err := settings.ParseURL(strings.ReplaceAll(o.URL, archPlaceholder, "amd64")); err != nil {
		problems.Add("binary-url", "",
			errors.New("give the URL of the wgjoin binary; {arch} in it becomes amd64 or arm64"))
	}
	if len(o.SHA256) == 0 {
		problems.Add("binary-sha256", "",
			errors.New("is missing; give the binary's SHA-256, once for each architecture"))
	}
	for _, sum := range o.SHA256 {
		if decoded, err := hex.DecodeString(sum); err != nil || len(decoded) != sha256.Size {
			problems.Add("binary-sha256", "", errors.New("must be 64 hex digits"))
		}
	}
	return problems
}
