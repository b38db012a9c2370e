package checks

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Status sums the hub up. It judges by those of doctor's checks that need no more than it shows.
func Status(ctx context.Context, root host.Root) (none report.HubStatus, _ error) {
	cfg, err := config.Load(root)
	if denied := host.RequireRoot("status"); denied != nil || errors.Is(err, config.ErrNoHub) {
		return none, cmp.Or(denied, err)
	}
	f := &found{root: root, config: cfg}
	status := report.HubStatus{
		Running: admin.NewClient(root).Serving(ctx), LastBackup: backup.Last(root), Failing: report.Members{},
		Problems: []*fault.Error{}, Warnings: []*fault.Error{},
		Nodes: map[report.MemberState]int{report.Joining: 0, report.Ready: 0, report.NotReady: 0, report.Leaving: 0},
	}
	if err != nil {
		status.Problems = append(status.Problems, fault.From(err))
		return status, nil
	}
	access := cfg.Access()
	status.Hub, status.Fingerprint, status.Previous = access.Hub, access.Fingerprint, access.Previous
	f.readRoster(ctx)
	if !status.Running { // Its copy of the records knows only who the hubs are.
		f.roster.Quorum = nil
	}
	status.Roster = f.roster
	for _, finding := range doctor.Run(ctx, append([]doctor.Step{
		doctor.Check(doctor.Service, f.checkService),
		doctor.Check(doctor.Link, f.checkLink, doctor.Service),
		doctor.Check(doctor.Server, f.checkServer),
		doctor.Check(doctor.Certificates, f.checkCertificates),
		doctor.Check(doctor.Version, f.checkVersions, doctor.Server),
		doctor.Check(doctor.Joins, f.checkJoins, doctor.Service),
		doctor.Check(doctor.Capacity, f.checkCapacity, doctor.Server, doctor.Service),
	}, f.hubChecks(ctx)...)...) {
		switch finding.Status {
		case report.Failed:
			status.Problems = append(status.Problems, finding.Fault)
		case report.Warned:
			status.Warnings = append(status.Warnings, finding.Fault)
		}
	}
	if status.Running {
		status.WGJoinVersion, _ = admin.NewClient(root).Version(ctx) // An older hub does not tell.
	} else if err := f.readRecords(ctx); err != nil {
		status.Problems = append(status.Problems, fault.From(err))
	}
	for _, m := range f.leases {
		status.Nodes[m.State]++
		if m.OlderK3s {
			status.OlderK3s++
		}
		if expires := m.CertificateExpires; !expires.IsZero() &&
			!expires.After(cmp.Or(status.WorkerCertificate, expires)) {
			status.WorkerCertificate = expires
		}
	}
	status.ServerCertificate, _ = cfg.Server(root).Expires() // Its check has reported any error.
	status.Addresses, status.PodRanges = f.capacity()
	status.K3sVersion, status.PeerCount, status.Failing = f.version, len(f.peers), failing(f.members, time.Now())
	status.Healthy = len(status.Problems) == 0
	return status, nil
}
