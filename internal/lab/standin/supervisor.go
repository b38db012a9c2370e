package standin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// PasswordHashed is what the server logs each time that k3s would spend a scrypt on a node password.
const PasswordHashed = "a node password is hashed"

// An agent that asks for the kubelet's certificate sends these headers.
const (
	nodeNameHeader     = "k3s-Node-Name"
	nodePasswordHeader = "k3s-Node-Password"
)

// serveSupervisor answers a route under /v1-k3s/. As in k3s, wrong credentials get 401, and no credentials get 403.
func (s *Server) serveSupervisor(w http.ResponseWriter, r *http.Request, route string) {
	caller := s.authenticate(r)
	anonymous := r.Header.Get("Authorization") == "" && len(r.TLS.PeerCertificates) == 0
	switch {
	case route == "server-bootstrap" && caller.group == serverGroup:
		s.serveBootstrap(w)
	case anonymous:
		refuse(w, http.StatusForbidden, "forbidden")
	case !caller.isKnown():
		refuse(w, http.StatusUnauthorized, "not authorized")
	case !caller.isAgent():
		refuse(w, http.StatusForbidden, "forbidden")
	default:
		s.serveAgent(w, r, route, caller)
	}
}

func (s *Server) serveAgent(w http.ResponseWriter, r *http.Request, route string, caller user) {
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
	case "client-kube-proxy.crt":
		_, _ = w.Write(s.clientCA.issue("system:kube-proxy", "").joined())
	case "client-k3s-controller.crt":
		_, _ = w.Write(s.clientCA.issue(flannelUser, "").joined())
	case "client-kubelet.crt":
		s.serveKubeletCertificate(w, r, caller)
	default:
		refuse(w, http.StatusNotFound, "not found")
	}
}

// serveKubeletCertificate issues a node's certificate. A caller that shows such a certificate can get one only for its
// own name, and only while its Node exists.
func (s *Server) serveKubeletCertificate(w http.ResponseWriter, r *http.Request, caller user) {
	name := strings.ToLower(r.Header.Get(nodeNameHeader))
	password := r.Header.Get(nodePasswordHeader)
	byCertificate := caller.group == nodeGroup
	isAnotherNode := byCertificate && caller.name != nodeUserPrefix+name
	if name == "" || password == "" || isAnotherNode {
		refuse(w, http.StatusBadRequest, "node name or password not set, or not the certificate's")
		return
	}

	_, status := s.Admin.Call(http.MethodGet, NodePath(name), nil)
	if byCertificate && status != http.StatusOK {
		refuse(w, http.StatusUnauthorized, "unable to verify node identity")
		return
	}
	if !s.checkNodePassword(name, password) {
		refuse(w, http.StatusForbidden, "unable to verify password for node "+name+": hash does not match")
		return
	}
	_, _ = w.Write(s.clientCA.issue(nodeUserPrefix+name, nodeGroup).joined())
}

// checkNodePassword stores the first password that it sees for a node, and from then on accepts no other.
func (s *Server) checkNodePassword(name, password string) bool {
	log.Print(PasswordHashed)
	hash := []byte(sha256Hex([]byte(password)))
	secret := Object{Data: map[string][]byte{"hash": hash}}
	secret.Metadata.Name = nodePasswordSecret(name)
	s.Admin.Call(http.MethodPost, secrets, secret) // The API refuses this if the node has a password already.

	stored, _ := s.Admin.Call(http.MethodGet, secretPath(secret.Metadata.Name), nil)
	return bytes.Equal(stored.Data["hash"], hash)
}

// nodePasswordSecret returns the name of the Secret that holds the hash of a node's password.
func nodePasswordSecret(node string) string { return node + ".node-password.k3s" }

// serveAPIServers lists the live servers, this one first. With etcd that takes a quorum, so the reply also tells an
// agent whether this server is of any use.
func (s *Server) serveAPIServers(w http.ResponseWriter) {
	own := s.flags.advertisedAddress()
	servers := []string{net.JoinHostPort(own, s.flags.port())}
	if s.etcd != nil {
		endpoints, status := s.Admin.Call(http.MethodGet, "/api/v1/namespaces/default/endpoints/kubernetes", nil)
		if status != http.StatusOK {
			refuse(w, http.StatusServiceUnavailable, "apiserver not ready")
			return
		}
		servers = append(servers, endpointsExcept(endpoints, own)...)
	}
	_ = json.NewEncoder(w).Encode(servers)
}

// endpointsExcept returns the host and port of each endpoint that is not at one address.
func endpointsExcept(endpoints Object, except string) []string {
	var found []string
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			if address.IP != except {
				found = append(found, net.JoinHostPort(address.IP, strconv.Itoa(subset.Ports[0].Port)))
			}
		}
	}
	return found
}
