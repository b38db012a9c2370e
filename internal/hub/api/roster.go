package api

import (
	"context"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The admin commands for several hubs.

// Hubs returns them as this one sees them.
func (s *Server) Hubs() (roster report.Roster) {
	hubs := s.Control.Hubs
	self, quorum := hubs.Self(), s.Store.Behind() == nil
	for _, h := range hubs.Roster() {
		roster.Hubs = append(roster.Hubs, report.RosterHub{
			Name: h.Name, Address: h.Address, Endpoint: h.Endpoint, Self: h.Address == self.Address,
			Joining: h.State != "", InTouch: hubs.InTouch(h.Address), Reaps: quorum && h.Name == hubs.Reaper(),
			Fingerprint: h.Fingerprint, OtherSettings: h.State == "" && h.Settings != self.Settings,
		})
	}
	serves := func(h report.RosterHub) bool { return h.InTouch && !h.Joining }
	if first := slices.IndexFunc(roster.Hubs, serves); first >= 0 {
		roster.Hubs[first].Relays = true
	}
	if len(roster.Hubs) > 0 {
		roster.Quorum = &quorum
	}
	return roster
}

func (s *Server) roster(context.Context, struct{}) (report.Roster, error) { return s.Hubs(), nil }

func (s *Server) share(ctx context.Context, serverNode string) (none struct{}, _ error) {
	return none, s.Control.Hubs.Found(ctx, serverNode)
}

// removeHub is for one that is dead. One that runs would keep the cluster's keys and data, and go on calling.
func (s *Server) removeHub(ctx context.Context, h registry.Hub) ([]string, error) {
	if err := s.Store.Behind(); err != nil {
		return nil, err
	}
	if h.State == "" && !slices.Contains(s.Control.Hubs.Behind(), h.Address) {
		return nil, fault.Usage("the hub "+h.Name+" is not known to be dead",
			"if it runs, run `wgjoin hub leave` there; if not, let this hub's service watch it for half a minute")
	}
	return []string{"remove the server " + h.Name + ", with its etcd member"}, s.Control.Hubs.Dismiss(ctx, h)
}

// serverURL returns where the k3s beside a hub answers. All have one port.
func (s *Server) serverURL(hub netip.Addr) string {
	cfg := s.Config.Config
	cfg.Address = netip.PrefixFrom(hub, cfg.Address.Bits())
	return cfg.ServerURL()
}
