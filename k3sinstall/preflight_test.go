package k3sinstall

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

type testServer struct {
	*standin.Server
	url *url.URL
	// before sees each request first, and may answer it.
	before func(http.ResponseWriter, *http.Request) (answered bool)
}

func newServer(t *testing.T) *testServer {
	flags := standin.Flags{"data-dir": {t.TempDir()}, "token": {"admin"}, "agent-token": {"agent"}}
	s := &testServer{Server: standin.NewServer(flags)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.before == nil || !s.before(w, r) {
			s.ServeHTTP(w, r)
		}
	}))
	server.TLS = s.TLS()
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.url, _ = url.Parse(server.URL)
	return s
}

func (s *testServer) preflight(t *testing.T, credential string) Preflight {
	return Preflight{Server: s.url, Token: token(t, s.Token(credential)), NodeName: "n1"}
}

func (s *testServer) mint(credential string) {
	s.Admin.Call(http.MethodPost, "/api/v1/namespaces/kube-system/secrets",
		standin.BootstrapSecret(credential, time.Now().Add(time.Hour)))
}

// certificate gets n1's kubelet certificate as k3s does, which registers the password "first".
func (s *testServer) certificate(t *testing.T) *tls.Certificate {
	request := httptest.NewRequest(http.MethodGet, "https://server/v1-k3s/client-kubelet.crt", nil)
	request.SetBasicAuth("node", "agent")
	request.Header.Set("k3s-Node-Name", "n1")
	request.Header.Set("k3s-Node-Password", "first")
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, request)
	certificate, err := tls.X509KeyPair(reply.Body.Bytes(), reply.Body.Bytes())
	require.NoError(t, err)
	return &certificate
}

const bootstrap = "abcdef.0123456789abcdef"

func TestAPasswordPassesOverOneVerifiedConnectionAndRegistersNothing(t *testing.T) {
	s := newServer(t)
	peers := map[string]bool{}
	s.before = func(_ http.ResponseWriter, r *http.Request) bool {
		peers[r.RemoteAddr] = peers[r.RemoteAddr] || r.Header.Get("Authorization") != ""
		return false
	}
	cluster, err := s.preflight(t, "node:agent").Run(t.Context())
	require.NoError(t, err)
	assert.Zero(t, cluster.Version, "the API server does not know passwords")
	assert.ElementsMatch(t, []bool{false, true}, slices.Collect(maps.Values(peers)), "one for the CA, one for the rest")
	secrets, _ := s.Admin.Call(http.MethodGet, "/api/v1/namespaces/kube-system/secrets", nil)
	assert.Empty(t, secrets.Items)
}

func TestAFreshBootstrapTokenIsRetriedAndLearnsTheVersion(t *testing.T) {
	s := newServer(t)
	var asked atomic.Int32
	s.before = func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/v1-k3s/readyz" && asked.Add(1) == 2 {
			s.mint(bootstrap)
		}
		return false
	}
	cluster, err := s.preflight(t, bootstrap).Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, standin.Version, cluster.Version.String())
}

func TestTheServerTokenIsRejectedWhereThereIsAnAgentToken(t *testing.T) {
	t.Parallel()
	_, err := newServer(t).preflight(t, "server:admin").Run(t.Context())
	require.ErrorContains(t, err, "rejected the token")
	assert.Equal(t, fault.Final, fault.From(err).Kind)
}

func TestNoTokenGoesToAServerThatFailsVerification(t *testing.T) {
	right := newServer(t)
	other := newServer(t)
	other.before = func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Empty(t, r.Header.Get("Authorization"))
		return false
	}
	p := right.preflight(t, "node:agent")
	p.Server = other.url
	_, err := p.Run(t.Context())
	require.ErrorContains(t, err, "the CA hash in the token does not match")

	// This server shows the right CA, but has no certificate from that CA.
	other.before = func(w http.ResponseWriter, r *http.Request) bool {
		assert.Empty(t, r.Header.Get("Authorization"))
		right.ServeHTTP(w, r)
		return true
	}
	_, err = p.Run(t.Context())
	require.ErrorContains(t, err, "does not answer as a k3s server does")
}

func TestTheCertificateServesWhileItsNodeExists(t *testing.T) {
	s := newServer(t)
	var node standin.Object
	node.Metadata.Name = "n1"
	node.Spec.ProviderID = "aws:///z/i"
	s.Admin.Call(http.MethodPost, "/api/v1/nodes", node)
	p := s.preflight(t, bootstrap) // not minted, as if it had expired
	p.Certificate = s.certificate(t)

	cluster, err := p.Run(t.Context())
	require.NoError(t, err)
	assert.True(t, cluster.Registered)
	assert.Equal(t, ProviderID("aws:///z/i"), cluster.ProviderID)

	s.Admin.Call(http.MethodDelete, "/api/v1/nodes/n1", nil)
	s.mint(bootstrap)
	for _, certificate := range []*tls.Certificate{p.Certificate, newServer(t).certificate(t)} {
		p.Certificate = certificate
		cluster, err = p.Run(t.Context())
		require.NoError(t, err)
		assert.True(t, cluster.Forgotten)
		assert.False(t, cluster.Registered)
	}
}

func TestOnlyTheRegisteredNodePasswordPasses(t *testing.T) {
	s := newServer(t)
	s.certificate(t)
	p := s.preflight(t, "node:agent")
	cluster, err := p.Run(t.Context())
	require.NoError(t, err)
	require.NoError(t, p.CheckPassword(t.Context(), cluster, "first"))
	require.ErrorContains(t, p.CheckPassword(t.Context(), cluster, "second"), "delete secret n1.node-password.k3s")

	s.before = func(w http.ResponseWriter, _ *http.Request) bool { // as k3s is while its API server starts
		http.Error(w, "the password is beside the point", http.StatusForbidden)
		return true
	}
	assert.Equal(t, fault.Passing, fault.From(p.CheckPassword(t.Context(), cluster, "first")).Kind)
}

func TestEachServerFaultHasItsOwnWords(t *testing.T) {
	s := newServer(t)
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/v1-k3s/readyz" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return r.URL.Path == "/v1-k3s/readyz"
	}
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	for host, want := range map[string]string{
		s.url.Host:                     "is not ready",
		"127.0.0.1:1":                  "nothing listens at 127.0.0.1:1",
		plain.Listener.Addr().String(): "does not answer as a k3s server does",
	} {
		p := s.preflight(t, "node:agent")
		p.Server = &url.URL{Scheme: "https", Host: host}
		_, err := p.Run(t.Context())
		require.ErrorContains(t, err, want)
		assert.Equal(t, fault.Passing, fault.From(err).Kind)
	}
}

func TestABundleWithAChainIsHashedByItsRoot(t *testing.T) {
	s := newServer(t)
	cluster, err := s.preflight(t, "node:agent").Run(t.Context())
	require.NoError(t, err)
	root, _ := pem.Decode(cluster.CA)
	leaf := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.TLS().Certificates[0].Certificate[0]})
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(root.Bytes)), kube.HashCA(append(leaf, cluster.CA...)))

	unrelated := strings.Repeat(string(leaf), 2)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(unrelated))), kube.HashCA([]byte(unrelated)))
}
