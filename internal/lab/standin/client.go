package standin

import (
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"
)

// supervisorClient calls a server's supervisor, for an agent or for a server that joins.
type supervisorClient struct {
	url string
	// ca is the server's CA as PEM. While it is nil the client trusts any server, as k3s does to fetch the CA.
	ca []byte
}

// fetchCA replaces the CA that the client trusts with the one that the server offers.
func (c *supervisorClient) fetchCA() error {
	c.ca = nil
	ca, _, err := c.get("/cacerts", nil, nil)
	if err != nil {
		return err
	}
	c.ca = ca
	return nil
}

// transport presents a client certificate, unless that is nil.
func (c *supervisorClient) transport(certificate *tls.Certificate) *http.Transport {
	config := &tls.Config{RootCAs: certPool(c.ca), InsecureSkipVerify: c.ca == nil}
	if certificate != nil {
		config.Certificates = []tls.Certificate{*certificate}
	}
	dialer := &net.Dialer{Timeout: 3 * time.Second}
	return &http.Transport{
		TLSClientConfig:       config,
		DisableKeepAlives:     true,
		DialContext:           dialer.DialContext,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 10 * time.Second,
	}
}

// get returns the reply's body and status. Any status but 200 is an error too.
func (c *supervisorClient) get(path string, header http.Header, certificate *tls.Certificate) ([]byte, int, error) {
	request := must(http.NewRequest(http.MethodGet, c.url+path, nil))
	maps.Copy(request.Header, header)
	client := http.Client{Transport: c.transport(certificate), Timeout: 10 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()

	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, response.StatusCode, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, response.StatusCode, fmt.Errorf("%s: %s", path, response.Status)
	}
	return body, response.StatusCode, nil
}
