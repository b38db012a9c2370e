package hub

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const keysEvery = 2 * time.Second

// shareKeys keeps this hub's TLS keys and the cluster's Secret alike, until ctx ends or it has saved new ones.
func (h *hub) shareKeys(ctx context.Context) (replaced bool) {
	var repeats progress.Repeats
	for !replaced && retry.Sleep(ctx, keysEvery) {
		if h.Store.Behind() != nil {
			continue
		}
		var err error
		replaced, err = h.compareKeys(ctx)
		repeats.Trouble(ctx, err, func(why string) { h.Log.Warn("cannot share the hubs' keys", "why", why) })
	}
	return replaced
}

// compareKeys publishes a rotation that was made here, or follows one that was made elsewhere.
func (h *hub) compareKeys(ctx context.Context) (replaced bool, _ error) {
	client, err := h.Control.Cluster.Client()
	if err != nil {
		return false, err
	}
	data, version, err := client.Hubs().Keys(ctx)
	if err != nil {
		return false, err
	}
	own, shared := h.Config.Identity, config.Identity{}
	if version != "" && (json.Unmarshal(data, &shared) != nil || !own.With(shared).Whole()) {
		return false, errors.New("the Secret " + kube.HubNamespace + "/hub-keys is damaged; delete it")
	}
	switch {
	case version == "" || own.Succeeds(shared):
		data, err = json.Marshal(own.Shared())
		if err == nil {
			err = client.Hubs().PutKeys(ctx, data, version)
		}
		return false, err
	case own.Agrees(shared), !h.mayFollow(shared):
		return false, nil
	}
	h.Log.Info("taking the keys that another hub has made", "fingerprint", shared.Keys.Fingerprint())
	err = own.Following(shared).Save(h.root)
	return err == nil, err
}

// mayFollow has the hubs change their WireGuard keys one after another, so that etcd keeps its quorum.
func (h *hub) mayFollow(shared config.Identity) bool {
	for _, other := range h.Store.Snapshot().Roster() {
		if other.Address == h.Config.Address.Addr() {
			break
		}
		if other.Fingerprint != shared.Keys.Fingerprint() && h.Control.Hubs.InTouch(other.Address) {
			return false
		}
	}
	return true
}
