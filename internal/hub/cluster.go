package hub

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Cluster is the k3s server on this machine, reached with its admin certificate.
type Cluster struct {
	dir  string
	port int

	mu     sync.Mutex
	client *kube.Client
	ca     []byte
	loaded time.Time // when the certificate's file was changed
}

// NewCluster reads nothing yet: k3s may not have started.
func NewCluster(root, dataDir string, port int) *Cluster {
	return &Cluster{dir: filepath.Join(root, dataDir, "server", "tls"), port: port}
}

// CA returns the bundle that k3s serves as /cacerts.
func (c *Cluster) CA() ([]byte, error) { return os.ReadFile(filepath.Join(c.dir, "server-ca.crt")) }

// Client returns a client and the CA bundle. It notices when k3s has renewed the certificate.
func (c *Cluster) Client() (*kube.Client, []byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	file := filepath.Join(c.dir, "client-admin")
	info, err := os.Stat(file + ".crt")
	if err != nil {
		return nil, nil, err
	}
	if !info.ModTime().Equal(c.loaded) {
		certificate, err := tls.LoadX509KeyPair(file+".crt", file+".key")
		if err != nil {
			return nil, nil, err
		}
		ca, err := c.CA()
		if err != nil {
			return nil, nil, err
		}
		client := kube.New(&url.URL{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", c.port)}, kube.Credentials{Certificate: &certificate})
		if err := client.Trust(ca); err != nil {
			return nil, nil, err
		}
		c.client, c.ca, c.loaded = client, ca, info.ModTime()
	}
	return c.client, c.ca, nil
}

// Close ends its connections.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		c.client.Close()
	}
}

func clusterDown(err error) error {
	return &fault.Error{Code: protocol.Unavailable, What: "the hub cannot use the Kubernetes API", Why: err.Error(), Fix: "if this lasts, see on the hub: journalctl -u k3s"}
}
