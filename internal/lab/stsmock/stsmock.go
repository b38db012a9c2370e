// Package stsmock answers sts:GetCallerIdentity for credentials that it gave out, and checks their signatures.
package stsmock

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Mock is ready to use as its zero value.
type Mock struct {
	mu       sync.Mutex
	sessions map[string]session
	fault    http.HandlerFunc
}

// Fault lets handler answer in the mock's place. Nil ends the fault.
func (m *Mock) Fault(handler http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = handler
}

type session struct {
	arn         string
	credentials aws.Credentials
}

// Assume returns the credentials that an instance with this role gets from IMDS.
func (m *Mock) Assume(roleARN, instanceID string) aws.Credentials {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sessions == nil {
		m.sessions = map[string]session{}
	}
	account, path, _ := strings.Cut(strings.Replace(roleARN, ":iam:", ":sts:", 1), ":role")
	credentials := aws.Credentials{
		AccessKeyID: "ASIA" + rand.Text()[:16], SecretAccessKey: rand.Text(), SessionToken: rand.Text(),
	}
	m.sessions[credentials.AccessKeyID] = session{
		account + ":assumed-role" + path[strings.LastIndex(path, "/"):] + "/" + instanceID, credentials,
	}
	return credentials
}

var authorization = regexp.MustCompile(`Credential=(\w+)/\d+/([^/]+)/sts/.*SignedHeaders=([^,]+)`)

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	parts := append(authorization.FindStringSubmatch(r.Header.Get("Authorization")), "", "", "", "")
	m.mu.Lock()
	caller, fault := m.sessions[parts[1]], m.fault
	m.mu.Unlock()
	if fault != nil {
		fault(w, r)
		return
	}

	again, _ := http.NewRequest(r.Method, "https://"+r.Host+r.URL.Path, strings.NewReader(string(body)))
	for name := range strings.SplitSeq(parts[3], ";") {
		if name != "host" && name != "content-length" {
			again.Header.Set(name, r.Header.Get(name))
		}
	}
	signedAt, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	err := v4.NewSigner().SignHTTP(r.Context(), caller.credentials, again, fmt.Sprintf("%x", sha256.Sum256(body)),
		"sts", parts[2], signedAt)
	if err != nil || caller.arn == "" || again.Header.Get("Authorization") != r.Header.Get("Authorization") {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w,
			"<ErrorResponse><Error><Code>SignatureDoesNotMatch</Code><Message>%s</Message></Error></ErrorResponse>",
			r.Header.Get("X-Amz-Security-Token"))
		return
	}
	fmt.Fprintf(w, `<GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">`+
		`<GetCallerIdentityResult><Arn>%s</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>`, caller.arn)
}
