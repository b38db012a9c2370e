package api

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/report"
)

func (s *Server) roster(context.Context, struct{}) (roster report.Roster, _ error) {
	for _, h := range s.Store.Snapshot().Roster() {
		roster.Hubs = append(roster.Hubs, report.RosterHub{
			Name: h.Name, Address: h.Address, Endpoint: h.Endpoint, Self: h.Address == s.Config.Address.Addr(),
			Joining: h.State != "", Fingerprint: h.Fingerprint,
		})
	}
	return roster, nil
}
