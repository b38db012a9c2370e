package hub

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/enrol"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
)

const secretsPath = "/api/v1/namespaces/kube-system/secrets" //nolint:gosec // It is a path.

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
	return &fault.Error{Code: enrol.Unavailable, What: "the hub cannot use the Kubernetes API", Why: err.Error(), Fix: "if this lasts, see on the hub: journalctl -u k3s"}
}

func tokenPath(id string) string { return secretsPath + "/bootstrap-token-" + id }

// putToken writes the Secret that `k3s token create` would, over any older one with this ID.
func putToken(ctx context.Context, client *kube.Client, token, nodeName string, expires time.Time) error {
	id, secret, _ := strings.Cut(token, ".")
	body, err := json.Marshal(struct {
		Metadata map[string]string `json:"metadata"`
		Type     string            `json:"type"`
		Data     map[string][]byte `json:"data"`
	}{
		Metadata: map[string]string{"name": "bootstrap-token-" + id},
		Type:     "bootstrap.kubernetes.io/token",
		Data: map[string][]byte{
			"description":                    []byte("made by wgjoin for " + nodeName),
			"token-id":                       []byte(id),
			"token-secret":                   []byte(secret),
			"expiration":                     []byte(expires.UTC().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"),
			"auth-extra-groups":              []byte("system:bootstrappers:k3s:default-node-token"),
		},
	})
	if err != nil {
		return err
	}
	if err = client.Write(ctx, http.MethodPost, secretsPath, body); kube.Code(err) == http.StatusConflict {
		return client.Write(ctx, http.MethodPatch, tokenPath(id), body)
	}
	return err
}
