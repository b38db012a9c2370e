package sources

import (
	"errors"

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
	cfg, found := s.Resolve(document)

	// Both lists are [] in JSON when they are empty.
	problems := fault.Problems{}
	warnings := append([]string{}, cfg.SourceWarnings...)
	for _, problem := range found {
		if s.isFileOnInstance(problem, document) {
			warnings = append(warnings, problem.String()+"; it must exist on the instance")
		} else {
			problems = append(problems, problem)
		}
	}

	switch {
	case cfg.NamesCluster():
		problems = cfg.WithMissing(problems)
	case len(problems) > 0:
		// The problems may be why no cluster is named.
	case len(document.Layer) == 0 && len(document.Unread) > 0:
		problems = document.Unread
		warnings = []string{}
	case len(cfg.Layer) == 0:
		problems.Add("wgjoin", s.in.Config,
			errors.New("there are no settings; in user data, put them under a top-level wgjoin: key"))
	default:
		warnings = append(warnings, "no setting names a cluster, so these alone join nothing")
	}

	// On the server, k3s's config is the server's, and says nothing of a worker's settings.
	var facts spec.Facts
	if !systemd.K3sServer.Installed(string(s.Root)) && !host.StartsServer(s.Root) {
		machine, unreadable := survey(s.Root, cfg)
		facts.Machine = machine
		problems = append(problems, unreadable...)
		problems = append(problems, facts.Conflicts(cfg)...)
	}
	warnings = append(warnings, cfg.Static.Warnings(facts.Machine.ForeignLink)...)
	warnings = append(warnings, cfg.Static.IgnoredKeys()...)
	return report.Validation{Valid: len(problems) == 0, Problems: problems, Warnings: warnings}
}

// isFileOnInstance reports whether a problem is only that user data names a file of the instance's.
func (s Sources) isFileOnInstance(problem fault.Problem, document settings.Document) bool {
	ofUserData := document.Shared && !s.Given.Has(settings.Name(problem.Field))
	return ofUserData && fault.Caused(problem, settings.ErrUnreadable)
}
