package standin

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

type agent struct {
	flags        Flags
	server, name string
	dir          string
	address      string
	ca           pair
	certificate  pair
	// balancer is nil on a server, whose agent calls only that server.
	balancer *balancer
}

func newAgent(flags Flags) *agent {
	return &agent{
		flags:   flags,
		server:  flags.last("server", ""),
		name:    flags.nodeName(),
		dir:     filepath.Join(flags.dataDir(), "agent"),
		address: strings.Join(flags.list("node-ip", "127.0.0.1"), ","),
	}
}

// runAgent is `k3s agent`. As with k3s, bad flags end it, and bad credentials are tried again for ever.
func runAgent(flags Flags) (err error) {
	a := newAgent(flags)
	if flags.token() == "" || !strings.HasPrefix(a.server, "https://") {
		return errors.New("--token and an https --server are required")
	}
	a.balancer, err = startBalancer(a.dir, a.server)
	if err != nil {
		return err
	}
	a.server = "https://" + balancerAddress
	return a.run(notifyReady)
}

// run calls ready once the Node exists.
func (a *agent) run(ready func()) error {
	token := a.flags.token()
	for err := a.enrol(token); err != nil; err = a.enrol(token) {
		log.Printf("Waiting to retrieve agent configuration; server is not ready: %v", err)
		time.Sleep(time.Second)
		if a.balancer != nil {
			a.balancer.skip()
		}
	}
	if a.balancer != nil {
		go a.balancer.watch(a.transport(a.certificate.tls()))
	}
	if err := checkFamilies(a.clusterConfig().ClusterIPRanges, strings.Split(a.address, ",")); err != nil {
		return err
	}

	api := API{Base: a.server, Transport: a.transport(a.certificate.tls())}
	if hasKubernetes() {
		if err := a.startKubelet(); err != nil {
			return err
		}
	} else if err := a.register(api); err != nil {
		return err
	}
	under := a.flags.flannelLink()
	var node Object
	until(func() bool {
		var status int
		node, status = api.Call(http.MethodPatch, nodes+"/"+a.name, a.description(firstAddress(under)))
		return status == http.StatusOK
	})
	if runsPods() {
		if err := a.startPodNetwork(api, under.Attrs().Name); err != nil {
			return err
		}
	} else if err := errors.Join(startFlannel(under), startBridge(node.Spec.PodCIDR), a.startProxy()); err != nil {
		return err
	}
	until(func() bool { return !StallsOnceRegistered.has() })
	log.Print("k3s agent is up and running")
	ready()
	return a.awaitEnd(api, node.Metadata.UID)
}

// Main is the k3s command.
func Main(args []string) error {
	if len(args) == 1 && (args[0] == "--version" || args[0] == "-v") {
		fmt.Printf("k3s version %s (standin)\n", version())
		return nil
	}
	if len(args) > 0 && args[0] == "kubectl" {
		unpack(must(readConfigFiles(agentFlags)).dataDir())
		return syscall.Exec(kubeBin+"/kubectl", args, append(os.Environ(), "KUBECONFIG=/etc/rancher/k3s/k3s.yaml"))
	}
	if len(args) > 1 && args[0] == "--debug" { // A global flag, which each subcommand has too.
		args[0], args[1] = args[1], args[0]
	}
	if len(args) == 0 || args[0] != "agent" && args[0] != "server" {
		return errors.New("the stand-in knows k3s agent, k3s server, k3s kubectl and k3s --version")
	}
	flags, err := parseFlags(args[0], args[1:])
	if err != nil {
		return err
	}
	unpack(flags.dataDir())
	if args[0] == "server" {
		return runServer(flags)
	}
	return runAgent(flags)
}

// Unpacking is what k3s logs as it unpacks its programs, which it does for any command that needs one.
const Unpacking = "Preparing data dir"

func unpack(dataDir string) {
	dir := filepath.Join(dataDir, "data", fmt.Sprintf("%x", sha256.Sum256([]byte(version()))))
	if _, err := os.Stat(dir); err != nil {
		log.Print(Unpacking, " ", dir)
		writeFile(dir+"/bin/k3s", nil)
		_ = os.Symlink(dir, filepath.Join(dataDir, "data/current")) // Another k3s may have been first.
	}
}

func (a *agent) transport(certificate *tls.Certificate) *http.Transport {
	config := &tls.Config{RootCAs: a.ca.pool(), InsecureSkipVerify: a.ca.crt == nil} // as k3s fetches the CA
	if certificate != nil {
		config.Certificates = []tls.Certificate{*certificate}
	}
	return &http.Transport{
		TLSClientConfig:       config,
		DisableKeepAlives:     true,
		DialContext:           (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 10 * time.Second,
	}
}

func (a *agent) get(path string, header http.Header, certificate *tls.Certificate) ([]byte, int, error) {
	request := must(http.NewRequest(http.MethodGet, a.server+path, nil))
	maps.Copy(request.Header, header)
	response, err := (&http.Client{Transport: a.transport(certificate), Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, response.Status)
	}
	return body, response.StatusCode, err
}

var tokenForm = regexp.MustCompile(`^(?:K10([0-9a-f]{64})?::(?:[^:]*:)?)?(.*)$`)

func (a *agent) enrol(token string) (err error) {
	parts := tokenForm.FindStringSubmatch(token)
	a.ca = pair{}
	a.ca.crt, _, err = a.get("/cacerts", http.Header{}, nil)
	if err != nil {
		return err
	}
	if parts[1] != "" && parts[1] != fmt.Sprintf("%x", sha256.Sum256(a.ca.crt)) {
		return errors.New("token CA hash does not match the Cluster CA certificate hash")
	}
	const passwordFile = "/etc/rancher/node/password"
	if _, err := os.Stat(passwordFile); err != nil {
		writeFile(passwordFile, []byte(rand.Text()+"\n"))
	}
	login := http.Request{Header: http.Header{}}
	login.SetBasicAuth("node", parts[2])
	if regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`).MatchString(parts[2]) {
		login.Header.Set("Authorization", "Bearer "+parts[2])
	}
	login.Header.Set("k3s-Node-Name", a.name)
	login.Header.Set("k3s-Node-Password", strings.TrimSpace(string(must(os.ReadFile(passwordFile)))))

	var old *tls.Certificate
	if loaded, err := tls.LoadX509KeyPair(a.dir+"/client-kubelet.crt", a.dir+"/client-kubelet.key"); err == nil {
		old = &loaded
	}
	// A valid certificate hides a bootstrap token. So without its Node it gets a 401 for ever: k3s means to ask
	// again without the certificate, but that request never leaves it.
	body, status, err := a.get("/v1-k3s/client-kubelet.crt", login.Header, old)
	if status == http.StatusForbidden {
		return errors.New("Node password rejected, duplicate hostname") // k3s's own words
	}
	if err != nil {
		return err
	}
	a.certificate = splitPair(body)
	writeFile(a.dir+"/server-ca.crt", a.ca.crt)
	a.certificate.save(a.dir + "/client-kubelet")
	writeFile(a.dir+"/kubelet.kubeconfig", kubeconfig(a.server, a.ca.crt, a.certificate))
	return nil
}

// splitPair takes the supervisor's reply apart: a certificate, then its key.
func splitPair(body []byte) pair {
	split := bytes.Index(body, []byte("-----BEGIN EC"))
	return pair{body[:split], body[split:]}
}

// description is what k3s patches onto its Node at each start.
func (a *agent) description(flannel net.IP) Patch {
	labels := Patch{}
	for _, label := range a.flags["node-label"] {
		key, value, _ := strings.Cut(label, "=")
		labels[key] = value
	}
	annotations := Patch{
		"k3s.io/internal-ip": a.address,
		"k3s.io/node-args":   string(must(json.Marshal(os.Args[1:]))),
	}
	if !runsPods() { // The real flannel announces itself.
		annotations["flannel.alpha.coreos.com/public-ip"] = flannel.String()
	}
	if external := a.flags.last("node-external-ip", ""); external != "" { // Nothing ever clears it.
		annotations["k3s.io/external-ip"] = external
	}
	return Patch{"metadata": Patch{"labels": labels, "annotations": annotations}}
}
