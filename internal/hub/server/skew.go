package server

import (
	"fmt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Only etcd 3.5.26 or later can safely go on to etcd 3.6. These are the first releases of k3s that have each.
const (
	firstWithEtcd3526 = "v1.33.7+k3s3"
	firstWithEtcd36   = "v1.34.0+k3s1"
)

// checkSkew holds to what Kubernetes supports: a server goes forward, a minor version at a time. It stays within one
// minor version of the other servers, and leaves no worker more than three behind.
func checkSkew(running versions, to k3sinstall.Version, roster report.Roster, usesEtcd bool) error {
	if err := checkStep(running.server, to.String()); err != nil {
		return err
	}
	var servers, workers []*kube.Node
	for _, node := range running.others {
		if roster.Has(node.Name) || node.EtcdMember {
			servers = append(servers, node)
		} else {
			workers = append(workers, node)
		}
	}
	if err := checkServers(servers, to.String()); err != nil {
		return err
	}
	if usesEtcd {
		if err := checkEtcdStep(running.server, servers, to.String()); err != nil {
			return err
		}
	}
	return checkWorkers(workers, to)
}

func checkStep(from, to string) error {
	if k3s.Older(to, from) {
		return fault.Refusal(fault.VersionSkew, fmt.Sprintf("the server runs %s, and cannot go back to %s", from, to),
			"restore a backup from before its upgrade, with: wgjoin hub restore FILE")
	}
	if k3s.MinorsBetween(from, to) > 1 {
		return fault.Refusal(fault.VersionSkew,
			fmt.Sprintf("the server runs %s, and may skip no minor version on its way to %s", from, to),
			"upgrade to each in turn")
	}
	return nil
}

// describeNodes names the Nodes whose version matches, each with its version.
func describeNodes(nodes []*kube.Node, matches func(version string) bool) []string {
	var described []string
	for _, node := range nodes {
		if matches(node.Version) {
			described = append(described, node.Name+" runs "+node.Version)
		}
	}
	return described
}

// checkServers passes a server that is ahead, since this upgrade only narrows that gap.
func checkServers(servers []*kube.Node, to string) error {
	behind := describeNodes(servers, func(version string) bool { return k3s.MinorsBetween(version, to) > 1 })
	if len(behind) == 0 {
		return nil
	}
	return fault.Refusal(fault.VersionSkew,
		fmt.Sprintf("%s would not suit these servers: %s", to, report.FirstFew(behind)),
		"upgrade them first; servers may differ by one minor version")
}

// checkEtcdStep guards a server's step to etcd 3.6. After a 3.5 that is too old, members that were removed long ago can
// come back and cost the quorum.
func checkEtcdStep(from string, servers []*kube.Node, to string) error {
	if !k3s.Older(from, firstWithEtcd36) || k3s.Older(to, firstWithEtcd36) {
		return nil
	}
	all := append([]*kube.Node{{Name: "this server", Version: from}}, servers...)
	tooOld := describeNodes(all, func(version string) bool { return k3s.Older(version, firstWithEtcd3526) })
	if len(tooOld) == 0 {
		return nil
	}
	return fault.Refusal(fault.VersionSkew,
		fmt.Sprintf("%s has etcd 3.6, which needs %s or later on every server first: %s",
			to, firstWithEtcd3526, report.FirstFew(tooOld)),
		"run there: wgjoin upgrade --k3s-version "+firstWithEtcd3526)
}

func checkWorkers(workers []*kube.Node, to k3sinstall.Version) error {
	unsuited := describeNodes(workers, func(text string) bool {
		version, _ := k3sinstall.ParseVersion(text) // A build that is no release passes.
		return version.CheckSkew(to) != nil
	})
	if len(unsuited) == 0 {
		return nil
	}
	return fault.Refusal(fault.VersionSkew,
		fmt.Sprintf("%s would not suit these workers: %s", to, report.FirstFew(unsuited)),
		"upgrade or replace them first; a worker may be up to three minor versions older than the server")
}
