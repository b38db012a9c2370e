package departure

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	role     = "arn:aws:iam::123456789012:role/worker"
	inviteID = "invite"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// twoNodes has a, which joined by an invite, and b, which joined by its role.
func twoNodes() registry.Records {
	a := hubfake.Lease("a", 2)
	a.Invite = inviteID
	b := hubfake.Lease("b", 3)
	b.Role = role
	b.InstanceID = "b"
	records := hubfake.Records(a, b)
	records.Invites = records.Invites.With(inviteID, registry.Invite{ID: inviteID})
	records.Roles = records.Roles.With(role, true)
	return records
}

func TestWhatTheOperatorsCommandsDecide(t *testing.T) {
	two := twoNodes()
	reaped := Finish(two.StartRemoval("key-a", registry.Reaped, ""), "key-a", now, now)
	banned, _, err := Remove(two, "a", false)
	require.NoError(t, err)
	banned = Finish(banned, "key-a", now, now)

	type command = func() (registry.Records, Outcome, error)
	remove := func(records registry.Records, name string, forget bool) command {
		return func() (registry.Records, Outcome, error) { return Remove(records, name, forget) }
	}
	revoke := func(id protocol.InviteID, role protocol.Role, nodes bool) command {
		return func() (registry.Records, Outcome, error) { return Revoke(two, id, role, nodes) }
	}
	for name, c := range map[string]struct {
		run                 command
		says, leaving, bans string
	}{
		"remove":                 {run: remove(two, "b", false), leaving: "b", bans: "b key-b"},
		"remove, and forget":     {run: remove(two, "b", true), leaving: "b"},
		"remove an unknown node": {run: remove(two, "c", false), says: `no node "c" is enrolled`},
		"remove one that is gone": {
			run: remove(reaped, "a", false), says: "a is gone already; keep it out", bans: "key-a",
		},
		"forget one that is gone": {run: remove(reaped, "a", true), says: "a is gone already"},
		"lift a ban":              {run: remove(banned, "a", true), says: "let a join again"},
		"revoke":                  {run: revoke(inviteID, "", false), says: "nodes that joined by it and stay: 1"},
		"revoke with its nodes":   {run: revoke("", role, true), says: "revoke " + role, leaving: "b", bans: "b key-b"},
		"revoke an unknown ID":    {run: revoke("other", "", true), says: "no such invite or role"},
	} {
		records, outcome, err := c.run()
		assert.Contains(t, fmt.Sprint(outcome.Lines, err), c.says, name)
		var leaving string
		for _, lease := range outcome.Leaving {
			stored, _ := records.Leases.Get(lease.Key)
			assert.Equal(t, registry.Leaving, stored.State, name)
			leaving += lease.Name
		}
		assert.Equal(t, c.leaving, leaving, name)
		assert.Equal(t, c.bans, strings.Join(records.Bans.Keys(), " "), name)
	}
}

func TestOnlyALeaseThatIsLeavingEnds(t *testing.T) {
	records := twoNodes()
	assert.Equal(t, records, Finish(records, "key-a", now, now))

	records = Finish(records.StartRemoval("key-a", registry.Reaped, "why"), "key-a", now, now)
	assert.False(t, records.HasAddress(hubfake.Address(2)))
	assert.Equal(t, []string{hubfake.Address(2).String()}, records.Freed.Keys())
	require.Len(t, records.History, 1)
	assert.Equal(t, registry.Gone, records.History[0].State)
}

func TestOnlyTheNewestReturnsOfASharedInviteAreKept(t *testing.T) {
	invites := twoNodes().Invites
	var returns registry.Returns
	for i := range maxSharedReturns + 2 {
		lease := registry.Lease{Key: protocol.Fingerprint(fmt.Sprint(i)), Member: registry.Member{Invite: inviteID}}
		returns = allowReturn(returns, invites, lease, now.Add(time.Duration(i)))
	}
	assert.Equal(t, maxSharedReturns, returns.Len())
	assert.False(t, returns.Has("0"))
	assert.False(t, returns.Has("1"))
	assert.True(t, returns.Has("2"))
}

func TestTheLastHubCannotBeRemoved(t *testing.T) {
	records, err := RemoveHub(hubfake.Records(hubfake.Hub("first", 1, ""), hubfake.Hub("second", 2, "")), "first")
	require.NoError(t, err)
	_, err = RemoveHub(records, "second")
	require.ErrorContains(t, err, "the only hub")
}
