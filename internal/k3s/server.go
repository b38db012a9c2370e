package k3s

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// Server is the k3s server on this machine, reached with its admin certificate.
type Server struct {
	dir     string
	url     *url.URL
	current atomic.Pointer[connection]
}

type connection struct {
	*kube.Client
	// These are when the certificate's file, and the CA's, were changed.
	issued, rotated time.Time
}

// NewServer reads nothing yet: k3s may not have started.
func NewServer(dataDir string, port int) *Server {
	local := &url.URL{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", port)}
	return &Server{dir: filepath.Join(dataDir, "server", "tls"), url: local}
}

// CA returns the bundle that k3s serves as /cacerts.
func (s *Server) CA() ([]byte, error) { return os.ReadFile(filepath.Join(s.dir, "server-ca.crt")) }

// ClientCA returns the bundle that signs the kubelets' certificates.
func (s *Server) ClientCA() ([]byte, error) {
	return os.ReadFile(filepath.Join(s.dir, "client-ca.crt"))
}

// Token returns the one with which another server joins.
func (s *Server) Token() (secret.Text, error) {
	data, err := os.ReadFile(filepath.Join(s.dir, "../token"))
	return secret.New(strings.TrimSpace(string(data))), err
}

// Expires returns when the first of the server's own certificates does. It reads only those that every server
// renews at its start: a file that an old release has left would never be.
func (s *Server) Expires() (first time.Time, _ error) {
	for i, name := range []string{"client-admin.crt", "serving-kube-apiserver.crt", "../../agent/client-kubelet.crt"} {
		chain, err := cert.CertsFromFile(filepath.Join(s.dir, name))
		if err != nil && i == 0 {
			return first, err
		}
		if err == nil && (first.IsZero() || chain[0].NotAfter.Before(first)) {
			first = chain[0].NotAfter
		}
	}
	return first, nil
}

// Client returns the same client until k3s has renewed the certificate, or has another CA.
func (s *Server) Client() (*kube.Client, error) {
	file := filepath.Join(s.dir, "client-admin")
	info, err := os.Stat(file + ".crt")
	caInfo, caErr := os.Stat(filepath.Join(s.dir, "server-ca.crt"))
	if err := cmp.Or(err, caErr); err != nil {
		return nil, err
	}
	known := s.current.Load()
	if known != nil && known.issued.Equal(info.ModTime()) && known.rotated.Equal(caInfo.ModTime()) {
		return known.Client, nil
	}
	certificate, certificateErr := tls.LoadX509KeyPair(file+".crt", file+".key")
	ca, caErr := s.CA()
	client, err := kube.New(s.url, ca, kube.Credentials{Certificate: &certificate})
	if err := cmp.Or(certificateErr, caErr, err); err != nil {
		return nil, err
	}
	s.current.Store(&connection{client, info.ModTime(), caInfo.ModTime()})
	return client, nil
}

// Version asks for the server's version, such as v1.34.3+k3s1.
func (s *Server) Version(ctx context.Context) (string, error) {
	client, err := s.Client()
	if err != nil {
		return "", err
	}
	return client.GitVersion(ctx)
}

// Nodes lists every Node.
func (s *Server) Nodes(ctx context.Context) ([]*kube.Node, error) {
	client, err := s.Client()
	if err != nil {
		return nil, err
	}
	return client.Nodes().List(ctx)
}

// Close ends its connections.
func (s *Server) Close() {
	if known := s.current.Load(); known != nil {
		known.Close()
	}
}
