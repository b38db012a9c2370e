package standin

import (
	"net/http"
	"strconv"
)

const (
	endpointSlices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	soloSlice      = "supervisor"
)

// startScheduling adds what a server needs for pods: the scheduler, flannel's rights, and the API's own endpoint.
func (s *Server) startScheduling(adminKubeconfig, port string) {
	s.spawnControl("kube-scheduler", "--kubeconfig="+adminKubeconfig, s.leaderElection(), "--secure-port=0")
	s.allowFlannel()
	if s.etcd == nil {
		s.publishAPI(must(strconv.Atoi(port)))
	}
}

func (s *Server) allowFlannel() {
	const rbac, name = "/apis/rbac.authorization.k8s.io/v1/", "system:k3s-controller"
	s.create(rbac+"clusterroles", Patch{"metadata": Patch{"name": name}, "rules": []Patch{
		{"apiGroups": []string{""}, "resources": []string{"nodes"}, "verbs": []string{"get", "list", "watch"}},
		{"apiGroups": []string{""}, "resources": []string{"nodes/status"}, "verbs": []string{"patch"}},
	}})
	s.create(rbac+"clusterrolebindings", Patch{
		"metadata": Patch{"name": name},
		"roleRef":  Patch{"kind": "ClusterRole", "name": name},
		"subjects": []Patch{{"kind": "User", "name": name}},
	})
}

// publishAPI points the Service "kubernetes" at the supervisor, as in k3s. Left to itself, kube-apiserver would
// publish its own port, which is open on loopback only.
func (s *Server) publishAPI(port int) {
	s.create(endpointSlices, Patch{
		"metadata":    Patch{"name": soloSlice, "labels": Patch{"kubernetes.io/service-name": "kubernetes"}},
		"addressType": "IPv4",
		"endpoints":   []Patch{{"addresses": []string{s.advertised()}}},
		"ports":       []Patch{{"name": "https", "port": port}},
	})
}

// create keeps an object that an earlier start has made.
func (s *Server) create(path string, object Patch) {
	until(func() bool {
		_, status := s.Admin.Call(http.MethodPost, path, object)
		return status == http.StatusCreated || status == http.StatusConflict
	})
}
