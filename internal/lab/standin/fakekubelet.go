package standin

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

var (
	// A kubelet may set a label in Kubernetes' own namespaces only if allowedLabel matches too.
	reservedLabel = regexp.MustCompile(`^([^/]*\.)?(kubernetes|k8s)\.io/`)
	allowedLabel  = regexp.MustCompile(`^(([^/]*\.)?(node|kubelet)\.kubernetes\.io/|` +
		`(beta\.|topology\.)?kubernetes\.io/(hostname|os|arch|instance-type|zone|region)=)`)

	taintForm = regexp.MustCompile(`^([^=:]+)(?:=([^:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)$`)
)

// imitateKubelet registers the Node and keeps it Ready, on a machine that has no kubelet. As with a kubelet, the
// provider ID and the taints have no effect on a Node that exists already.
func imitateKubelet(api API, name string, flags Flags) error {
	if err := checkLabels(flags["node-label"]); err != nil {
		return err
	}
	taints, err := parseTaints(flags["node-taint"])
	if err != nil {
		return err
	}

	var node Object
	node.Metadata.Name = name
	node.Spec.Taints = append([]Taint{{Key: uninitializedTaint, Value: "true", Effect: "NoSchedule"}}, taints...)
	for _, arg := range flags["kubelet-arg"] {
		if id, found := strings.CutPrefix(strings.TrimPrefix(arg, "--"), "provider-id="); found {
			node.Spec.ProviderID = id
		}
	}
	api.ensureExists(Nodes, node)

	sendHeartbeat(api, name)
	go func() {
		for range time.Tick(time.Second) {
			sendHeartbeat(api, name)
		}
	}()
	return nil
}

func checkLabels(labels []string) error {
	for _, label := range labels {
		forbidden := reservedLabel.MatchString(label) && !allowedLabel.MatchString(label)
		if forbidden || !strings.Contains(label, "=") {
			return fmt.Errorf("failed to validate kubelet flags: label %s", label)
		}
	}
	return nil
}

func parseTaints(texts []string) ([]Taint, error) {
	var taints []Taint
	for _, text := range texts {
		match := taintForm.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("invalid taint spec: %s", text)
		}
		taints = append(taints, Taint{Key: match[1], Value: match[2], Effect: match[3]})
	}
	return taints, nil
}

// sendHeartbeat reports the Node's status. As with a kubelet, a Node that was deleted is not made again.
func sendHeartbeat(api API, name string) {
	ready := Condition{Type: "Ready", Status: "True", Heartbeat: time.Now().UTC().Truncate(time.Second)}
	status := Patch{
		"conditions": []Condition{ready},
		"nodeInfo":   Patch{"kubeletVersion": version(), "bootID": readTrimmed("/proc/sys/kernel/random/boot_id")},
	}
	api.Call(http.MethodPatch, NodePath(name)+"/status", Patch{"status": status})
}
