package standin

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

const nodePasswordFile = "/etc/rancher/node/password"

func (a *agent) enrolUntilAccepted() {
	token := parseToken(a.flags.token())
	for {
		err := a.enrol(token)
		if err == nil {
			return
		}
		log.Printf("Waiting to retrieve agent configuration; server is not ready: %v", err)
		time.Sleep(time.Second)
		if a.balancer != nil {
			a.balancer.useNext()
		}
	}
}

// enrol gets the server's CA and the kubelet's certificate, and saves both.
func (a *agent) enrol(token joinToken) error {
	if err := a.supervisor.fetchCA(); err != nil {
		return err
	}
	if err := token.checkCA(a.supervisor.ca); err != nil {
		return err
	}

	header := token.agentHeader()
	header.Set(nodeNameHeader, a.name)
	header.Set(nodePasswordHeader, nodePassword())
	// The server prefers a valid certificate to a bootstrap token. So an agent with a certificate and no Node gets
	// a 401 for ever: k3s means to ask again without the certificate, but never sends that request.
	body, status, err := a.supervisor.get("/v1-k3s/client-kubelet.crt", header, a.savedCertificate())
	if status == http.StatusForbidden {
		return errors.New("Node password rejected, duplicate hostname") // k3s's own words
	}
	if err != nil {
		return err
	}

	a.certificate = splitKeyPair(body)
	writeFile(a.dir+"/server-ca.crt", a.supervisor.ca)
	a.certificate.save(a.dir + "/client-kubelet")
	writeFile(a.dir+"/kubelet.kubeconfig", kubeconfig(a.supervisor.url, a.supervisor.ca, a.certificate))
	return nil
}

// nodePassword makes the password at its first use.
func nodePassword() string {
	if !exists(nodePasswordFile) {
		writeFile(nodePasswordFile, []byte(rand.Text()+"\n"))
	}
	return readTrimmed(nodePasswordFile)
}

// savedCertificate returns the kubelet's certificate from an earlier start, or nil.
func (a *agent) savedCertificate() *tls.Certificate {
	saved, err := tls.LoadX509KeyPair(a.dir+"/client-kubelet.crt", a.dir+"/client-kubelet.key")
	if err != nil {
		return nil
	}
	return &saved
}

// transport calls the server with the kubelet's certificate.
func (a *agent) transport() *http.Transport { return a.supervisor.transport(a.certificate.tls()) }

// fetch asks the supervisor for a route under /v1-k3s/ until the supervisor answers.
func (a *agent) fetch(route string) []byte {
	var body []byte
	waitUntil(func() bool {
		var err error
		body, _, err = a.supervisor.get("/v1-k3s/"+route, nil, a.certificate.tls())
		return err == nil
	})
	return body
}

func (a *agent) clusterConfig() clusterConfig {
	var config clusterConfig
	check(json.Unmarshal(a.fetch("config"), &config))
	return config
}

func (a *agent) apiServers() []netip.AddrPort {
	var servers []netip.AddrPort
	check(json.Unmarshal(a.fetch("apiservers"), &servers))
	return servers
}

// fetchKubeconfig gets the certificate of one of k3s's components, and returns the path of a kubeconfig for it.
func (a *agent) fetchKubeconfig(component string) string {
	user := splitKeyPair(a.fetch("client-" + component + ".crt"))
	path := a.dir + "/" + strings.ReplaceAll(component, "-", "") + ".kubeconfig"
	writeFile(path, kubeconfig(a.supervisor.url, a.supervisor.ca, user))
	return path
}
