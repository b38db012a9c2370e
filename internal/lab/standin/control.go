package standin

import (
	"cmp"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

const (
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	ownIssuer     = "https://kubernetes.default.svc.cluster.local"
	// sharedAPIAddress lets kube-apiserver listen on the supervisor's port. So the endpoints that it publishes for
	// the live servers are the supervisors', as in k3s.
	sharedAPIAddress = "127.0.0.2"
)

// runServer is `k3s server`. It returns only with an error, or after a reset.
func runServer(flags Flags) error {
	s, err := startDatastore(flags)
	if err != nil || flags.on("cluster-reset") {
		return err
	}
	if hasKubernetes() {
		s.startKubernetes()
	}
	port := flags.port()
	listener, err := s.listen()
	if err != nil {
		return err
	}
	local := "https://127.0.0.1:" + port
	admin := writeFile("/etc/rancher/k3s/k3s.yaml",
		kubeconfig(local, s.serverCA.crt, s.clientCA.issue("system:admin", "system:masters")))
	if args := flags["kube-controller-manager-arg"]; runsPods() || hasKubernetes() && len(args) > 0 {
		// Most tests do without its cost.
		own := []string{
			"--kubeconfig=" + admin, s.leaderElection(), "--secure-port=0", "--allocate-node-cidrs",
			"--cluster-cidr=" + commaList(flags.clusterConfig().ClusterIPRanges),
		}
		for _, arg := range args {
			own = append(own, "--"+arg)
		}
		s.spawnControl("kube-controller-manager", own...)
	}
	if runsPods() {
		s.startScheduling(admin, port)
	}
	go s.control()
	if flags.last("disable-agent", "") == "" {
		own := Flags{"server": {local}, "token": {s.agentPassword}}
		for _, name := range agentFlags {
			if own[name] == nil && name != "token-file" {
				own[name] = flags[name]
			}
		}
		go func() { log.Fatal(newAgent(own).run(func() {})) }()
	}
	notifyReady()
	logged := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if listsNodes(r) {
			log.Print(NodesListed)
		}
		s.ServeHTTP(w, r)
	})
	return (&http.Server{Handler: logged, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// startDatastore starts embedded etcd if the flags or the data call for it, and joins a cluster first if they say so.
func startDatastore(flags Flags) (*Server, error) {
	e := embeddedEtcd(flags)
	var others []string
	switch {
	case e == nil:
		return NewServer(flags), nil
	case flags.on("cluster-reset"):
		return nil, e.reset(flags)
	case !e.hasData() && flags.last("server", "") != "":
		etcdURL, err := fetchBootstrap(flags)
		if err == nil {
			others, err = e.join(etcdURL)
		}
		if err != nil {
			return nil, err
		}
	default:
		e.migrate()
	}
	_ = os.Remove(e.db + "/reset-flag")
	s := NewServer(flags)
	s.etcd = e
	e.start(others)
	go promoteLearners()
	return s, nil
}

// listen opens the supervisor's port. With etcd, kube-apiserver has the same one at sharedAPIAddress.
func (s *Server) listen() (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			if s.etcd != nil {
				check(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
			}
		})
	}}
	listener, err := config.Listen(context.Background(), "tcp", ":"+s.flags.port())
	if err != nil {
		return nil, err
	}
	return tls.NewListener(listener, s.TLS()), nil
}

func (s *Server) leaderElection() string {
	return "--leader-elect=" + strconv.FormatBool(s.etcd != nil)
}

func notifyReady() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) }

func hasKubernetes() bool { return exists(kubeBin) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// startKubernetes puts a real kube-apiserver behind the supervisor. Request-header auth carries each user through.
func (s *Server) startKubernetes() {
	dir := filepath.Join(s.flags.dataDir(), "server")
	proxyCA := loadCA(dir + "/tls/request-header-ca")
	host, port, endpoints := sharedAPIAddress, s.flags.port(), "lease"
	if s.etcd == nil {
		spawn(etcdLog, kubeBin+"/etcd", "--data-dir="+dir+"/db/standin")
		host, port = "127.0.0.1", "6445"
		if runsPods() {
			endpoints = "none" // See publishAPI.
		}
	}
	crt, key := s.serverCA.issue("kube-apiserver", "", host).save(dir + "/tls/serving-kube-apiserver")
	loadCA(dir + "/tls/service")
	args := s.flags.arguments("kube-apiserver-arg", "--endpoint-reconciler-type="+endpoints,
		"--etcd-servers="+LocalEtcd, "--bind-address="+host, "--secure-port="+port,
		"--advertise-address="+s.advertised(), "--permit-port-sharing="+strconv.FormatBool(s.etcd != nil),
		"--tls-cert-file="+crt, "--tls-private-key-file="+key, "--anonymous-auth=false",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--requestheader-client-ca-file="+dir+"/tls/request-header-ca.crt",
		"--requestheader-username-headers="+userHeader, "--requestheader-group-headers="+groupHeader,
		"--service-cluster-ip-range="+commaList(s.flags.clusterConfig().ServiceIPRanges),
		"--service-account-issuer="+ownIssuer, "--api-audiences="+ownIssuer+",k3s",
		"--service-account-key-file="+dir+"/tls/service.key",
		"--service-account-signing-key-file="+dir+"/tls/service.key")
	s.spawnControl("kube-apiserver", args...)

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: host + ":" + port})
	proxy.FlushInterval = -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		refuse(w, http.StatusServiceUnavailable, err.Error())
	}
	proxy.Transport = &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{
		RootCAs: s.serverCA.pool(), Certificates: []tls.Certificate{*proxyCA.issue("system:auth-proxy", "").tls()},
		MinVersion: tls.VersionTLS12,
	}}
	s.backend, s.Admin.Transport = proxy, asAdmin{proxy}
	for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system"} {
		until(func() bool {
			_, status := s.Admin.Call(http.MethodGet, path, nil)
			return status == http.StatusOK
		})
	}
	if s.etcd != nil {
		s.Admin.Call(http.MethodDelete, endpointSlices+"/"+soloSlice, nil)
	}
}

func until(done func() bool) {
	for !done() {
		time.Sleep(100 * time.Millisecond)
	}
}

// control is k3s's cloud controller, its care of servers' Nodes, and its removal of a deleted Node's password.
// It never deletes a Node.
func (s *Server) control() {
	var known []string
	pause, path := 200*time.Millisecond, nodes
	if s.etcd != nil { // Each server does this, so it spares the others: it reads less often, and from its cache.
		pause, path = 500*time.Millisecond, nodes+"?resourceVersion=0"
	}
	for range time.Tick(pause) {
		list, status := s.Admin.Call(http.MethodGet, path, nil)
		if status != http.StatusOK {
			continue
		}
		var names []string
		for _, node := range list.Items {
			names = append(names, node.Metadata.Name)
			s.initialize(node)
			if node.Metadata.Name == s.flags.nodeName() && s.flags.last("disable-agent", "") == "" {
				s.markOwn(node)
			}
			s.removeIfAsked(node)
		}
		for _, name := range known {
			if !slices.Contains(names, name) {
				s.Admin.Call(http.MethodDelete, secrets+"/"+name+".node-password.k3s", nil)
			}
		}
		known = names
	}
}

func (s *Server) initialize(node Object) {
	path, annotations := nodes+"/"+node.Metadata.Name, node.Metadata.Annotations
	internal, external := annotations["k3s.io/internal-ip"], annotations["k3s.io/external-ip"]
	if internal == "" {
		return
	}

	if node.Address("InternalIP") != internal || node.Address("ExternalIP") != external {
		var addresses []Address
		for address := range strings.SplitSeq(internal, ",") {
			addresses = append(addresses, Address{"InternalIP", address})
		}
		addresses = append(addresses, Address{"Hostname", node.Metadata.Name})
		if external != "" {
			addresses = append(addresses, Address{"ExternalIP", external})
		}
		node, _ = s.Admin.Call(http.MethodPatch, path+"/status", Patch{"status": Patch{"addresses": addresses}})
	}
	const stable, beta = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"
	labels := node.Metadata.Labels
	kept := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t Taint) bool { return t.Key == uninitialized })
	if len(kept) < len(node.Spec.Taints) {
		kind := cmp.Or(labels[stable], "k3s")
		s.Admin.Call(http.MethodPatch, path, Patch{
			"metadata": Patch{"resourceVersion": node.Metadata.Version, "labels": Patch{stable: kind, beta: kind}},
			"spec":     Patch{"taints": kept, "providerID": cmp.Or(node.Spec.ProviderID, "k3s://"+node.Metadata.Name)},
		})
	} else if labels[beta] != "" && labels[stable] != labels[beta] {
		s.Admin.Call(http.MethodPatch, path, Patch{"metadata": Patch{"labels": Patch{stable: labels[beta]}}})
	}
}
