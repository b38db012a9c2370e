package autoscaler

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// The form for a cluster with several servers. It is made from a single server's manifest, so that one which is in
// force keeps its image and whatever else it has.

const (
	// evictAfter is how many seconds it stays on a Node that is not Ready. With the 50 that a Node takes to turn so,
	// that outlasts a restart of k3s.
	evictAfter = 30
	electFlag  = "--leader-elect"
)

// Objects are those of a manifest.
type Objects []unstructured.Unstructured

type mapping = map[string]any

// Shared returns a manifest's objects, with the autoscaler free to run on any live server, even one with these taints.
func Shared(manifest string, taints []string) (objects Objects, _ error) {
	documents, err := textfile.ParseYAML(manifest)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		var o unstructured.Unstructured
		if document.Decode(&o.Object) != nil || o.GetKind() == "" || o.GetName() == "" {
			return nil, errors.New("holds something that is no Kubernetes object")
		}
		if o.GetKind() == "Deployment" && !free(o.Object, taints) {
			return nil, errors.New("holds a Deployment that is not the autoscaler's")
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func free(deployment mapping, taints []string) bool {
	spec, _ := deployment["spec"].(mapping)
	template, _ := spec["template"].(mapping)
	pod, _ := template["spec"].(mapping)
	containers, _ := pod["containers"].([]any)
	if len(containers) == 0 {
		return false
	}
	container, _ := containers[0].(mapping)
	command, found := container["command"].([]any)
	if !found {
		return false
	}
	// A server that is cut off may still run the old copy, which ends once it cannot renew its Lease.
	container["command"] = append(slices.DeleteFunc(command, func(arg any) bool {
		text, _ := arg.(string)
		return isElectFlag(text)
	}), electFlag+"=true")
	// Recreate would wait for ever for a pod on a dead server to end.
	spec["strategy"] = mapping{"type": "RollingUpdate", "rollingUpdate": mapping{"maxSurge": 0, "maxUnavailable": 1}}
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	onServers := mapping{"matchExpressions": []any{mapping{"key": kube.ServerRole, "operator": "Exists"}}}
	apart := mapping{"labelSelector": spec["selector"], "topologyKey": corev1.LabelHostname} // They want one port.
	pod["affinity"] = mapping{
		"nodeAffinity":    mapping{required: mapping{"nodeSelectorTerms": []any{onServers}}},
		"podAntiAffinity": mapping{required: []any{apart}},
	}
	pod["tolerations"] = tolerations(taints)
	return true
}

// tolerations name each taint. One for all would also take those that keep new pods off a dead Node, and the
// autoscaler would be put back there each time that it was evicted.
func tolerations(taints []string) (all []corev1.Toleration) {
	keys := append([]string{
		"CriticalAddonsOnly", kube.ServerRole, "node-role.kubernetes.io/etcd", "node-role.kubernetes.io/master",
		corev1.TaintNodeNetworkUnavailable,
	}, taints...)
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		all = append(all, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		all = append(all, corev1.Toleration{
			Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
			TolerationSeconds: new(int64(evictAfter)),
		})
	}
	return all
}

func isElectFlag(arg string) bool { return arg == electFlag || strings.HasPrefix(arg, electFlag+"=") }

// CheckShared reports what is given now and cannot be had with several servers.
func (s Settings) CheckShared() (problems fault.Problems) {
	for _, arg := range s.Over(Remembered{}).Args {
		if isElectFlag(arg) && arg != electFlag && arg != electFlag+"=true" {
			problems.Add("autoscaler-arg", "",
				errors.New("leader-elect must stay on with several servers, or two copies could act; leave it out"))
		}
	}
	return problems
}

// Manifest returns them as YAML.
func (objects Objects) Manifest() (string, error) {
	documents := make([]string, len(objects))
	for i, o := range objects {
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return "", err
		}
		documents[i] = string(text)
	}
	return strings.Join(documents, "---\n"), nil
}
