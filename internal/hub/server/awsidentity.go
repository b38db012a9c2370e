package server

import (
	"context"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/issuer"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// AWSIdentity has the cluster sign its tokens as an issuer that AWS can check, and returns that issuer's documents. The
// tokens of every earlier issuer stay good.
func AWSIdentity(ctx context.Context, o Options, asked issuer.Place) (report.AWSIdentity, error) {
	var identity report.AWSIdentity
	var surveyed Server
	result, err := Run(ctx, o, "hub aws-identity", func(ctx context.Context, s Server) (plan.Plan, error) {
		surveyed = s
		url, err := chooseIssuer(s, asked)
		if err != nil {
			return plan.Plan{}, err
		}
		identity, err = askDocuments(ctx, s, url)
		if err != nil {
			return plan.Plan{}, err
		}
		return planIssuer(s, o, url)
	})
	if err != nil {
		return report.AWSIdentity{}, err
	}
	if o.DryRun {
		identity.DryRun = true
		identity.Changes = result.Changes
		return identity, nil
	}
	// This is no part of the plan, since a failure here is no reason to roll back and restart k3s again.
	if err := checkSigner(ctx, surveyed, o, identity.Issuer); err != nil {
		return report.AWSIdentity{}, err
	}
	return identity, nil
}

// currentIssuer returns the issuer that signs now, or "" for k3s's own.
func currentIssuer(s Server) string {
	if added := s.Hub.Config.Issuers; len(added) > 0 {
		return added[len(added)-1]
	}
	return s.K3s.OperatorsIssuer()
}

func chooseIssuer(s Server, asked issuer.Place) (string, error) {
	if !s.Hub.exists() {
		return "", s.Hub.ConfigErr
	}
	url, problems := issuer.Choose(asked, currentIssuer(s))
	if len(problems) > 0 {
		return "", problems
	}
	if operators := s.K3s.OperatorsIssuer(); operators != "" && url != currentIssuer(s) {
		return "", fault.Problems{s.K3s.Problem(k3s.FlagAPIServerArg, "has "+operators+" sign tokens, and whatever "+
			"trusts that would refuse another's; run this with no flags to get its documents, or remove it there")}
	}
	return url, nil
}

// askDocuments needs no restart first: the keys are the same for every issuer.
func askDocuments(ctx context.Context, s Server, url string) (report.AWSIdentity, error) {
	discovery, keys, err := askIssuer(ctx, s)
	if err != nil {
		return report.AWSIdentity{}, err
	}
	discovery.Issuer = url
	discovery.KeysURL = url + kube.KeysPath
	place := issuer.PlaceOf(url)
	return report.AWSIdentity{
		Issuer: url, Bucket: place.Bucket, Region: place.Region, Discovery: discovery, Keys: keys,
	}, nil
}

// askIssuer returns the documents that k3s serves now.
func askIssuer(ctx context.Context, s Server) (kube.Discovery, []byte, error) {
	api := s.K3s.API(s.Root)
	defer api.Close()

	unreadable := fault.New("cannot read the cluster's public keys", "start k3s, and run this again")
	client, err := api.Client()
	if err != nil {
		return kube.Discovery{}, nil, unreadable.Because(err)
	}
	discovery, keys, err := client.Issuer(ctx)
	if err != nil {
		return kube.Discovery{}, nil, unreadable.Because(err)
	}
	return discovery, keys, nil
}

// planIssuer is the plan of `hub init` for one more issuer, which then signs.
func planIssuer(s Server, o Options, url string) (plan.Plan, error) {
	if url == s.K3s.OperatorsIssuer() {
		return plan.Plan{}, nil
	}
	earlier := slices.DeleteFunc(slices.Clone(s.Hub.Config.Issuers), func(each string) bool { return each == url })
	given := settings.Layer{}
	given.Set(settings.OIDCIssuers, "", append(earlier, url)...)
	setup, err := planInit(s, o, given, nil)
	if err != nil {
		return plan.Plan{}, err
	}

	if url != currentIssuer(s) && mayHaveOtherHubs(s) {
		o.Sink.Warn("the other servers will refuse this one's new tokens until you run on each: "+
			"wgjoin hub aws-identity --issuer %s", url)
	}
	return setup.Plan, nil
}

func checkSigner(ctx context.Context, s Server, o Options, url string) error {
	if url == s.K3s.OperatorsIssuer() {
		return nil
	}
	discovery, _, err := askIssuer(ctx, s)
	if err != nil {
		return err
	}
	if discovery.Issuer == url {
		return nil
	}
	if o.NoStart {
		o.Sink.Warn("restart k3s, which until then signs as %s", discovery.Issuer)
		return nil
	}
	return fault.New("k3s still signs as "+discovery.Issuer,
		"look for "+k3sconfig.IssuerArg+" in its flags, and run: systemctl restart k3s")
}
