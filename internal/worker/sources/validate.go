package sources

import (
	"errors"
	"slices"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/systemd"
)

// Validate checks the settings without any use of the network.
func (s Sources) Validate() report.Validation {
	document := s.File()
	cfg, problems := s.Resolve(document)
	warnings := append([]string{}, cfg.SourceWarnings...)
	problems = slices.DeleteFunc(problems, func(p fault.Problem) bool {
		// Files that user data names are on the instance, not here.
		elsewhere := document.Shared && fault.Caused(p, settings.ErrUnreadable) && !s.Given.Has(settings.Name(p.Field))
		if elsewhere {
			warnings = append(warnings, p.String()+"; it must exist on the instance")
		}
		return elsewhere
	})
	switch {
	case cfg.NamesCluster():
		problems = cfg.WithMissing(problems)
	case len(problems) == 0 && len(document.Layer) == 0 && len(document.Unread) > 0:
		problems, warnings = document.Unread, warnings[:0]
	case len(problems) == 0 && len(cfg.Layer) == 0:
		problems.Add("wgjoin", s.in.Config,
			errors.New("there are no settings; in user data, put them under a top-level wgjoin: key"))
	case len(problems) == 0:
		warnings = append(warnings, "no setting names a cluster, so these alone join nothing")
	}
	// On the server, k3s's config is the server's, and says nothing of a worker's settings.
	var machine spec.Machine
	if !systemd.K3sServer.Installed(string(s.Root)) && !host.StartsServer(s.Root) {
		var conflicts fault.Problems
		machine, conflicts = survey(s.Root, cfg, cloud.Instance{})
		problems = append(problems, conflicts...)
	}
	warnings = append(warnings, cfg.LinkWarnings(machine)...)
	problems, warnings = append(fault.Problems{}, problems...), append(warnings, cfg.IgnoredKeys()...)
	return report.Validation{Valid: len(problems) == 0, Problems: problems, Warnings: warnings}
}
