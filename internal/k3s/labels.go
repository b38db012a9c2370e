package k3s

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// kubeletLabels are the keys under kubernetes.io that a kubelet may set on its own Node, beside the keys under
// node.kubernetes.io and kubelet.kubernetes.io.
var kubeletLabels = []string{
	"kubernetes.io/hostname",
	"kubernetes.io/os",
	"kubernetes.io/arch",
	"beta.kubernetes.io/os",
	"beta.kubernetes.io/arch",
	"beta.kubernetes.io/instance-type",
	"topology.kubernetes.io/zone",
	"topology.kubernetes.io/region",
	"failure-domain.beta.kubernetes.io/zone",
	"failure-domain.beta.kubernetes.io/region",
}

// LabelsAndTaintsOf returns the labels and taints that flags set.
func LabelsAndTaintsOf(flags []Flag) protocol.LabelsAndTaints {
	var found protocol.LabelsAndTaints
	for _, flag := range flags {
		switch flag.Name {
		case FlagNodeLabel:
			found.Labels = append(found.Labels, flag.Value)
		case FlagNodeTaint:
			found.Taints = append(found.Taints, flag.Value)
		}
	}
	return found
}

// CheckLabelsAndTaints fails for the first label or taint that a kubelet could not register with.
func CheckLabelsAndTaints(wanted protocol.LabelsAndTaints) error {
	for _, label := range wanted.Labels {
		if err := checkLabel(label); err != nil {
			return err
		}
	}
	for _, taint := range wanted.Taints {
		if err := checkTaint(taint); err != nil {
			return err
		}
	}
	return nil
}

func checkLabel(label string) error {
	key, value, ok := strings.Cut(label, "=")
	if !ok {
		return errors.New("write a label as key=value")
	}
	if err := checkKeyAndValue(key, value); err != nil {
		return err
	}

	domain, _, hasDomain := strings.Cut(key, "/")
	reserved := hasDomain && (inDomain(domain, "kubernetes.io") || inDomain(domain, "k8s.io"))
	openToKubelet := inDomain(domain, "node.kubernetes.io") || inDomain(domain, "kubelet.kubernetes.io") ||
		slices.Contains(kubeletLabels, key)
	if reserved && !openToKubelet {
		return fmt.Errorf("a kubelet may not set %s labels on itself; "+
			"use another prefix, or set it with kubectl label after the join", domain)
	}
	return nil
}

// inDomain reports whether name is domain, or a subdomain of it.
func inDomain(name, domain string) bool {
	return name == domain || strings.HasSuffix(name, "."+domain)
}

func checkTaint(taint string) error {
	pair, effect, _ := strings.Cut(taint, ":")
	if effect != "NoSchedule" && effect != "PreferNoSchedule" && effect != "NoExecute" {
		return errors.New("write a taint as key=value:Effect or key:Effect, " +
			"with NoSchedule, PreferNoSchedule or NoExecute")
	}
	key, value, _ := strings.Cut(pair, "=")
	return checkKeyAndValue(key, value)
}

func checkKeyAndValue(key, value string) error {
	const rule = "up to 63 letters, digits, -, _ and ., with a letter or digit at each end"
	if len(content.IsLabelKey(key)) > 0 {
		return errors.New("the key must be " + rule + ", after an optional prefix such as example.com/")
	}
	if len(content.IsLabelValue(value)) > 0 {
		return errors.New("the value must be empty, or " + rule)
	}
	return nil
}

// SetByOperator returns the part of a Node's labels, taints and cordon that would be lost with the Node. It leaves out
// what a kubelet or a controller sets, since they would set the right values on a new Node.
func SetByOperator(node *kube.Node, all kube.LabelsAndTaints) kube.LabelsAndTaints {
	manual := all.Clone()
	maps.DeleteFunc(manual.Labels, func(key, _ string) bool { return isAutomaticLabel(key) })
	manual.Taints = slices.DeleteFunc(manual.Taints, isAutomaticTaint)
	manual.Cordoned = manual.Cordoned && !node.Drained // A drain's cordon is wgjoin's own.
	return manual
}

func isAutomaticLabel(key string) bool {
	return slices.Contains(kubeletLabels, key) ||
		strings.HasPrefix(key, "k3s.io/") ||
		key == "node.kubernetes.io/instance-type" ||
		key == "node.kubernetes.io/capacity-type"
}

func isAutomaticTaint(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") ||
		strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/") ||
		strings.HasSuffix(taint.Key, "ClusterAutoscaler")
}
