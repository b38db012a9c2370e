package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	repairDir     = "/var/lib/wgjoin/repair"
	repairVersion = 1
)

// savedNode is the part of a Node that outlives its repair. The kubelet reports the status anew.
type savedNode struct {
	Metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec corev1.NodeSpec `json:"spec"`
}

// journal is on disk from before the Node is deleted until it is back, so that a repair which was killed can go on.
type journal struct {
	Version    int                   `json:"version"`
	ProviderID k3sinstall.ProviderID `json:"provider-id"`
	Node       savedNode             `json:"node"`
}

type repair struct {
	Options
	systemd host.Systemd
	server  *server
	client  *kube.Client
	journal journal
	name    string
}

// Repair gives a Node another provider ID, by creating it again. An empty name is this
// server's; an empty ID is the one that the hub knows, or for this server a made-up one.
func Repair(ctx context.Context, o Options, name, id string) (err error) {
	r := &repair{Options: o, systemd: host.Systemd{Root: o.Root}}
	defer r.systemd.Close()
	if err := host.RequireRoot("provider-id repair"); err != nil {
		return err
	}
	r.server, err = surveyServer(o.Root)
	if err != nil {
		return err
	}
	r.name = cmp.Or(strings.ToLower(name), r.server.name)
	if err := k3s.CheckNodeName(r.name); err != nil {
		return fault.Problems{{Field: "NODE", Message: err.Error()}}
	}
	defer r.server.api.Close()
	r.client, err = r.server.api.Client()
	if err != nil {
		const what = "this machine is not a k3s server"
		return &fault.Error{Kind: fault.Invalid, What: what, Why: err.Error(), Fix: "run this on the server"}
	}
	unlock, err := lock(o.Root)
	if err != nil {
		return err
	}
	defer unlock()

	path := o.Root.At(repairDir + "/" + r.name + ".json")
	const fix = "it held the Node's labels and taints; if the Node exists, delete the file"
	var resumed bool
	r.journal, resumed, err = disk.ReadVersioned[journal](path, repairVersion, fix)
	if err != nil {
		return err
	}
	if resumed {
		o.Sink.Warn("going on with the repair that %s records", path)
	} else if needed, err := r.begin(ctx, id); err != nil || !needed {
		return err
	}
	question := "This will delete Node " + r.name + " and create it again. Its pods keep running."
	changes, err := r.plan(path)
	if err == nil {
		err = o.Confirm(question, plan.Lines(changes))
	}
	if err != nil {
		return err
	}
	return plan.Apply(ctx, changes, o.Sink)
}

// begin fills in the journal, and reports whether there is anything to repair.
func (r *repair) begin(ctx context.Context, id string) (needed bool, err error) {
	node, saved, err := r.read(ctx)
	if err != nil {
		return false, err
	}
	if node == nil {
		return false, fault.Usage("there is no Node "+r.name, "see: kubectl get nodes")
	}
	r.journal.Version, r.journal.Node = repairVersion, saved
	if meta := saved.Metadata; r.local() && r.server.usesEtcd ||
		meta.Labels["node-role.kubernetes.io/etcd"] != "" || meta.Annotations["etcd.k3s.cattle.io/node-name"] != "" {
		return false, fault.Usage(r.name+" is an etcd member, and deleting its Node would remove it from etcd",
			"use cluster-autoscaler 1.33 or later, which skips k3s:// nodes")
	}
	id = cmp.Or(id, r.usualID(ctx, node))
	if id == "" {
		return false, fault.Usage("wgjoin cannot know the right ID of "+r.name,
			"give it, as in --provider-id aws:///us-east-2a/i-0123456789abcdef0")
	}
	r.journal.ProviderID, err = k3sinstall.ParseProviderID(id)
	if err != nil {
		return false, fault.Problems{{Field: "provider-id", Message: err.Error()}}
	}
	if node.ProviderID == id {
		r.Sink.Changed(fmt.Sprintf("Node %s has provider ID %s, so no repair is needed", r.name, id))
		return false, nil
	}
	if strings.HasPrefix(node.ProviderID, "k3s://") && strings.HasPrefix(id, "aws:///external/") {
		r.Sink.Warn("this repair is needless with cluster-autoscaler 1.33 or later, which skips k3s:// nodes")
	}
	return true, nil
}

// read returns a nil Node if there is none.
func (r *repair) read(ctx context.Context) (node *kube.Node, saved savedNode, err error) {
	object, err := r.client.Nodes().Object(ctx, r.name)
	if object == nil {
		return nil, savedNode{}, err
	}
	saved.Metadata.Name = object.Name
	saved.Metadata.Labels = object.Labels
	saved.Metadata.Annotations = object.Annotations
	saved.Spec = object.Spec
	return kube.Summarise(object), saved, nil
}

func (r *repair) local() bool { return r.name == r.server.name }

func (r *repair) usualID(ctx context.Context, node *kube.Node) string {
	if r.local() {
		for _, id := range []string{r.server.value(k3s.FlagProviderID), node.ProviderID} {
			if _, err := k3sinstall.ParseProviderID(id); err == nil && strings.HasPrefix(id, "aws:") {
				return id
			}
		}
		return string(k3sinstall.ExternalProviderID(r.name))
	}
	leases, _ := admin.NewClient(r.Root).Leases(ctx) // There need not be a hub.
	return leases[r.name].ProviderID
}

func (r *repair) plan(path string) ([]plan.Change, error) {
	id := string(r.journal.ProviderID)
	changes := plan.Do("save the Node in "+path, func(context.Context) error { return disk.WriteJSON(path, r.journal) })
	set := r.server.settings(k3s.FlagProviderID)
	if r.local() && len(set) > 0 && r.server.value(k3s.FlagProviderID) != id {
		return nil, fault.Problems{{Field: "provider-id", Source: set[len(set)-1].File,
			Message: "is another ID there; change it to " + id + " or remove it, and run this again"}}
	}
	if r.local() && len(set) == 0 {
		own := r.server.own
		own.KubeletArg = []string{"provider-id=" + id}
		data, err := own.marshal()
		err = errors.Join(err, r.server.discards(own).Err())
		if err != nil {
			return nil, err
		}
		changes = append(changes, plan.Write(r.server.ownPath, data, 0o600)...)
	}
	changes = append(changes, plan.Do("create Node "+r.name+" again, with provider ID "+id, r.recreate)...)

	switch {
	case r.local() && r.Root.Live():
		changes = append(changes, plan.Do("restart k3s, and see the Node turn Ready", func(ctx context.Context) error {
			if err := r.systemd.Restart(ctx, r.server.unit); err != nil {
				return err
			}
			return r.systemd.Await(ctx, r.server.unit, r.Timeout, r.Sink, r.verify)
		})...)
	case r.local():
		changes = append(changes, plan.Do("leave it to you to restart k3s", nothing)...)
	default:
		changes = append(changes, plan.Do(fmt.Sprintf("leave it to you to run on %s: systemctl restart k3s-agent "+
			"(and if wgjoin does not run it, first give it --kubelet-arg=provider-id=%s)", r.name, id), nothing)...)
	}
	return append(changes, plan.Do("remove "+path, func(context.Context) error { return disk.Remove(path) })...), nil
}

func nothing(context.Context) error { return nil }

// recreate goes round until the Node is ours: finalizers delay a deletion, and a kubelet may register in between.
func (r *repair) recreate(ctx context.Context) error {
	saved := r.journal.Node
	want := &corev1.Node{Spec: saved.Spec}
	want.Name = saved.Metadata.Name
	want.Labels = saved.Metadata.Labels
	want.Annotations = saved.Metadata.Annotations
	want.Spec.ProviderID = string(r.journal.ProviderID)
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	return backoff.Until(ctx, func() (bool, error) {
		node, have, err := r.read(ctx)
		switch {
		case err != nil:
		case node == nil:
			err = r.client.Nodes().Create(ctx, want)
		case node.ProviderID == string(r.journal.ProviderID) && have.Spec.PodCIDR == want.Spec.PodCIDR:
			err = r.client.Nodes().Merge(ctx, want)
		default:
			err = r.client.Nodes().Delete(ctx, r.name, node.UID)
			err = cmp.Or(err, errors.New("the old Node does not go; look at its finalizers"))
		}
		return err == nil, err
	})
}

func (r *repair) verify(ctx context.Context) error {
	node, err := r.client.Nodes().Get(ctx, r.name)
	if err == nil && (node == nil || !node.Ready || node.ProviderID != string(r.journal.ProviderID)) {
		return fmt.Errorf("the Node %s is not Ready with provider ID %s", r.name, r.journal.ProviderID)
	}
	return err
}
