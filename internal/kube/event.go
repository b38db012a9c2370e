package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Event is something that happened to a Node.
type Event struct {
	// ID names the Event, so that recording it twice makes one.
	ID                string
	NodeName, NodeUID string
	Reason, Message   string
}

// Record shows an Event in `kubectl get events`.
func (c *Client) Record(ctx context.Context, e Event) error {
	type names = map[string]string
	now := time.Now().UTC().Truncate(time.Second)
	body, err := json.Marshal(struct {
		Metadata names     `json:"metadata"`
		Object   names     `json:"involvedObject"`
		Source   names     `json:"source"`
		Type     string    `json:"type"`
		Reason   string    `json:"reason"`
		Message  string    `json:"message"`
		Count    int       `json:"count"`
		First    time.Time `json:"firstTimestamp"`
		Last     time.Time `json:"lastTimestamp"`
	}{
		names{"name": e.ID}, names{"apiVersion": "v1", "kind": "Node", "name": e.NodeName, "uid": e.NodeUID}, names{"component": "wgjoin-hub"},
		"Normal", e.Reason, e.Message, 1, now, now,
	})
	if err != nil {
		return err
	}
	if err = c.Write(ctx, http.MethodPost, "/api/v1/namespaces/default/events", body); Code(err) != http.StatusConflict {
		return err
	}
	return nil
}
