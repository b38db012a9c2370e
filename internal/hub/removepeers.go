package hub

import (
	"cmp"
	"context"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/state"
)

// RemovePeers takes the peers of a hub that is stopped off a link, and leaves all others.
func RemovePeers(ctx context.Context, root host.Root, link string) error {
	records, err := state.ReadRecords(ctx, root)
	peers, linkErr := control.Link(link).Peers()
	err = cmp.Or(err, linkErr)
	if err != nil {
		return err
	}
	var changes []wgtypes.PeerConfig
	for _, peer := range peers {
		if records.Holds(peer.PublicKey.String()) {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
		}
	}
	return control.Link(link).Change(changes)
}
