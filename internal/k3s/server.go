package k3s

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
)

// Server is the k3s server on this machine, reached with its admin certificate.
type Server struct {
	dir     string
	url     *url.URL
	current atomic.Pointer[connection]
}

type connection struct {
	*kube.Client
	issued time.Time // when the certificate's file was changed
}

// NewServer reads nothing yet: k3s may not have started.
func NewServer(dataDir string, port int) *Server {
	local := &url.URL{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", port)}
	return &Server{dir: filepath.Join(dataDir, "server", "tls"), url: local}
}

// CA returns the bundle that k3s serves as /cacerts.
func (s *Server) CA() ([]byte, error) { return os.ReadFile(filepath.Join(s.dir, "server-ca.crt")) }

// Client returns the same client until k3s has renewed the certificate.
func (s *Server) Client() (*kube.Client, error) {
	file := filepath.Join(s.dir, "client-admin")
	info, err := os.Stat(file + ".crt")
	if err != nil {
		return nil, err
	}
	if known := s.current.Load(); known != nil && known.issued.Equal(info.ModTime()) {
		return known.Client, nil
	}
	certificate, certificateErr := tls.LoadX509KeyPair(file+".crt", file+".key")
	ca, caErr := s.CA()
	client, err := kube.New(s.url, ca, kube.Credentials{Certificate: &certificate})
	if err := cmp.Or(certificateErr, caErr, err); err != nil {
		return nil, err
	}
	s.current.Store(&connection{client, info.ModTime()})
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
	return client.Nodes(ctx)
}

// Close ends its connections.
func (s *Server) Close() {
	if known := s.current.Load(); known != nil {
		known.Close()
	}
}
