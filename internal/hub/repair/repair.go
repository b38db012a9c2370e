// Package repair is `wgjoin provider-id repair`. A Node's provider ID cannot change, so it creates the Node again.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/hub/server"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Run gives a Node another provider ID. An empty name is this server's. An empty ID is the one that the hub knows, or
// for this server a made-up one.
func Run(ctx context.Context, o server.Options, name, id string) (plan.Result, error) {
	return server.Run(ctx, o, "provider-id repair", func(ctx context.Context, s server.Server) (plan.Plan, error) {
		name := cmp.Or(strings.ToLower(name), s.K3s.NodeName)
		if err := k3s.CheckNodeName(name); err != nil {
			return plan.Plan{}, fault.Problems{{Field: "NODE", Message: err.Error()}}
		}
		path := s.Root.At(journalPath(name))
		j, resumed, err := readJournal(path)
		if err != nil {
			return plan.Plan{}, err
		}
		if resumed {
			o.Sink.Warn("going on with the repair that %s records", path)
			return planRepair(s, o, j)
		}

		node, err := readNode(ctx, s, name)
		if err != nil {
			return plan.Plan{}, err
		}
		return planNewRepair(s, o, node, id)
	})
}

func readNode(ctx context.Context, s server.Server, name string) (*corev1.Node, error) {
	api := s.K3s.API(s.Root)
	defer api.Close()
	client, err := api.Client()
	if err != nil {
		return nil, fault.Usage("this machine is not a k3s server", "run this on the server").Because(err)
	}

	node, err := client.Nodes().Object(ctx, name)
	if err != nil {
		return nil, err
	}
	if node == nil {
		return nil, fault.Usage("there is no Node "+name, "see: kubectl get nodes")
	}
	return node, nil
}

// planNewRepair returns an empty plan if the Node has the right ID already.
func planNewRepair(s server.Server, o server.Options, node *corev1.Node, id string) (plan.Plan, error) {
	if isEtcdMember(s, node) {
		return plan.Plan{}, fault.Usage(node.Name+" is an etcd member, and deleting its Node would remove it from etcd",
			"use cluster-autoscaler 1.33 or later, which skips k3s:// nodes")
	}
	id = cmp.Or(id, usualID(s, node))
	if id == "" {
		return plan.Plan{}, fault.Usage("wgjoin cannot know the right ID of "+node.Name,
			"give it, as in --provider-id aws:///us-east-2a/i-0123456789abcdef0")
	}
	providerID, err := k3sinstall.ParseProviderID(id)
	if err != nil {
		return plan.Plan{}, fault.Problems{{Field: "provider-id", Message: err.Error()}}
	}

	if node.Spec.ProviderID == id {
		o.Sink.Changed(fmt.Sprintf("Node %s has provider ID %s, so no repair is needed", node.Name, id))
		return plan.Plan{}, nil
	}
	if strings.HasPrefix(node.Spec.ProviderID, "k3s://") && strings.HasPrefix(id, "aws:///external/") {
		o.Sink.Warn("this repair is needless with cluster-autoscaler 1.33 or later, which skips k3s:// nodes")
	}
	return planRepair(s, o, newJournal(node, providerID))
}

func isEtcdMember(s server.Server, node *corev1.Node) bool {
	if node.Name == s.K3s.NodeName && s.K3s.UsesEtcd {
		return true
	}
	return node.Labels["node-role.kubernetes.io/etcd"] != "" || node.Annotations["etcd.k3s.cattle.io/node-name"] != ""
}

// usualID returns "" for a worker that no hub has told of.
func usualID(s server.Server, node *corev1.Node) string {
	if node.Name != s.K3s.NodeName {
		return s.Hub.Records.Members.Leases()[node.Name].ProviderID
	}
	for _, id := range []string{s.K3s.Value(k3s.FlagProviderID), node.Spec.ProviderID} {
		if _, err := k3sinstall.ParseProviderID(id); err == nil && strings.HasPrefix(id, "aws:") {
			return id
		}
	}
	return string(k3sinstall.ExternalProviderID(node.Name))
}

func planRepair(s server.Server, o server.Options, j journal) (plan.Plan, error) {
	wanted := j.wantedNode()
	setFlag, err := flagChanges(s, j)
	if err != nil {
		return plan.Plan{}, err
	}
	path := s.Root.At(journalPath(wanted.Name))
	changes := slices.Concat(
		plan.Do("save the Node in "+path, func(context.Context) error { return disk.WriteJSON(path, j) }),
		setFlag,
		plan.Do("create Node "+wanted.Name+" again, with provider ID "+wanted.Spec.ProviderID,
			func(ctx context.Context) error { return recreate(ctx, s.K3s.API(s.Root), wanted, o.Timeout) }),
		restartChanges(s, wanted, o.Timeout, o.Sink),
		plan.Do("remove "+path, func(context.Context) error { return disk.Remove(path) }),
	)
	return plan.Plan{
		Changes: changes,
		Risks:   []string{"This will delete Node " + wanted.Name + " and create it again. Its pods keep running."},
	}, nil
}

// flagChanges have this server's kubelet register with the right ID from now on, if the Node is this server's.
func flagChanges(s server.Server, j journal) ([]plan.Change, error) {
	id := string(j.ProviderID)
	if j.Node.Metadata.Name != s.K3s.NodeName || s.K3s.Value(k3s.FlagProviderID) == id {
		return nil, nil
	}
	if s.K3s.Has(k3s.FlagProviderID) {
		message := "is another ID there; change it to " + id + " or remove it, and run this again"
		return nil, fault.Problems{s.K3s.Problem(k3s.FlagProviderID, message)}
	}

	dropIn := s.K3s.DropIn.WithProviderID(j.ProviderID)
	if err := k3sconfig.CheckDiscards(s.K3s.Config, dropIn).Err(); err != nil {
		return nil, err
	}
	data, err := dropIn.Marshal()
	if err != nil {
		return nil, err
	}
	return plan.Write(s.Root.At(s.K3s.DropInPath()), data, 0o600), nil
}

func restartChanges(s server.Server, wanted *corev1.Node, timeout time.Duration, sink progress.Sink) []plan.Change {
	if wanted.Name != s.K3s.NodeName {
		return plan.Mention(fmt.Sprintf("leave it to you to run on %s: systemctl restart k3s-agent "+
			"(and if wgjoin does not run it, first give it --kubelet-arg=provider-id=%s)",
			wanted.Name, wanted.Spec.ProviderID))
	}
	if !s.Live {
		return plan.Mention("leave it to you to restart k3s")
	}
	return plan.Do("restart k3s, and see the Node turn Ready", func(ctx context.Context) error {
		if err := s.Systemd.Restart(ctx, s.K3s.Unit); err != nil {
			return err
		}
		api := s.K3s.API(s.Root)
		defer api.Close()
		return s.Systemd.Await(ctx, s.K3s.Unit, timeout, sink, func(ctx context.Context) error {
			return checkReady(ctx, api, wanted)
		})
	})
}

// recreate goes round until the Node is the wanted one: finalizers delay a deletion, and a kubelet may register in
// between. It closes api.
func recreate(ctx context.Context, api *k3s.Server, wanted *corev1.Node, timeout time.Duration) error {
	defer api.Close()
	client, err := api.Client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	return backoff.Until(ctx, func() (bool, error) {
		err := tryRecreating(ctx, client.Nodes(), wanted)
		return err == nil, err
	})
}

func tryRecreating(ctx context.Context, nodes kube.Nodes, wanted *corev1.Node) error {
	current, err := nodes.Object(ctx, wanted.Name)
	if err != nil {
		return err
	}
	if current == nil {
		return nodes.Create(ctx, wanted)
	}
	if current.Spec.ProviderID == wanted.Spec.ProviderID && current.Spec.PodCIDR == wanted.Spec.PodCIDR {
		return nodes.Merge(ctx, wanted)
	}
	if err := nodes.Delete(ctx, wanted.Name, string(current.UID)); err != nil {
		return err
	}
	return errors.New("the old Node does not go; look at its finalizers")
}

func checkReady(ctx context.Context, api *k3s.Server, wanted *corev1.Node) error {
	client, err := api.Client()
	if err != nil {
		return err
	}
	node, err := client.Nodes().Get(ctx, wanted.Name)
	if err != nil {
		return err
	}
	if node == nil || !node.Ready || node.ProviderID != wanted.Spec.ProviderID {
		return fmt.Errorf("the Node %s is not Ready with provider ID %s", wanted.Name, wanted.Spec.ProviderID)
	}
	return nil
}
