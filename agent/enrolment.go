package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/wireguard"
)

const enrolmentVersion = 1

// enrolment is an enrolled node's keys, which are saved before it asks, and what the hub last answered.
type enrolment struct {
	Version      int                    `json:"version"`
	Keys         protocol.Keys          `json:"keys"`
	Hub          string                 `json:"hub"`
	Fingerprints []protocol.Fingerprint `json:"hub-fingerprints"`
	Lease        *protocol.Lease        `json:"lease,omitempty"`
	// Token stays after it has expired, because k3s does not start without one.
	Token        string    `json:"token,omitempty"`
	TokenExpires time.Time `json:"token-expires,omitzero"`
}

func readEnrolment(r root) (enrolment, error) {
	const fix = "run `wgjoin down` here and `wgjoin hub remove --forget NAME` on the hub, and join again"
	e, found, err := disk.ReadVersioned[enrolment](r.at(enrolmentFile), enrolmentVersion, fix)
	if found && !e.Keys.Whole() {
		return enrolment{}, &fault.Error{Kind: fault.Final, What: r.at(enrolmentFile) + " is damaged", Fix: fix}
	}
	return e, err
}

// access turns the lease into what a static join is given, through the same checks.
func (e enrolment) access(mtu int) (a access, err error) {
	lease := e.Lease
	var errs [3]error
	m, err := netmap.FromLease(e.Keys.Tunnel(), *lease)
	if errs[0] = err; err == nil {
		a.tunnel = (*wireguard.Config)(m.Hide())
	}
	a.server, errs[1] = parseServer(lease.Server)
	a.token, errs[2] = k3sinstall.ParseToken(e.Token)
	if err := errors.Join(errs[:]...); err != nil {
		return access{}, &fault.Error{Kind: fault.Final, What: "the hub's lease cannot be used", Why: err.Error(), Fix: "upgrade wgjoin here"}
	}
	if mtu != 0 {
		a.tunnel.MTU = mtu
	}
	return a, nil
}

// loadEnrolment gives a known node its access from disk, so that it boots while the hub is down.
func (j *join) loadEnrolment() (err error) {
	e, wanted := &j.enrolled.enrolment, &j.config.hub
	if j.clonedOf == "" {
		if *e, err = readEnrolment(j.root); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	if data, err := os.ReadFile(j.root.at(inviteFile)); err == nil && !j.sources.given.Has(settings.Invite) {
		wanted.invite, _ = protocol.ParseInvite(string(data)) // `up` checked it.
	}
	sameHub := slices.ContainsFunc(e.Fingerprints, func(f protocol.Fingerprint) bool { return slices.Contains(wanted.fingerprints, f) })
	if !sameHub || e.Lease == nil {
		e.Lease = nil
		return nil
	}
	j.access, err = e.access(j.config.mtu)
	return err
}

// checkEnrolment finds what would fail after a lease, and an invite, had been spent.
func (j *join) checkEnrolment() error {
	if j.config.instance == nil && j.config.hub.invite.ID == "" && !j.enrolled.Keys.Whole() {
		return fault.Problems{{Field: string(settings.Invite), Message: "is missing, and outside EC2 there is no role to prove; get one with: wgjoin hub invite"}}
	}
	if link, _ := wireguard.Inspect(j.config.link, netip.Addr{}); link.Foreign || j.tunnel().Foreign {
		return &fault.Error{
			Kind: fault.Invalid,
			What: j.config.link + " is run by something else, and an enrolled node needs a link of its own",
			Fix:  fmt.Sprintf("set another wg-interface, or run: systemctl disable --now wg-quick@%s", j.config.link),
		}
	}
	return nil
}

// inviteChanges hands the service an invite from flags or environment, in a file that goes once it is spent.
func (j *join) inviteChanges() []plan.Change {
	last, _ := readJSON[record](j.root.at(recordFile))
	named := j.sources.given.Has(settings.Invite) || j.sources.file != nil
	if invite := j.config.hub.invite; named && invite.ID != "" && (j.enrolled.Lease == nil || !last.Join.Succeeded) {
		return plan.Write(j.root.at(inviteFile), []byte(invite.Text.Reveal()+"\n"), 0o600)
	}
	return nil
}
