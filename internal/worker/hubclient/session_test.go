package hubclient

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

func (c *cluster) saved() state.Enrolment {
	enrolment, err := state.ReadEnrolment(c.root)
	require.NoError(c.t, err)
	return enrolment
}

func TestKeysAreSavedBeforeTheHubSeesThemAndTheInviteGoesOnceItIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		require.NoError(t, disk.Write(c.root.At(state.InviteFile), []byte("invite"), 0o600))
		applicant := c.applicant()
		session := c.open(applicant)
		keys := c.saved().Keys
		require.True(t, keys.Whole())

		access, err := session.Ask(t.Context(), false, progress.Discard)
		require.NoError(t, err)
		assert.True(t, access.Confirmed)
		assert.True(t, session.Applied())
		assert.Equal(t, []protocol.Request{{
			Name:         "worker",
			WireGuardKey: keys.Tunnel().PublicKey().String(),
			WantsToken:   true,
			Invite:       applicant.Invite.Text.Reveal(),
		}}, c.after(0).enrolments)

		assert.Equal(t, access.Lease, c.saved().Lease)
		assert.Empty(t, c.saved().Lease.Roster, "the lease is saved as the hub sent it")
		assert.True(t, c.saved().TokenExpires.Equal(time.Now().Add(protocol.TokenLife)))
		assert.False(t, c.root.Has(state.InviteFile))
	})
}

func TestAProofIsSentOnlyIfTheHubDoesNotKnowTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.enrol()
		c.enrol()
		c.change(func() { c.knows = false })
		c.enrol()

		var withProof []bool
		for _, request := range c.after(0).enrolments {
			withProof = append(withProof, request.Invite != "")
		}
		assert.Equal(t, []bool{true, false, false, true}, withProof)
	})
}

func TestARefreshKeepsTheSavedLeaseOnlyWhileNoHubCanAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		refusal error
		keeps   bool
	}{
		"no hub":    {refusal: &fault.Error{Code: fault.NoHub}, keeps: true},
		"no quorum": {refusal: &fault.Error{Code: protocol.NoQuorum}, keeps: true},
		"busy":      {refusal: &fault.Error{Code: protocol.SlowDown}, keeps: true},
		"removed":   {refusal: fault.Refusal(protocol.Removed, "removed", "")},
		"wrong hub": {refusal: fault.Refusal(fault.WrongHub, "another key", "")},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, hubA)
			saved := c.enrol()
			saved.Confirmed = false
			c.change(func() { c.refusal = test.refusal })

			access, err := c.open(c.applicant()).Refresh(t.Context(), saved, false, progress.Discard)
			if !test.keeps {
				require.ErrorIs(t, err, test.refusal, name)
				return
			}
			require.NoError(t, err, name)
			assert.Equal(t, saved, access, name)
		})
	}
}

func TestAnotherHubOfTheSettingsIsSavedOnlyOnceItHasGrantedALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.enrol()
		before := c.saved()

		applicant := c.applicant()
		applicant.Hubs = []string{"elsewhere.test:51820"}
		_, err := c.open(applicant).Ask(t.Context(), false, progress.Discard)
		assert.True(t, fault.Has(err, fault.NoHub), err)
		assert.Equal(t, before, c.saved())
		assert.Equal(t, before.Named(), c.client.membership().enrolment.Named(), "the poll stays with the old hub")
	})
}

func TestALeaseThatCannotBeUsedIsNotSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.mtu = 1

		_, err := c.open(c.applicant()).Ask(t.Context(), false, progress.Discard)
		require.ErrorContains(t, err, "the hub's lease cannot be used")
		assert.Nil(t, c.saved().Lease)
	})
}

func TestAfterAFailedReportOnlyTheVerdictIsTried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.dead[hubA] = true
		first := protocol.Report{Step: progress.Credentials}
		verdict := protocol.Report{Step: progress.Preflight, Error: "no handshake"}

		session := c.open(c.applicant())
		session.Report(first)
		session.Report(protocol.Report{Step: progress.Tunnel})
		session.Report(verdict)
		assert.Equal(t, []protocol.Report{first, verdict}, c.after(0).reports)
	})
}

func TestAMachineWithoutKeysCallsNoHub(t *testing.T) {
	_, err := Post(t.Context(), New(host.Root(t.TempDir())), protocol.StatusRoute, struct{}{})
	require.ErrorIs(t, err, ErrNotEnrolled)
}
