// Package imdsmock is an IMDSv2 for tests, with the faults that AWS's own mock cannot show.
package imdsmock

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	tokenHeader = "X-aws-ec2-metadata-token"
	ttlHeader   = "X-aws-ec2-metadata-token-ttl-seconds"
)

// Mock serves one instance's metadata.
type Mock struct {
	mu     sync.Mutex
	token  string
	values map[string]string
	faults map[string]http.HandlerFunc
	asked  map[string]int
}

// New returns an on-demand t3.medium in us-east-2a, with no public IP and no user data.
func New(instanceID string) *Mock {
	values := map[string]string{
		"instance-id":                 instanceID,
		"placement/availability-zone": "us-east-2a",
		"placement/region":            "us-east-2",
		"instance-type":               "t3.medium",
		"instance-life-cycle":         "on-demand",
	}
	return &Mock{
		token:  rand.Text(),
		values: values,
		faults: map[string]http.HandlerFunc{},
		asked:  map[string]int{},
	}
}

// SetVPC puts the instance in a VPC.
func (m *Mock) SetVPC(id string) *Mock {
	const mac = "0e:49:61:0f:c3:11"
	m.Set("mac", mac)
	m.Set("network/interfaces/macs/"+mac+"/vpc-id", id)
	return m
}

// SetRole gives the instance a role with these credentials.
func (m *Mock) SetRole(c aws.Credentials) *Mock {
	document := fmt.Sprintf(`{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": %q, "Token": %q}`,
		c.AccessKeyID, c.SecretAccessKey, c.SessionToken)
	m.Set("iam/security-credentials/", "role")
	m.Set("iam/security-credentials/role", document)
	return m
}

// Set gives a value to a path under meta-data/, or to "user-data".
func (m *Mock) Set(path, value string) *Mock {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values[path] = value
	return m
}

// Unset makes a path answer 404.
func (m *Mock) Unset(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.values, path)
}

// Fault lets handler answer for a path, or for "api/token". Nil ends the fault.
func (m *Mock) Fault(path string, handler http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults[path] = handler
}

// ExpireToken makes the token that was handed out so far invalid.
func (m *Mock) ExpireToken() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.token = rand.Text()
}

// Asked returns how many requests a path has had.
func (m *Mock) Asked(path string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.asked[path]
}

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/") // The first part is "latest" or a date.
	path = strings.TrimPrefix(path, "meta-data/")

	m.mu.Lock()
	m.asked[path]++
	fault := m.faults[path]
	token := m.token
	value, found := m.values[path]
	if !found {
		value = m.list(path)
		found = value != ""
	}
	m.mu.Unlock()

	switch {
	case fault != nil:
		fault(w, r)
	case path == "api/token" && r.Method == http.MethodPut && r.Header.Get(ttlHeader) != "":
		w.Header().Set(ttlHeader, r.Header.Get(ttlHeader))
		fmt.Fprint(w, token)
	case r.Header.Get(tokenHeader) != token:
		w.WriteHeader(http.StatusUnauthorized)
	case !found:
		http.NotFound(w, r)
	default:
		fmt.Fprint(w, value)
	}
}

// list returns a folder's entries, which is how cloud-init finds the paths.
func (m *Mock) list(dir string) string {
	if dir != "" {
		dir = strings.TrimSuffix(dir, "/") + "/"
	}
	var names []string
	for path := range m.values {
		rest, inside := strings.CutPrefix(path, dir)
		if !inside {
			continue
		}
		name := strings.SplitAfter(rest, "/")[0]
		isBesideMetaData := name == "user-data" || name == "dynamic/"
		if name != "" && !isBesideMetaData {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "\n")
}
