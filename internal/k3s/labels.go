package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// kubeletLabels are the keys under kubernetes.io that a kubelet may set on its own Node,
// beside those under node.kubernetes.io and kubelet.kubernetes.io.
var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
	"beta.kubernetes.io/os", "beta.kubernetes.io/arch", "beta.kubernetes.io/instance-type",
	"topology.kubernetes.io/zone", "topology.kubernetes.io/region",
	"failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region",
}

func checkLabel(label string) error {
	key, value, ok := strings.Cut(label, "=")
	if !ok {
		return errors.New("write a label as key=value")
	}
	if err := checkPair(key, value); err != nil {
		return err
	}
	domain, _, prefixed := strings.Cut(key, "/")
	under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	reserved := prefixed && (under("kubernetes.io") || under("k8s.io"))
	allowed := under("node.kubernetes.io") || under("kubelet.kubernetes.io") || slices.Contains(kubeletLabels, key)
	if reserved && !allowed {
		return fmt.Errorf("a kubelet may not set %s labels on itself; "+
			"use another prefix, or set it with kubectl label after the join", domain)
	}
	return nil
}

func checkTaint(taint string) error {
	pair, effect, _ := strings.Cut(taint, ":")
	if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
		return errors.New("write a taint as key=value:Effect or key:Effect, " +
			"with NoSchedule, PreferNoSchedule or NoExecute")
	}
	key, value, _ := strings.Cut(pair, "=")
	return checkPair(key, value)
}

func checkPair(key, value string) error {
	const rule = "up to 63 letters, digits, -, _ and ., with a letter or digit at each end"
	if len(content.IsLabelKey(key)) > 0 {
		return errors.New("the key must be " + rule + ", after an optional prefix such as example.com/")
	}
	if len(content.IsLabelValue(value)) > 0 {
		return errors.New("the value must be empty, or " + rule)
	}
	return nil
}

var kubeletArgForm = regexp.MustCompile(`^(--)?[a-z][a-z0-9_-]*\+?(=|$)`)

func checkKubeletArg(arg string) error {
	if !kubeletArgForm.MatchString(arg) {
		return errors.New("write a kubelet argument as name=value")
	}
	if labels, ok := strings.CutPrefix(strings.TrimPrefix(arg, "--"), "node-labels="); ok && labels != "" {
		return errors.New("this would replace the labels that k3s and wgjoin set; use node-label")
	}
	return nil
}

// CheckNodeName fails unless name can be a Node's name and its hostname label.
func CheckNodeName(name string) error {
	if len(content.IsDNS1123Subdomain(name)) > 0 || len(name) > 63 {
		return fmt.Errorf("%.70q is not a node name; "+
			"use up to 63 lower-case letters, digits, - and ., with a letter or digit at each end", name)
	}
	return nil
}

// SetByPeople returns the marks of a Node that would be lost with it: those that neither its kubelet nor a controller
// would set again, and rightly, on a new one.
func SetByPeople(node *kube.Node, marks kube.LabelsAndTaints) kube.LabelsAndTaints {
	marks = marks.Clone()
	maps.DeleteFunc(marks.Labels, func(key, _ string) bool {
		return slices.Contains(kubeletLabels, key) || strings.HasPrefix(key, "k3s.io/") ||
			key == "node.kubernetes.io/instance-type" || key == "node.kubernetes.io/capacity-type"
	})
	marks.Taints = slices.DeleteFunc(marks.Taints, func(taint corev1.Taint) bool {
		return strings.HasPrefix(taint.Key, "node.kubernetes.io/") ||
			strings.HasSuffix(taint.Key, "ClusterAutoscaler") ||
			strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/")
	})
	marks.Cordoned = marks.Cordoned && !node.Drained
	return marks
}

// CheckLabelsAndTaints fails for one that a kubelet could not register with.
func CheckLabelsAndTaints(marks protocol.LabelsAndTaints) (err error) {
	for _, label := range marks.Labels {
		err = cmp.Or(err, checkLabel(label))
	}
	for _, taint := range marks.Taints {
		err = cmp.Or(err, checkTaint(taint))
	}
	return err
}

// LabelsAndTaintsOf returns those that flags set.
func LabelsAndTaintsOf(flags []Flag) (marks protocol.LabelsAndTaints) {
	for _, flag := range flags {
		switch flag.Name {
		case FlagNodeLabel:
			marks.Labels = append(marks.Labels, flag.Value)
		case FlagNodeTaint:
			marks.Taints = append(marks.Taints, flag.Value)
		}
	}
	return marks
}
