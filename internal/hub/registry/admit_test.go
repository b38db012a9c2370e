package registry

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

const role = "arn:aws:iam::123456789012:role/worker"

var (
	now  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	pool = Pool{Own: netip.MustParsePrefix("10.0.0.1/29"), Keys: []string{"wg-hub"}}
	pass = protocol.NewInvite()
)

// inviting returns a hub that allows role, and has made pass on these terms.
func inviting(terms Invite) (r Records) {
	terms.ID, terms.Hash = pass.ID, pass.Hash()
	r.Invites, r.Roles = r.Invites.With(pass.ID, terms), r.Roles.With(role, true)
	return r
}

func bare(name string) Applicant {
	request := protocol.Request{Name: name, WireGuardKey: "wg-" + name}
	return Applicant{Key: protocol.Fingerprint("key-" + name), TokenID: "token-" + name, Request: request}
}

func invited(name string) Applicant {
	return with(bare(name), func(a *Applicant) { a.Invite = pass.Text.Reveal() })
}

func proven(name string) Applicant {
	return with(bare(name), func(a *Applicant) { a.Role, a.Proofs = role, make([]protocol.Proof, 1) })
}

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func admitted(t require.TestingT, r Records, all ...Applicant) Records {
	for _, a := range all {
		var err error
		r, _, err = r.Admit(a, pool, now)
		require.NoError(t, err)
	}
	return r
}

func removed(r Records, name string, cause Cause, ban bool) Records {
	l, _ := r.ByName(name)
	return r.StartRemoval(l.Key, cause, "", ban).FinishRemoval(l.Key, time.Time{}, now)
}

func TestWhoIsAdmitted(t *testing.T) {
	open, once := inviting(Invite{}), inviting(Invite{Uses: 1})
	taken, full := admitted(t, open, invited("a")), open
	for _, name := range []string{"1", "2", "3", "4", "5"} {
		full = admitted(t, full, invited(name))
	}
	reaped := removed(admitted(t, once, invited("a")), "a", Reaped, false)
	revoked, _, _ := reaped.Revoke(pass.ID, "", false)
	otherKey := func(a *Applicant) { a.Key, a.WireGuardKey, a.TokenID = "other", "wg-other", "other" }
	for name, c := range map[string]struct {
		records Records
		a       Applicant
		later   time.Duration
		want    string // a Right or a fault.Code
	}{
		"an invite":                   {open, invited("a"), 0, "invite"},
		"a role":                      {open, proven("a"), 0, "role"},
		"nothing":                     {open, bare("a"), 0, "unknown-key"},
		"another hub's invite":        {Records{}, invited("a"), 0, "bad-invite"},
		"a revoked invite":            {inviting(Invite{Revoked: true}), invited("a"), 0, "bad-invite"},
		"an invite just in time":      {inviting(Invite{Expires: now}), invited("a"), 0, "invite"},
		"an expired invite":           {inviting(Invite{Expires: now}), invited("a"), 1, "bad-invite"},
		"a used invite":               {admitted(t, once, invited("a")), invited("b"), 0, "bad-invite"},
		"a role that is not allowed":  {Records{}, proven("a"), 0, "role-refused"},
		"a proof that nobody checked": {open, with(proven("a"), func(a *Applicant) { a.Role = "" }), 0, "role-refused"},
		"a known key":                 {taken, bare("a"), 0, ""},
		"a known key, renamed": {
			taken, with(bare("a"), func(a *Applicant) { a.Name = "b" }), 0, "wrong-identity",
		},
		"a key that is leaving": {taken.StartRemoval("key-a", Reaped, "", false), invited("a"), 0, "unavailable"},
		"a name in use":         {taken, with(invited("a"), otherKey), 0, "name-taken"},
		"a peer's key": {
			taken, with(invited("b"), func(a *Applicant) { a.WireGuardKey = "wg-a" }), 0, "key-taken",
		},
		"the hub's key": {open, invited("hub"), 0, "key-taken"},
		"a token ID in use": {
			taken, with(invited("b"), func(a *Applicant) { a.TokenID = "token-a" }), 0, "unavailable",
		},
		"a full pool":  {full, invited("a"), 0, "pool-full"},
		"a banned key": {removed(taken, "a", ByOperator, true), invited("a"), 0, "removed"},
		"a banned instance": {
			removed(admitted(t, open, proven("a")), "a", ByOperator, true), with(proven("a"), otherKey), 0, "removed",
		},
		"a return":                  {reaped, bare("a"), returnWindow - 1, "return"},
		"a return that is too late": {reaped, bare("a"), returnWindow, "unknown-key"},
		"a return by another name":  {reaped, with(bare("a"), func(a *Applicant) { a.Name = "b" }), 0, "unknown-key"},
		"a return that is revoked":  {revoked, bare("a"), 0, "unknown-key"},
		"a return after goodbye":    {removed(taken, "a", SaidGoodbye, false), bare("a"), 0, "unknown-key"},
	} {
		before := c.records.Leases.Len()
		next, right, err := c.records.Admit(c.a, pool, now.Add(c.later))
		if err != nil {
			assert.Equal(t, c.want, string(fault.From(err).Code), name)
			assert.Equal(t, c.records, next, name)
		} else {
			assert.Equal(t, c.want, string(right), name)
			assert.True(t, next.Leases.Has(c.a.Key), name)
		}
		assert.Equal(t, before, c.records.Leases.Len(), "%s: the records that went in stay as they were", name)
	}
}

func TestALeaseIsEphemeralByItsRoleOrItsInvite(t *testing.T) {
	ephemeral := inviting(Invite{Uses: 1, Ephemeral: true})
	for name, c := range map[string]struct {
		records Records
		want    bool
	}{
		"a role":              {admitted(t, inviting(Invite{}), proven("a")), true},
		"an invite":           {admitted(t, inviting(Invite{}), invited("a")), false},
		"an ephemeral invite": {admitted(t, ephemeral, invited("a")), true},
		"a return by that": {
			admitted(t, removed(admitted(t, ephemeral, invited("a")), "a", Reaped, false), bare("a")), true,
		},
	} {
		l, _ := c.records.ByName("a")
		assert.Equal(t, c.want, l.Ephemeral, name)
	}
}

func TestAnInstanceGetsANewKeyOnlyOnceItsOldTunnelIsDead(t *testing.T) {
	r := admitted(t, inviting(Invite{}), proven("a"))
	_, _, err := r.Rival(with(invited("a"), func(a *Applicant) { a.Key = "new" }))
	require.ErrorContains(t, err, "is taken")
	old, found, err := r.Rival(with(proven("a"), func(a *Applicant) { a.Key = "new" }))
	require.NoError(t, err)
	require.True(t, found)
	for name, c := range map[string]struct {
		handshake, started, enrolled time.Duration // ago
		want                         State
	}{
		"dead":                  {sessionLife, settleTime, settleTime, Leaving},
		"a live session":        {sessionLife - 1, time.Hour, time.Hour, Joining},
		"the hub just started":  {time.Hour, settleTime - 1, time.Hour, Joining},
		"the key just enrolled": {time.Hour, time.Hour, settleTime - 1, Joining},
	} {
		at := now.Add(c.enrolled)
		next, err := r.Replace(old, at.Add(-c.handshake), at.Add(-c.started), at)
		l, _ := next.ByName("a")
		assert.Equal(t, c.want, l.State, name)
		assert.Equal(t, c.want == Joining, fault.Has(err, protocol.InstanceAlive), name)
	}
}

func TestAddressesAreReusedOldestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := inviting(Invite{})
		var queue []netip.Addr
		var held []Lease
		for i := range 5 {
			queue = append(queue, netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 2)}))
		}
		for n := range 40 {
			a := invited(fmt.Sprint("n", n))
			if i := rapid.IntRange(-3, 4).Draw(t, "leaver"); i >= 0 && i < len(held) {
				r, queue = removed(r, held[i].Name, SaidGoodbye, false), append(queue, held[i].Address)
				held = slices.Delete(held, i, i+1)
			} else if len(queue) == 0 {
				_, _, err := r.Admit(a, pool, now)
				require.True(t, fault.Has(err, protocol.PoolFull))
			} else {
				r = admitted(t, r, a)
				l, _ := r.ByName(a.Name)
				require.Equal(t, queue[0], l.Address)
				queue, held = queue[1:], append(held, l)
			}
		}
		require.Equal(t, 5*len(held), r.holders.Len(), "a lease that ends leaves no claim behind")
	})
}

func TestTheOperatorsAddressesAreNeverLeased(t *testing.T) {
	beside := with(pool, func(p *Pool) { p.Ranges = []netip.Prefix{netip.MustParsePrefix("10.0.0.2/31")} })
	assert.Equal(t, "10.0.0.4", Records{}.nextAddress(beside, "n").String())
}
