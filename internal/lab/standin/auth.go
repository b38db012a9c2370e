package standin

import (
	"crypto/x509"
	"net/http"
	"strings"
	"time"
)

// The supervisor names the caller to the Kubernetes API in these headers.
const (
	userHeader  = "X-Remote-User"
	groupHeader = "X-Remote-Group"
)

const (
	adminUser      = "system:admin"
	nodeUserPrefix = "system:node:"

	adminGroup     = "system:masters"
	nodeGroup      = "system:nodes"
	bootstrapGroup = "system:bootstrappers:k3s:default-node-token"
	agentGroup     = "k3s:agent"
	serverGroup    = "k3s:server"
)

// user is the sender of a request. The zero value is a sender without valid credentials.
type user struct {
	name  string
	group string
	// byPassword marks a user whom only the supervisor knows, and the API server does not.
	byPassword bool
}

func (u user) isKnown() bool { return u.name != "" }

// isAgent reports whether the user may call the supervisor's routes for agents.
func (u user) isAgent() bool {
	return u.group == agentGroup || u.group == nodeGroup || u.group == bootstrapGroup
}

// authenticate returns the user of a request's first valid credential.
func (s *Server) authenticate(r *http.Request) user {
	if caller, ok := s.userByPassword(r); ok {
		return caller
	}
	if caller, ok := s.userByCertificate(r); ok {
		return caller
	}
	if caller, ok := s.userByBootstrapToken(r); ok {
		return caller
	}
	return user{}
}

func (s *Server) userByPassword(r *http.Request) (user, bool) {
	name, password, _ := r.BasicAuth()
	switch {
	case name == "node" && password == s.agentPassword:
		return user{name: name, group: agentGroup, byPassword: true}, true
	case name == "server" && password == s.serverPassword:
		return user{name: name, group: serverGroup, byPassword: true}, true
	default:
		return user{}, false
	}
}

func (s *Server) userByCertificate(r *http.Request) (user, bool) {
	if len(r.TLS.PeerCertificates) == 0 {
		return user{}, false
	}
	leaf := r.TLS.PeerCertificates[0]
	options := x509.VerifyOptions{
		Roots:     certPool(s.clientCA.crt),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if _, err := leaf.Verify(options); err != nil {
		return user{}, false
	}
	return user{name: leaf.Subject.CommonName, group: strings.Join(leaf.Subject.Organization, "")}, true
}

func (s *Server) userByBootstrapToken(r *http.Request) (user, bool) {
	token, found := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !found {
		return user{}, false
	}
	id, secret, _ := strings.Cut(token, ".")
	stored, status := s.Admin.Call(http.MethodGet, secretPath(bootstrapSecretPrefix+id), nil)
	if status != http.StatusOK || stored.Type != bootstrapSecretType {
		return user{}, false
	}

	data := stored.Data
	if string(data["token-id"]) != id || string(data["token-secret"]) != secret {
		return user{}, false
	}
	if string(data["usage-bootstrap-authentication"]) != "true" {
		return user{}, false
	}
	// A token with no readable expiration never expires.
	expires, err := time.Parse(time.RFC3339, string(data["expiration"]))
	if err == nil && !time.Now().Before(expires) {
		return user{}, false
	}
	return user{name: "system:bootstrap:" + id, group: string(data["auth-extra-groups"])}, true
}
