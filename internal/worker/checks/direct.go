package checks

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
)

// checkDirectPaths only ever warns, since the hub carries what does not go direct.
func (f *found) checkDirectPaths(e doctor.Exam) (string, error) {
	if !f.Enrols() {
		return "a static worker has none", nil
	}
	ctx, cancel := context.WithTimeout(e, 2*doctor.AnswerLimit)
	defer cancel()
	peers, err := direct.Neighbours.Ask(ctx, f.Root, struct{}{})
	switch {
	case fault.Has(err, direct.Off):
		return fault.From(err).What, nil
	case fault.Has(err, direct.NoList):
		return "", doctor.Skip(fault.From(err).What)
	case err != nil:
		return "", doctor.Warn(err)
	}
	detail := "no other worker of this machine's network answers"
	for _, peer := range peers {
		if peer.Path == report.Direct {
			detail = peer.String()
		} else if peer.RoundTrip != nil && peer.Reason.Code != direct.TooManyPeers {
			return "", doctor.Warn(peer.Reason)
		}
	}
	return detail, nil
}
