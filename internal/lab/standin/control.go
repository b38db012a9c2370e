package standin

import (
	"cmp"
	"crypto/tls"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	ownIssuer     = "https://kubernetes.default.svc.cluster.local"
)

// runServer is `k3s server`. It returns only with an error.
func runServer(flags Flags) error {
	s := NewServer(flags)
	if hasKubernetes() {
		s.startKubernetes()
	}
	port := flags.last("https-listen-port", "6443")
	listener, err := tls.Listen("tcp", ":"+port, s.TLS())
	if err != nil {
		return err
	}
	local := "https://127.0.0.1:" + port
	admin := writeFile("/etc/rancher/k3s/k3s.yaml",
		kubeconfig(local, s.serverCA.crt, s.clientCA.issue("system:admin", "system:masters")))
	if args := flags["kube-controller-manager-arg"]; runsPods() || hasKubernetes() && len(args) > 0 {
		// Most tests do without its cost.
		own := []string{
			"--kubeconfig=" + admin, "--leader-elect=false", "--secure-port=0", "--allocate-node-cidrs",
			"--cluster-cidr=" + commaList(flags.clusterConfig().ClusterIPRanges),
		}
		for _, arg := range args {
			own = append(own, "--"+arg)
		}
		spawn("/var/log/kube-controller-manager.log", kubeBin+"/kube-controller-manager", own...)
	}
	if runsPods() {
		s.startScheduling(admin, port)
	}
	go s.control()
	if flags.last("disable-agent", "") == "" {
		own := Flags{"server": {local}, "token": {s.agentPassword}}
		for _, name := range agentFlags {
			if own[name] == nil {
				own[name] = flags[name]
			}
		}
		go func() { log.Fatal(runAgent(own, func() {})) }()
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

func notifyReady() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) }

func hasKubernetes() bool {
	_, err := os.Stat(kubeBin)
	return err == nil
}

// spawn runs a part that k3s has built in: each ends with the other.
func spawn(logFile, program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Stdout = must(os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	cmd.Stderr, cmd.Env = cmd.Stdout, []string{"PATH=/usr/sbin:/usr/bin"}
	for _, variable := range os.Environ() { // The kubelet hands these on to a credential provider.
		if strings.HasPrefix(variable, "AWS_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	go func() {
		runtime.LockOSThread()
		log.Fatalf("%s ended: %v; see %s", program, cmd.Run(), logFile)
	}()
}

// startKubernetes puts a real kube-apiserver behind the supervisor. Request-header auth carries each user through.
func (s *Server) startKubernetes() {
	dir := filepath.Join(s.flags.dataDir(), "server")
	proxyCA := loadCA(dir + "/tls/request-header-ca")
	crt, key := s.serverCA.issue("kube-apiserver", "", "127.0.0.1").save(dir + "/tls/serving-kube-apiserver")
	loadCA(dir + "/tls/service")
	spawn("/var/log/etcd.log", kubeBin+"/etcd", "--data-dir="+dir+"/db/standin")
	endpoints := "lease"
	if runsPods() {
		endpoints = "none" // See publishAPI.
	}
	args := s.flags.arguments("kube-apiserver-arg", "--endpoint-reconciler-type="+endpoints,
		"--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--secure-port=6445",
		"--advertise-address="+s.advertised(),
		"--tls-cert-file="+crt, "--tls-private-key-file="+key, "--anonymous-auth=false",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--requestheader-client-ca-file="+dir+"/tls/request-header-ca.crt",
		"--requestheader-username-headers="+userHeader, "--requestheader-group-headers="+groupHeader,
		"--service-cluster-ip-range="+commaList(s.flags.clusterConfig().ServiceIPRanges),
		"--service-account-issuer="+ownIssuer, "--api-audiences="+ownIssuer+",k3s",
		"--service-account-key-file="+dir+"/tls/service.key",
		"--service-account-signing-key-file="+dir+"/tls/service.key")
	spawn("/var/log/kube-apiserver.log", kubeBin+"/kube-apiserver", args...)

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: "127.0.0.1:6445"})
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
}

func until(done func() bool) {
	for !done() {
		time.Sleep(100 * time.Millisecond)
	}
}

// control is k3s's cloud controller, and its removal of a deleted Node's password. It never deletes a Node.
func (s *Server) control() {
	var known []string
	for range time.Tick(200 * time.Millisecond) {
		list, status := s.Admin.Call(http.MethodGet, nodes, nil)
		if status != http.StatusOK {
			continue
		}
		var names []string
		for _, node := range list.Items {
			names = append(names, node.Metadata.Name)
			s.initialize(node)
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
