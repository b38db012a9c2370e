package standin

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
)

// bootstrap is what a server gives to one that joins it.
type bootstrap struct {
	// Files are by their names in server/tls.
	Files    map[string][]byte
	Critical map[string]string
	// Etcd is the URL of the server's member.
	Etcd string
}

// critical returns the values that all servers must share, with k3s's defaults.
func (f Flags) critical() map[string]string {
	config := f.clusterConfig()
	values := map[string]string{
		"cluster-cidr": commaList(config.ClusterIPRanges), "service-cidr": commaList(config.ServiceIPRanges),
		"flannel-backend":             config.FlannelBackend,
		"cluster-dns":                 strings.Join(f.list("cluster-dns"), ","),
		"cluster-domain":              f.last("cluster-domain", "cluster.local"),
		"egress-selector-mode":        f.last("egress-selector-mode", "agent"),
		"secrets-encryption-provider": f.last("secrets-encryption-provider", "aescbc"),
		"disable-servicelb":           fmt.Sprint(slices.Contains(f.list("disable"), "servicelb")),
	}
	for _, name := range criticalSwitches {
		values[name] = fmt.Sprint(f.on(name))
	}
	return values
}

func (s *Server) serveBootstrap(w http.ResponseWriter) {
	if s.etcd == nil {
		refuse(w, http.StatusBadRequest, "etcd disabled")
		return
	}
	reply := bootstrap{Files: map[string][]byte{}, Critical: s.flags.critical(), Etcd: s.etcd.url("2379")}
	for _, ca := range []string{"server-ca", "client-ca", "request-header-ca", "service"} {
		for _, name := range []string{ca + ".crt", ca + ".key"} {
			reply.Files[name] = must(os.ReadFile(s.flags.dataDir() + "/server/tls/" + name))
		}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// fetchBootstrap takes the cluster's keys from the server that the flags name, and returns the URL of its etcd.
// As with k3s, any failure ends the server, and systemd starts it again.
func fetchBootstrap(flags Flags) (etcdURL string, err error) {
	caller, parts := &agent{server: flags.last("server", "")}, tokenForm.FindStringSubmatch(flags.token())
	if parts[2] == "" {
		return "", errors.New("--token is required to join a cluster")
	}
	caller.ca.crt, _, err = caller.get("/cacerts", nil, nil)
	if err != nil {
		return "", fmt.Errorf("failed to get CA certs: %w", err)
	}
	if parts[1] != "" && parts[1] != fmt.Sprintf("%x", sha256.Sum256(caller.ca.crt)) {
		return "", errors.New("token CA hash does not match the Cluster CA certificate hash")
	}
	login := http.Request{Header: http.Header{}}
	login.SetBasicAuth("server", parts[2])
	body, _, err := caller.get("/v1-k3s/server-bootstrap", login.Header, nil)
	if err != nil {
		return "", fmt.Errorf("failed to bootstrap cluster data: %w", err)
	}
	var given bootstrap
	check(json.Unmarshal(body, &given))
	for name, own := range flags.critical() {
		if own != given.Critical[name] {
			log.Printf("critical configuration mismatched: %s", name)
			err = errors.New("critical configuration value mismatch between servers")
		}
	}
	if err != nil {
		return "", err
	}
	for name, content := range given.Files {
		writeFile(flags.dataDir()+"/server/tls/"+name, content)
	}
	writeFile(flags.dataDir()+"/server/token", []byte("::server:"+parts[2]))
	return given.Etcd, nil
}

// join adds this server as a learner, unless an earlier start has, and returns the other members as name=URL.
func (e *etcd) join(etcdURL string) (others []string, err error) {
	var members []EtcdMember
	persist("Waiting to join the etcd cluster", func() (err error) {
		members, err = etcdMembers(etcdURL)
		if err != nil || slices.ContainsFunc(members, e.isAt) ||
			slices.ContainsFunc(members, e.isNamesake) {
			return err
		}
		learner := Patch{"peerURLs": []string{e.url("2380")}, "isLearner": true}
		return callEtcd(etcdURL, "cluster/member/add", learner, &struct{}{})
	})
	if slices.ContainsFunc(members, e.isNamesake) {
		return nil, errors.New("duplicate node name found, please use a unique name for this node")
	}
	for _, m := range slices.DeleteFunc(members, e.isAt) {
		others = append(others, cmp.Or(m.Name, m.ID)+"="+m.PeerURLs[0])
	}
	return others, nil
}

func (e *etcd) isNamesake(m EtcdMember) bool { return m.Name != e.name() && m.Node() == e.node }

// Node returns the name of the member's Node.
func (m EtcdMember) Node() string { return m.Name[:max(0, strings.LastIndex(m.Name, "-"))] }
