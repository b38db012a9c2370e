package agent

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// Validate checks the settings without any use of the network.
func Validate(in settings.Input) report.Validation {
	s := openSources(in)
	document := s.readFile()
	cfg, problems := s.resolve(document)
	result := report.Validation{Problems: fault.Problems{}, Warnings: []string{}}

	if document.Shared { // Files that user data names are on the instance, not here.
		problems = slices.DeleteFunc(problems, func(p fault.Problem) bool {
			value := cfg.layer[settings.Name(p.Field)]
			elsewhere := value.Unreadable && strings.HasPrefix(p.Message, "cannot read") && !s.given.Has(settings.Name(p.Field))
			if elsewhere {
				result.Warnings = append(result.Warnings, p.String()+"; it must exist on the instance")
			}
			return elsewhere
		})
	}
	switch {
	case cfg.namesCluster():
		problems = cfg.withMissing(problems)
	case len(problems) == 0 && len(cfg.layer) == 0:
		problems.Add("wgjoin", in.Config, errors.New("there are no settings; in user data, put them under a top-level wgjoin: key"))
	case len(problems) == 0:
		result.Warnings = append(result.Warnings, "no setting names a cluster, so these alone join nothing")
	}
	// On the server, k3s's config is the server's, and says nothing of a worker's settings.
	if !systemd.K3sServer.Installed(in.Root) {
		_, conflicts := survey(s.root, cfg)
		problems = append(problems, conflicts...)
	}
	if tunnel := cfg.static.tunnel; tunnel != nil && len(tunnel.Ignored()) > 0 {
		result.Warnings = append(result.Warnings, ignoredKeys(tunnel.Ignored()))
	}
	result.Valid, result.Problems = len(problems) == 0, append(result.Problems, problems...)
	return result
}

func ignoredKeys(keys []string) string {
	return fmt.Sprintf("wg-config: wgjoin does not act on %s; if you need them, run the link with wg-quick", strings.Join(keys, ", "))
}
