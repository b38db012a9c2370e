package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
)

func (j *join) firewallChanges(sink progress.Sink) ([]plan.Change, error) {
	var rules firewall.Rules
	var err error
	if j.config.firewall {
		if rules, err = firewall.Public(j.config.link, firewall.AgentPorts()); err != nil {
			return nil, err
		}
	}
	j.network.keepRules(nil)
	inForce, err := rules.InForce()
	switch {
	case errors.Is(err, firewall.ErrUnavailable):
		if j.config.firewall {
			sink.Warn("%v, so UDP 8472 and TCP 10250 stay open; close them to the internet in another way", err)
		}
		return nil, nil
	case errors.Is(err, fs.ErrPermission): // A dry run need not be root.
		inForce = len(rules.Links) == 0
	case err != nil:
		return nil, fmt.Errorf("read nftables: %w", err)
	}
	keep := func() {
		if j.config.firewall {
			j.network.keepRules(rules.Keep())
		}
	}
	if inForce {
		keep()
		return nil, nil
	}
	return []plan.Change{{What: rules.String(), Apply: func(context.Context) error {
		defer keep()
		return rules.Apply()
	}}}, nil
}
