package lab

import (
	"crypto/tls"
	"net/http"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// AsKubelet returns the cluster's API, called with the certificate of a worker's kubelet.
func (c *Cluster) AsKubelet(worker *Host) standin.API {
	return standin.API{Base: c.API.Base, Transport: c.transportWith(worker.keyPair(KubeletCertificate))}
}

// AsBearer returns the cluster's API, called with a token and no certificate.
func (c *Cluster) AsBearer(token string) standin.API {
	return standin.API{Base: c.API.Base, Transport: bearer{token: token, next: c.transportWith()}}
}

func (c *Cluster) transportWith(certificates ...tls.Certificate) *http.Transport {
	transport := c.API.Transport.(*http.Transport).Clone()
	transport.TLSClientConfig.Certificates = certificates
	return transport
}

// bearer is a transport that adds a token to each request.
type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(request)
}
