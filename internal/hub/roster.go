package hub

import (
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// roster finds a member by each thing that is its alone, so that a join costs the same in a cluster of any size.
type roster struct {
	byKey     map[protocol.Fingerprint]*member
	byName    map[string]*member
	byPeer    map[wgtypes.Key]*member
	byAddress map[netip.Addr]*member
	byToken   map[string]*member
}

func newRoster() roster {
	return roster{map[protocol.Fingerprint]*member{}, map[string]*member{}, map[wgtypes.Key]*member{}, map[netip.Addr]*member{}, map[string]*member{}}
}

func (r roster) add(m *member) {
	r.byKey[m.Key], r.byName[m.Name], r.byPeer[m.publicKey()], r.byAddress[m.Address], r.byToken[m.TokenID] = m, m, m, m, m
}

func (r roster) remove(m *member) {
	delete(r.byKey, m.Key)
	delete(r.byName, m.Name)
	delete(r.byPeer, m.publicKey())
	delete(r.byAddress, m.Address)
	delete(r.byToken, m.TokenID)
}
