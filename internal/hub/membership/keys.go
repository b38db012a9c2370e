package membership

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const compareKeysEvery = 2 * time.Second

var errDamagedKeys = errors.New("the Secret " + kube.HubNamespace + "/hub-keys is damaged; delete it")

// keySharer keeps this hub's TLS keys and those in the cluster's Secret alike.
type keySharer struct {
	hubs     hubView
	store    store.Store
	api      sharedAPI
	root     host.Root
	identity config.Identity
	log      *slog.Logger
}

// run returns ErrReopen once it has saved new keys.
func (k keySharer) run(ctx context.Context) error {
	var repeats progress.Repeats
	for retry.Sleep(ctx, compareKeysEvery) {
		if k.store.Stale() != nil {
			continue
		}
		replaced, err := k.compare(ctx)
		if replaced {
			return ErrReopen
		}
		repeats.TellError(ctx, err, func(why string) { k.log.Warn("cannot share the hubs' keys", "why", why) })
	}
	return nil
}

// compare publishes a rotation that was made on this hub, or follows one that was made on another.
func (k keySharer) compare(ctx context.Context) (replaced bool, _ error) {
	objects, err := k.api.objects()
	if err != nil {
		return false, err
	}
	data, version, err := objects.Keys(ctx)
	if err != nil {
		return false, err
	}
	if version == "" {
		return false, k.publish(ctx, objects, version)
	}

	var shared config.Identity
	if json.Unmarshal(data, &shared) != nil || !k.identity.WithShared(shared).Complete() {
		return false, errDamagedKeys
	}
	if k.identity.Succeeds(shared) {
		return false, k.publish(ctx, objects, version)
	}
	if k.identity.Agrees(shared) || !k.hasTurn(shared) {
		return false, nil
	}

	k.log.Info("taking the keys that another hub has made", "fingerprint", shared.Keys.Fingerprint())
	if err := k.identity.Following(shared).Save(k.root); err != nil {
		return false, err
	}
	return true, nil
}

func (k keySharer) publish(ctx context.Context, objects hubObjects, version string) error {
	data, err := json.Marshal(k.identity.Shared())
	if err != nil {
		return err
	}
	return objects.PutKeys(ctx, data, version)
}

// hasTurn reports whether all earlier hubs of the roster that are in touch have the new keys. The hubs change their
// WireGuard keys one after another, so that etcd keeps its quorum.
func (k keySharer) hasTurn(shared config.Identity) bool {
	self := k.hubs.Self().Address
	for _, hub := range k.store.Snapshot().Roster() {
		if hub.Address == self {
			break
		}
		if hub.Fingerprint != shared.Keys.Fingerprint() && k.hubs.inTouch(hub.Address) {
			return false
		}
	}
	return true
}
