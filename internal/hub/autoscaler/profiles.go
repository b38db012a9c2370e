package autoscaler

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/sys/unix"
)

var profileHeader = regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*(?:profile[ \t]+)?([^\]\n]*)\][ \t]*(?:[#;].*)?$`)

// readProfiles reads AWS's credentials and config files. The SDK cannot list profiles,
// and merges two of one name, so it is given one at a time.
func readProfiles(text string) (found fields) {
	headers := profileHeader.FindAllStringSubmatchIndex(text, maxFields)
	for i, header := range headers {
		body := text[header[1]:]
		if i+1 < len(headers) {
			body = text[header[1]:headers[i+1][0]]
		}
		if !mentionsKey(body) {
			continue
		}
		// A profile that the SDK refuses, such as one that builds on another, is left to readNamed.
		if key, err := loadProfile(body); err == nil {
			place := fmt.Sprintf("profile %.64q", strings.TrimSpace(text[header[2]:header[3]]))
			found.add(idHalf, key.AccessKeyID, place)
			found.add(secretHalf, key.SecretAccessKey, place)
		}
	}
	return found
}

// loadProfile hands the SDK, which reads only paths, a file that is in memory alone.
// The call parses that file: it asks no provider and runs no credential_process.
func loadProfile(body string) (aws.Credentials, error) {
	fd, err := unix.MemfdCreate("profile", unix.MFD_CLOEXEC)
	if err != nil {
		return aws.Credentials{}, err
	}
	file := os.NewFile(uintptr(fd), "profile")
	defer file.Close()
	if _, err := file.WriteString("[default]\n" + body); err != nil {
		return aws.Credentials{}, err
	}
	only := func(o *config.LoadSharedConfigOptions) {
		// Nil would mean the files in the home folder.
		o.CredentialsFiles, o.ConfigFiles = []string{fmt.Sprint("/proc/self/fd/", fd)}, []string{}
	}
	profile, err := config.LoadSharedConfigProfile(context.Background(), "default", only)
	return profile.Credentials, err
}
