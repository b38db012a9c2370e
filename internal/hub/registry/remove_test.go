package registry

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestWhatTheOperatorsCommandsDecide(t *testing.T) {
	two := admitted(t, inviting(Invite{}), invited("a"), proven("b"))
	reaped, banned := removed(two, "a", Reaped, false), removed(two, "a", ByOperator, true)
	type command = func() (Records, Outcome, error)
	remove := func(r Records, name string, forget bool) command {
		return func() (Records, Outcome, error) { return r.Remove(name, forget) }
	}
	revoke := func(id protocol.InviteID, role protocol.Role, nodes bool) command {
		return func() (Records, Outcome, error) { return two.Revoke(id, role, nodes) }
	}
	for name, c := range map[string]struct {
		run                 command
		says, leaving, bans string
	}{
		"remove":                  {remove(two, "b", false), "", "b", "b key-b"},
		"remove, and forget":      {remove(two, "b", true), "", "b", ""},
		"remove an unknown node":  {remove(two, "c", false), `no node "c" is enrolled`, "", ""},
		"remove one that is gone": {remove(reaped, "a", false), "a is gone already; keep it out", "", "key-a"},
		"forget one that is gone": {remove(reaped, "a", true), "a is gone already", "", ""},
		"lift a ban":              {remove(banned, "a", true), "let a join again", "", ""},
		"revoke":                  {revoke(pass.ID, "", false), "nodes that joined by it and stay: 1", "", ""},
		"revoke with its nodes":   {revoke("", role, true), "revoke " + role, "b", "b key-b"},
		"revoke an unknown ID":    {revoke("other", "", true), "no such invite or role", "", ""},
	} {
		r, outcome, err := c.run()
		assert.Contains(t, fmt.Sprint(outcome.Lines, err), c.says, name)
		var leaving string
		for _, l := range outcome.Leaving {
			stored, _ := r.Leases.Get(l.Key)
			assert.Equal(t, Leaving, stored.State, name)
			leaving += l.Name
		}
		assert.Equal(t, c.leaving, leaving, name)
		assert.Equal(t, c.bans, strings.Join(slices.Sorted(maps.Keys(maps.Collect(r.Bans.All()))), " "), name)
	}
}

func TestALeaseThatIsLeavingKeepsItsAddressAndIgnoresUpdates(t *testing.T) {
	r := admitted(t, inviting(Invite{}), invited("a"))
	assert.Equal(t, r, r.FinishRemoval("key-a", now, now), "only one that is leaving can end")
	r = r.StartRemoval("key-a", Reaped, "why", false)
	assert.Equal(t, r, r.Amend("key-a", func(l *Lease) { *l = l.Reported(protocol.Report{Error: "late"}) }))
	b, _ := admitted(t, r, invited("b")).ByName("b")
	assert.Equal(t, "10.0.0.3", b.Address.String())
}

func TestRefusalsCannotPushOutTheNodesThatLeft(t *testing.T) {
	r := Records{}.remember(Member{Name: "left", State: Gone}, now)
	for i := range 3 * maxHistory {
		var first, again bool
		r, first = r.Refuse("key", fmt.Sprint(i), fault.New("no\x1b[2J", ""), now)
		r, again = r.Refuse("key", fmt.Sprint(i), fault.New("no\x1b[2J", ""), now)
		require.Equal(t, []bool{true, false}, []bool{first, again})
	}
	assert.Len(t, r.History, maxHistory+1)
	assert.Equal(t, "left no [2J", r.History[0].Name+" "+r.History[1].Error)
}

func TestOnlyTheNewestReturnsOfASharedInviteAreKept(t *testing.T) {
	r := inviting(Invite{})
	for i := range maxShared + 2 {
		l := Lease{Key: protocol.Fingerprint(fmt.Sprint(i)), Member: Member{Invite: pass.ID}}
		r = r.allowReturn(l, now.Add(time.Duration(i)))
	}
	assert.Equal(t, maxShared, r.Returns.Len())
	assert.Equal(t, []bool{false, false, true}, []bool{r.Returns.Has("0"), r.Returns.Has("1"), r.Returns.Has("2")})
}
