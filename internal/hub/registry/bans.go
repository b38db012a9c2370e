package registry

import (
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Ban keeps a node's TLS keys and instance IDs out. It skips empty ones.
func Ban(bans Bans, name string, identities ...string) Bans {
	for _, identity := range identities {
		if identity != "" {
			bans = bans.With(identity, name)
		}
	}
	return bans
}

// CheckBans fails if one of these TLS keys or instance IDs is banned.
func CheckBans(bans Bans, identities ...string) error {
	for _, identity := range identities {
		if name, banned := bans.Get(identity); banned {
			return fault.Refusal(protocol.Removed, "this machine was removed from the cluster",
				"to let it join again, run on the hub: wgjoin hub remove --forget "+name)
		}
	}
	return nil
}
