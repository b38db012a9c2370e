package standin

import (
	"encoding/json"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"

	memberName    = "etcd.k3s.cattle.io/node-name"
	memberAddress = "etcd.k3s.cattle.io/node-address"
	removeMember  = "etcd.k3s.cattle.io/remove"
	removedMember = "etcd.k3s.cattle.io/removed-node-name"
	// memberFinalizer keeps a deleted Node until its member is gone.
	memberFinalizer = "wrangler.cattle.io/managed-etcd-controller"
)

// patchMetadata changes a Node, unless another has done so since it was read.
func (s *Server) patchMetadata(node Object, metadata Patch) {
	metadata["resourceVersion"] = node.Metadata.Version
	s.Admin.Call(http.MethodPatch, nodes+"/"+node.Metadata.Name, Patch{"metadata": metadata})
}

// markOwn says on the server's own Node what it is.
func (s *Server) markOwn(node Object) {
	annotations := node.Metadata.Annotations
	switch {
	case node.Metadata.Labels[controlPlaneLabel] == "":
		s.patchMetadata(node, Patch{"labels": Patch{controlPlaneLabel: "true"}})
	case s.etcd == nil || node.Metadata.Deleting != "":
	case annotations[memberName] != s.etcd.name() && annotations[removedMember] != s.etcd.name():
		own := Patch{memberName: s.etcd.name(), memberAddress: s.etcd.address}
		if annotations[removedMember] != "" { // It has joined again, as a new member.
			own[removedMember], own[removeMember] = nil, "false"
		}
		s.patchMetadata(node, Patch{
			"labels": Patch{etcdLabel: "true"}, "annotations": own, "finalizers": []string{memberFinalizer},
		})
	}
}

// removeIfAsked takes a Node's member out of etcd once the Node is deleted or annotated. As in k3s, the annotation
// that asks for it stays.
func (s *Server) removeIfAsked(node Object) {
	name := node.Metadata.Annotations[memberName]
	switch {
	case node.Metadata.Labels[etcdLabel] == "":
	case node.Metadata.Deleting != "" && removeFromEtcd(name):
		s.patchMetadata(node, Patch{"finalizers": nil})
	case node.Metadata.Annotations[removeMember] == "true" && name != "" && removeFromEtcd(name):
		s.patchMetadata(node, Patch{"annotations": Patch{removedMember: name, memberName: nil, memberAddress: nil}})
	}
}

// removeFromEtcd reports whether it is done. The last member stays.
func removeFromEtcd(name string) bool {
	members, err := etcdMembers(LocalEtcd)
	at := slices.IndexFunc(members, func(m EtcdMember) bool { return m.Name == name })
	if name != "" && at >= 0 && len(members) > 1 {
		log.Printf("Removing name=%s from etcd", name)
		err = callEtcd(LocalEtcd, "cluster/member/remove", Patch{"ID": members[at].ID}, &struct{}{})
	}
	return err == nil
}

// promoteLearners gives each its vote. etcd refuses that until the learner has caught up.
func promoteLearners() {
	for range time.Tick(time.Second) {
		members, _ := etcdMembers(LocalEtcd)
		for _, m := range members {
			if m.IsLearner && callEtcd(LocalEtcd, "cluster/member/promote", Patch{"ID": m.ID}, &struct{}{}) == nil {
				log.Printf("Promoted learner %s", m.Name)
			}
		}
	}
}

// serveAPIServers lists the live servers, this one first. With etcd that takes a quorum, so it also tells an agent
// whether this server is of any use.
func (s *Server) serveAPIServers(w http.ResponseWriter) {
	servers := []string{net.JoinHostPort(s.advertised(), s.flags.port())}
	if s.etcd != nil {
		endpoints, status := s.Admin.Call(http.MethodGet, "/api/v1/namespaces/default/endpoints/kubernetes", nil)
		if status != http.StatusOK {
			refuse(w, http.StatusServiceUnavailable, "apiserver not ready")
			return
		}
		for _, subset := range endpoints.Subsets {
			for _, address := range subset.Addresses {
				if address.IP != s.advertised() {
					servers = append(servers, net.JoinHostPort(address.IP, strconv.Itoa(subset.Ports[0].Port)))
				}
			}
		}
	}
	_ = json.NewEncoder(w).Encode(servers)
}
