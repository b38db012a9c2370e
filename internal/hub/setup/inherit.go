package setup

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// What a joining server makes of the cluster's offer, and what it tells its operator.

// alike returns the flags that all servers must share.
func (s *server) alike() (flags []k3s.Flag) {
	for _, setting := range s.flags {
		if setting.Name.MustMatch() && !slices.Contains(flags, setting.Flag) {
			flags = append(flags, setting.Flag)
		}
	}
	return flags
}

// inherit returns the offering hub's settings, less those that are a machine's own, and with k3s's shared flags.
func (j *joining) inherit(offer peerhub.Offer) (settings.Layer, error) {
	theirs, err := config.Unmarshal([]byte(offer.Settings), "the hub's settings")
	if err != nil {
		return nil, err
	}
	cluster, err := k3s.ParseCommand(append([]string{"k3s", "server"}, offer.K3sFlags...), k3s.RoleServer)
	if err != nil {
		return nil, err
	}
	args := config.ParseK3sArgs(&settings.Checker{Layer: j.given}) // prepare has reported their problems.
	local, err := surveyServerWith(j.Root, args)
	if err != nil {
		return nil, err
	}
	lacking, problems := local.lacks(cluster)
	theirs.Adopt, theirs.K3sArgs = false, slices.Concat(args, lacking)
	base := theirs.Layer()
	delete(base, settings.PublicAddress)
	delete(base, settings.Port)
	delete(j.given, settings.K3sArg)
	return base, problems.Err()
}

// lacks returns those of a cluster's shared flags that the server does not set, and reports any that it sets otherwise.
func (s *server) lacks(cluster []k3s.Flag) (lacking []k3s.Flag, problems fault.Problems) {
	values := func(flags []k3s.Flag, name k3s.FlagName) string {
		var items []string
		for _, flag := range flags {
			if flag.Name == name && flag.Bare {
				items = append(items, "true")
			} else if flag.Name == name {
				items = append(items, flag.Value)
			}
		}
		return strings.Join(items, ",")
	}
	own, checked := s.alike(), map[k3s.FlagName]bool{}
	for _, flag := range own {
		if have, want := values(own, flag.Name), values(cluster, flag.Name); have != want && !checked[flag.Name] {
			problems = append(problems, s.problem(flag.Name, fmt.Sprintf(
				"is %q here and %q in the cluster, and all servers need it alike; remove it here", have, want)))
		}
		checked[flag.Name] = true
	}
	return slices.DeleteFunc(cluster, func(flag k3s.Flag) bool { return checked[flag.Name] }), problems
}

const twoServers = "two servers are less safe than one: etcd needs both, so the loss of either stops the cluster's " +
	"API and all joins. Add a third with `wgjoin hub invite --server`"

// announce warns of what makes the cluster less safe, and returns the plan.
func (j *joining) announce(ctx context.Context, offer peerhub.Offer, application peerhub.Application) []string {
	if len(offer.Endpoints) == 1 {
		j.Sink.Warn("%s", twoServers)
	}
	for _, endpoint := range offer.Endpoints {
		if took, err := roundTrip(ctx, endpoint); err != nil {
			j.Sink.Warn("the hub at %s does not answer this machine, and etcd needs every server to reach every other",
				endpoint)
		} else if err := doctor.CheckRoundTrip(endpoint, took); err != nil {
			j.Sink.Warn("%v", err)
		}
	}
	return append(slices.Clone(offer.Move),
		fmt.Sprintf("join the hubs at %s as %s, at %s",
			strings.Join(offer.Endpoints, ", "), application.Name, application.Endpoint),
		"store the hubs' key and k3s's token here, and bring the tunnel up",
		"start k3s "+offer.K3sVersion+" as a server and etcd member, which k3s supports only within one site")
}

// roundTrip returns the least time that a few TCP connections take to open.
func roundTrip(ctx context.Context, endpoint string) (least time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*doctor.AnswerLimit)
	defer cancel()
	found, err := resolve.LastGood{}.Endpoints(ctx, endpoint)
	if err != nil {
		return 0, err
	}
	var times []time.Duration
	for range 3 {
		began := time.Now()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", found[0].String())
		if err != nil {
			return 0, err
		}
		times = append(times, time.Since(began))
		_ = conn.Close()
	}
	return slices.Min(times), nil
}

// parting is what is left to do after a join.
func (j *joining) parting(ctx context.Context) []string {
	next := []string{"Running workers learn of this hub by themselves. For new ones, put what `wgjoin hub user-data` " +
		"prints now into the launch templates, or add this address to the hub's DNS name."}
	if len(j.roster(ctx).Hubs) == 2 {
		next = append(next, "Mind that "+twoServers+".")
	}
	return next
}
