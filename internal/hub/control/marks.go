package control

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// saveMarks comes before a Node is deleted.
func (c *Controller) saveMarks(ctx context.Context, client *kube.Client, l registry.Lease, node *kube.Node) error {
	if !l.MayReturn(node) {
		return nil
	}
	marks, err := client.Nodes().LabelsAndTaints(ctx, node)
	if err == nil {
		_, err = store.Update(ctx, c.store, store.Durable, func(r registry.Records) (registry.Records, error) {
			return r.SaveMarks(l, k3s.SetByPeople(node, marks), time.Now()), nil
		})
	}
	return err
}

// restoreMarks gives the new Node of a machine that has returned what its old one had. Its own marks win.
func (c *Controller) restoreMarks(ctx context.Context, l registry.Lease, node *kube.Node) error {
	saved, waiting := c.store.Snapshot().MarksFor(l, time.Now())
	if !waiting || !l.Owns(node) {
		return nil
	}
	client, err := c.Cluster.Client()
	if err == nil {
		err = client.Nodes().EditLabelsAndTaints(ctx, node, func(own kube.LabelsAndTaints) kube.LabelsAndTaints { return own.Union(saved.LabelsAndTaints) })
	}
	if err != nil {
		return err
	}
	c.log.Info("gave a node that has returned its labels, taints and cordon back", "node", l.Name)
	_, err = store.Update(ctx, c.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		r.Marks = r.Marks.Without(l.Name)
		return r, nil
	})
	return err
}

// ChangeMarks makes a node's own change to its Node, and to any marks that wait for that.
func (c *Controller) ChangeMarks(ctx context.Context, l registry.Lease, change protocol.LabelChange) (
	protocol.LabelReply, error) {
	return inTurn(ctx, c.queue, l.Key, func() (reply protocol.LabelReply, _ error) {
		var have kube.LabelsAndTaints
		client, node, err := c.Cluster.Node(ctx, l.Name)
		if err == nil {
			l, err = c.see(ctx, l, node, true)
		}
		if err == nil && l.Owns(node) {
			have, err = client.Nodes().LabelsAndTaints(ctx, node)
		}
		if err != nil {
			return reply, ClusterDown(err)
		}
		records, err := store.Update(ctx, c.store, store.Durable, func(r registry.Records) (registry.Records, error) {
			return r.NoteChange(l.Key, change, have, time.Now()), nil
		})
		l, _ = records.Leases.Get(l.Key)
		if err != nil || !l.Owns(node) {
			return reply, err
		}
		err = client.Nodes().EditLabelsAndTaints(ctx, node, func(marks kube.LabelsAndTaints) kube.LabelsAndTaints {
			marks, reply.Foreign = l.Changing(marks, change)
			return marks
		})
		return reply, ClusterDown(err)
	})
}
