package secret

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestScrubMasksEachFormOfSecretAndLeavesTheRest(t *testing.T) {
	key := strings.Repeat("A", 43) + "="
	for text, want := range map[string]string{
		"using K10abc123::server:hunter2 now":                "using [redacted] now",
		"bootstrap abcdef.0123456789abcdef failed":           "bootstrap [redacted] failed",
		`msg="args --token hunter2 --server x"`:              `msg="args --token [redacted] --server x"`,
		`{"Password": "hunter2", "user": "me"}`:              `{"Password": "[redacted]", "user": "me"}`,
		`\"AWS_SECRET_ACCESS_KEY\":\"hunter2\"`:              `\"AWS_SECRET_ACCESS_KEY\":\"[redacted]\"`,
		"Authorization: Basic aHVudGVyMg":                    "Authorization: Basic [redacted]",
		"proxy http://me:hunter2@proxy:3128/x":               "proxy http://[redacted]proxy:3128/x",
		"jwt eyJhbGciOi.eyJzdWIi.c2ln peer " + key:           "jwt [redacted] peer [redacted]",
		"wgj-abcdefgh-" + strings.Repeat("a", 26):            "[redacted]",
		"ASIAABCDEFGHIJKLMNOP and my own words":              "[redacted] and my [redacted]",
		"token CA hash does not match https://10.0.0.1:6443": "token CA hash does not match https://10.0.0.1:6443",
	} {
		assert.Equal(t, want, Scrub(text, New("own words"), Text{}))
	}
}

func FuzzScrub(f *testing.F) {
	f.Add("level=info msg=", "\" more")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "0123456789abcdef0123456789abcdef"
		assert.NotContains(t, Scrub(before+password+after, New(password)), password)
	})
}
