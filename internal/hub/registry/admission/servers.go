package admission

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/address"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// arrivalLimit is how long a server that has been let in can ask again for what it was given.
const arrivalLimit = time.Hour

// Arrival returns the hub that this key has been let in as, for as long as the key may ask again.
func Arrival(roster []registry.Hub, key protocol.Fingerprint, now time.Time) (registry.Hub, bool) {
	for _, hub := range roster {
		if hub.State == registry.Arriving && hub.Key == key && now.Sub(hub.Added) < arrivalLimit {
			return hub, true
		}
	}
	return registry.Hub{}, false
}

// CheckHub fails if another machine has the name, key or endpoint of a server that wants to join this roster.
func CheckHub(records registry.Records, roster []registry.Hub, applicant registry.Hub, pool address.Pool) error {
	if records.HasName(applicant.Name) || len(pool.NodeAddresses(applicant.Name)) > 0 {
		return fault.Refusal(protocol.NameTaken, "the name "+applicant.Name+" is taken in this cluster",
			"give this machine another hostname; or, if that one is gone, run on a hub: wgjoin hub remove "+
				applicant.Name)
	}
	if keyTaken(records, pool, applicant.PublicKey) {
		return fault.Refusal(protocol.KeyTaken, "another peer has this WireGuard key",
			"run `wgjoin hub down`, and join again")
	}
	for _, hub := range roster {
		if hub.Endpoint == applicant.Endpoint {
			return fault.Refusal(protocol.NameTaken, "another hub is at "+hub.Endpoint,
				"give this machine's own --public-address; or, if that hub is gone, first run `wgjoin hub remove`")
		}
	}
	return nil
}

// AdmitHub spends a server's invite, and gives the server an address. The applicant has its Name, Key and Profile.
func AdmitHub(records registry.Records, applicant registry.Hub, inviteText string, pool address.Pool, now time.Time) (
	registry.Records, error) {
	roster := records.Roster()
	if _, again := Arrival(roster, applicant.Key, now); again {
		return records, nil
	}
	invite, err := CheckServerInvite(records.Invites, inviteText, now)
	if err != nil {
		return records, err
	}
	if err := CheckHub(records, roster, applicant, pool); err != nil {
		return records, err
	}
	applicant.Address, err = pool.Next(records, "")
	if err != nil {
		return records, err
	}

	applicant.State = registry.Arriving
	applicant.Added = now.UTC()
	for _, hub := range roster { // A slow clock must not put the newcomer before the others in the roster.
		if !applicant.Added.After(hub.Added) {
			applicant.Added = hub.Added.Add(time.Millisecond)
		}
	}
	records.Invites = spend(records.Invites, invite)
	records.Cursor = applicant.Address
	return records.WithHub(applicant), nil
}
