package standin

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	userHeader  = "X-Remote-User"
	groupHeader = "X-Remote-Group"
	secrets     = "/api/v1/namespaces/kube-system/secrets"
	nodes       = "/api/v1/nodes"
)

// Server is k3s's supervisor, in front of a Kubernetes API.
type Server struct {
	flags              Flags
	serverCA, clientCA pair
	serverPassword     string
	agentPassword      string
	backend            http.Handler
	// etcd is nil unless the server has embedded etcd.
	etcd *etcd
	// Admin calls the API from this process.
	Admin API
}

// NewServer writes the CAs and token files into the data folder, or reads those that are there.
func NewServer(flags Flags) *Server {
	dir := filepath.Join(flags.dataDir(), "server")
	s := &Server{flags: flags, serverCA: loadCA(dir + "/tls/server-ca"), clientCA: loadCA(dir + "/tls/client-ca")}
	old, _ := os.ReadFile(dir + "/token")
	_, s.serverPassword, _ = strings.Cut(strings.TrimSpace(string(old)), "::server:")
	if s.serverPassword == "" {
		s.serverPassword = cmp.Or(tokenForm.FindStringSubmatch(flags.token())[2], rand.Text())
	}
	s.agentPassword = flags.last("agent-token", s.serverPassword)
	for _, name := range []string{"token", "node-token", "agent-token"} {
		replaceFile(dir+"/"+name, []byte(s.Token("server:"+s.serverPassword)+"\n"))
	}
	if s.agentPassword != s.serverPassword {
		writeFile(dir+"/agent-token", []byte(s.Token("node:"+s.agentPassword)+"\n"))
	}
	s.clientCA.keep(dir+"/tls/client-admin", "system:admin", "system:masters")
	grace := "50s"
	for _, arg := range flags["kube-controller-manager-arg"] {
		if value, found := strings.CutPrefix(arg, "node-monitor-grace-period="); found {
			grace = value
		}
	}
	s.backend = newMemory(must(time.ParseDuration(grace)))
	s.Admin = API{Base: "http://backend", Transport: asAdmin{s.backend}}
	return s
}

// Token returns credential behind K10 and the CA's hash.
func (s *Server) Token(credential string) string {
	return fmt.Sprintf("K10%x::%s", sha256.Sum256(s.serverCA.crt), credential)
}

// BootstrapSecret returns the Secret that `k3s token create` writes for a token "id.secret".
func BootstrapSecret(token string, expires time.Time) Object {
	id, secret, _ := strings.Cut(token, ".")
	object := Object{Type: "bootstrap.kubernetes.io/token", Data: map[string][]byte{
		"token-id": []byte(id), "token-secret": []byte(secret),
		"expiration":                     []byte(expires.UTC().Format(time.RFC3339)),
		"usage-bootstrap-authentication": []byte("true"),
		"auth-extra-groups":              []byte("system:bootstrappers:k3s:default-node-token"),
	}}
	object.Metadata.Name = "bootstrap-token-" + id
	return object
}

// TLS returns the listener's settings. As k3s does, it asks for a client certificate and judges it later.
func (s *Server) TLS() *tls.Config {
	hosts := slices.Concat([]string{"127.0.0.1", "localhost"}, s.flags["tls-san"], s.flags.list("node-ip"),
		s.flags["advertise-address"])
	return &tls.Config{
		Certificates: []tls.Certificate{*s.serverCA.issue("k3s", "k3s", hosts...).tls()},
		ClientAuth:   tls.RequestClientCert,
		MinVersion:   tls.VersionTLS12,
	}
}

type user struct {
	name, group string
	// basic users are known to the supervisor only, not to the API server.
	basic bool
}

// authenticate tries each credential in turn. It gives the zero user if none holds.
func (s *Server) authenticate(r *http.Request) user {
	switch name, password, _ := r.BasicAuth(); {
	case name == "node" && password == s.agentPassword:
		return user{name, "k3s:agent", true}
	case name == "server" && password == s.serverPassword:
		return user{name, "k3s:server", true}
	}
	if chain := r.TLS.PeerCertificates; len(chain) > 0 {
		options := x509.VerifyOptions{
			Roots: s.clientCA.pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
		if _, err := chain[0].Verify(options); err == nil {
			return user{name: chain[0].Subject.CommonName, group: strings.Join(chain[0].Subject.Organization, "")}
		}
	}
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		id, secret, _ := strings.Cut(token, ".")
		object, status := s.Admin.Call(http.MethodGet, secrets+"/bootstrap-token-"+id, nil)
		expires, err := time.Parse(time.RFC3339, string(object.Data["expiration"]))
		unexpired := err != nil || time.Now().Before(expires)
		if status == http.StatusOK && object.Type == "bootstrap.kubernetes.io/token" && unexpired &&
			string(object.Data["token-id"]) == id && string(object.Data["token-secret"]) == secret &&
			string(object.Data["usage-bootstrap-authentication"]) == "true" {
			return user{name: "system:bootstrap:" + id, group: string(object.Data["auth-extra-groups"])}
		}
	}
	return user{}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/ping":
		fmt.Fprint(w, "pong")
		return
	case "/cacerts":
		_, _ = w.Write(s.serverCA.crt)
		return
	}
	who := s.authenticate(r)
	route, supervisor := strings.CutPrefix(r.URL.Path, "/v1-k3s/")
	anonymous := r.Header.Get("Authorization") == "" && len(r.TLS.PeerCertificates) == 0
	isJWT := strings.HasPrefix(r.Header.Get("Authorization"), "Bearer eyJ")
	agents := []string{"k3s:agent", "system:nodes", "system:bootstrappers:k3s:default-node-token"}
	switch {
	case route == "server-bootstrap" && who.group == "k3s:server":
		s.serveBootstrap(w)
	case supervisor && (anonymous || who.name != "" && !slices.Contains(agents, who.group)):
		refuse(w, http.StatusForbidden, "forbidden")
	case who.name == "" && !supervisor && isJWT && hasKubernetes():
		r.Header.Del(userHeader) // The API server itself judges a service account's token.
		s.backend.ServeHTTP(w, r)
	case who.name == "" || who.basic && !supervisor:
		refuse(w, http.StatusUnauthorized, "not authorized")
	case supervisor:
		s.supervise(w, r, route, who)
	case APIDown.has():
		refuse(w, http.StatusServiceUnavailable, "apiserver not ready")
	case r.URL.Path == "/version":
		_ = json.NewEncoder(w).Encode(Patch{"major": "1", "minor": "34", "gitVersion": version()})
	default:
		r.Header.Del("Authorization")
		r.Header.Set(userHeader, who.name)
		r.Header.Set(groupHeader, who.group)
		s.backend.ServeHTTP(w, r)
	}
}

func (s *Server) supervise(w http.ResponseWriter, r *http.Request, route string, who user) {
	switch route {
	case "readyz":
		fmt.Fprint(w, "ok")
	case "config":
		_ = json.NewEncoder(w).Encode(s.flags.clusterConfig())
	case "apiservers":
		s.serveAPIServers(w)
	case "client-ca.crt":
		_, _ = w.Write(s.clientCA.crt)
	case "server-ca.crt":
		_, _ = w.Write(s.serverCA.crt)
	case "client-kube-proxy.crt", "client-k3s-controller.crt":
		issued := s.clientCA.issue("system:"+strings.TrimSuffix(strings.TrimPrefix(route, "client-"), ".crt"), "")
		_, _ = w.Write(slices.Concat(issued.crt, issued.key))
	case "client-kubelet.crt":
		if name, ok := s.checkNode(w, r, who); ok {
			issued := s.clientCA.issue("system:node:"+name, "system:nodes")
			_, _ = w.Write(slices.Concat(issued.crt, issued.key))
		}
	default:
		refuse(w, http.StatusNotFound, "not found")
	}
}

// checkNode registers a node's password at its first request, and holds it to that.
func (s *Server) checkNode(w http.ResponseWriter, r *http.Request, who user) (name string, ok bool) {
	name, password := strings.ToLower(r.Header.Get("k3s-Node-Name")), r.Header.Get("k3s-Node-Password")
	byCertificate := who.group == "system:nodes"
	if name == "" || password == "" || byCertificate && who.name != "system:node:"+name {
		refuse(w, http.StatusBadRequest, "node name or password not set, or not the certificate's")
		return "", false
	}
	if _, status := s.Admin.Call(http.MethodGet, nodes+"/"+name, nil); byCertificate && status != http.StatusOK {
		refuse(w, http.StatusUnauthorized, "unable to verify node identity")
		return "", false
	}
	log.Print(PasswordHashed)
	hash := fmt.Appendf(nil, "%x", sha256.Sum256([]byte(password)))
	secret := Object{Data: map[string][]byte{"hash": hash}}
	secret.Metadata.Name = name + ".node-password.k3s"
	s.Admin.Call(http.MethodPost, secrets, secret)
	stored, _ := s.Admin.Call(http.MethodGet, secrets+"/"+secret.Metadata.Name, nil)
	if !slices.Equal(stored.Data["hash"], hash) {
		refuse(w, http.StatusForbidden, "unable to verify password for node "+name+": hash does not match")
		return "", false
	}
	return name, true
}

func (s *Server) advertised() string {
	return s.flags.last("advertise-address", s.flags.list("node-ip", "192.0.2.1")[0])
}

// PasswordHashed is what the server logs each time that k3s would spend a scrypt on a node password.
const PasswordHashed = "a node password is hashed"

// NodesListed is what the server logs each time that a client asks for every Node.
const NodesListed = "a client lists every Node"

// listsNodes reports whether a request asks for every Node, as a list or as the start of a watch.
func listsNodes(r *http.Request) bool {
	query := r.URL.Query()
	return r.Method == http.MethodGet && r.URL.Path == nodes && (!query.Has("watch") || query.Has("sendInitialEvents"))
}
