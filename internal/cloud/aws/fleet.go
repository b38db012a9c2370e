package aws

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Audience is what STS wants a service account's token to be for.
const Audience = "sts.amazonaws.com"

// ErrNoCredentials means that the hub has been given no way into AWS, which is no fault.
var ErrNoCredentials = errors.New("the hub has no AWS credentials")

// WebIdentity is a role that the hub assumes with a token from its cluster. The zero value is none.
type WebIdentity struct {
	Role string
	// STS, if set, is asked in place of AWS's own.
	STS   *url.URL
	Token func() (secret.Text, error)
}

// GetIdentityToken implements stscreds.IdentityTokenRetriever.
func (w WebIdentity) GetIdentityToken() ([]byte, error) {
	token, err := w.Token()
	return []byte(token.Reveal()), err
}

type fleet struct {
	config sdk.Config
	role   string
	// denied has each action's fault, for as long as its last call was denied.
	denied   map[action]error
	deniedMu sync.Mutex
}

// NewFleet makes no request yet. Without a role, it takes what the SDK's default chain finds.
func NewFleet(ctx context.Context, as WebIdentity) (cloud.Fleet, error) {
	_, name, _ := strings.Cut(as.Role, ":")
	name, _, _ = strings.Cut(name, ":")
	home, _ := partitionNamed(cmp.Or(name, "aws"))
	cfg, err := loadConfig(ctx, config.WithDefaultRegion(home.home))
	switch {
	case err != nil:
		return nil, err
	case as.Role != "":
		cfg.Credentials = as.provider(cfg)
	case fallsBackOnIMDS(cfg.Credentials) && !imds.OnEC2() && os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT") == "":
		return nil, ErrNoCredentials // A VPS may have another provider's service at that address.
	}
	if cfg.HTTPClient == nil { // It is set only for a CA bundle. Else each of the SDK's clients makes its own.
		cfg.HTTPClient = awshttp.NewBuildableClient()
	}
	return &fleet{config: cfg, role: as.Role, denied: map[action]error{}}, nil
}

func (w WebIdentity) provider(cfg sdk.Config) sdk.CredentialsProvider {
	client := sts.NewFromConfig(cfg, func(o *sts.Options) {
		if w.STS != nil {
			o.BaseEndpoint = new(w.STS.String())
		}
	})
	named := func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = "wgjoin-hub" }
	early := func(o *sdk.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute }
	return sdk.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(client, w.Role, w, named), early)
}

func fallsBackOnIMDS(provider sdk.CredentialsProvider) bool {
	chain, tells := provider.(sdk.CredentialProviderSource)
	return tells && slices.Equal(chain.ProviderSources(), []sdk.CredentialSource{sdk.CredentialSourceIMDS})
}

// instance is where an instance is found.
type instance struct{ region, id string }

var providerIDForm = regexp.MustCompile(`^aws:///([a-z]+(?:-[a-z]+)+-[0-9]+)[a-z0-9-]*/([^/]+)$`)

func instanceOf(id k3sinstall.ProviderID) (instance, bool) {
	match := providerIDForm.FindStringSubmatch(string(id))
	if match == nil {
		return instance{}, false
	}
	_, isRegion := partitionOf(match[1])
	return instance{match[1], match[2]}, isRegion && ec2name.InstanceID.MatchString(match[2])
}

func (*fleet) Covers(id k3sinstall.ProviderID) bool {
	_, covered := instanceOf(id)
	return covered
}

// byRegion gives the instance IDs of each region.
func byRegion(ids []k3sinstall.ProviderID) map[string][]string {
	regions := map[string][]string{}
	for _, id := range ids {
		if i, covered := instanceOf(id); covered {
			regions[i.region] = append(regions[i.region], i.id)
		}
	}
	return regions
}

func (f *fleet) credentials(ctx context.Context) (sdk.Credentials, error) {
	credentials, err := f.config.Credentials.Retrieve(ctx)
	if err == nil {
		return credentials, nil
	}
	if f.role == "" {
		return credentials, fault.Wrap(err, "the AWS SDK gets no credentials", "check those that the hub was given")
	}
	failure := fault.From(explain("sts:AssumeRoleWithWebIdentity", err, ""))
	failure.Fix = "give the Terraform module what `wgjoin hub aws-identity` prints now; " +
		f.role + " must trust the service account kube-system/wgjoin-hub"
	return credentials, failure
}

// call makes one call, and notes whether it was denied.
func (f *fleet) call(ctx context.Context, name action, send func(sdk.Credentials) error) error {
	credentials, err := f.credentials(ctx)
	if err != nil {
		return err
	}
	err = explain(name, send(credentials), "allow it for the hub, as the Terraform module's hub_policy_arn does")
	f.deniedMu.Lock()
	defer f.deniedMu.Unlock()
	delete(f.denied, name)
	if fault.Has(err, Denied) {
		f.denied[name] = err
	}
	return err
}

// States asks the regions side by side, so that one which is down holds up no other.
func (f *fleet) States(ctx context.Context, ids []k3sinstall.ProviderID) (cloud.States, error) {
	type answer struct {
		region string
		states map[string]cloud.InstanceState
		err    error
	}
	regions := byRegion(ids)
	answers := make(chan answer, len(regions))
	for region, ids := range regions {
		go func() {
			states, err := f.describeInstances(ctx, region, ids)
			answers <- answer{region, states, err}
		}()
	}
	var failure error
	states := cloud.States{}
	for range regions {
		a := <-answers
		for _, id := range ids {
			if i, _ := instanceOf(id); i.region == a.region && a.states[i.id] != cloud.Unknown {
				states[id] = a.states[i.id]
			}
		}
		failure = cmp.Or(failure, a.err)
	}
	return states, failure
}

// noInstance is an ID that EC2 does not give, with which a call can be tried.
const noInstance = "i-00000000000000000"

// Check can try the right to release an instance only in a group. Without a member in one, it goes by the last call.
func (f *fleet) Check(ctx context.Context, ids []k3sinstall.ProviderID) (string, error) {
	credentials, err := f.credentials(ctx)
	if err != nil {
		return "", err
	}
	regions := byRegion(ids)
	if len(regions) == 0 {
		regions[f.config.Region] = []string{noInstance}
	}
	var failure error
	for region, ids := range regions {
		_, err := f.describeInstances(ctx, region, []string{noInstance})
		group, groupErr := f.groupOf(ctx, region, ids[:min(len(ids), maxGroupQuery)])
		failure = cmp.Or(failure, err, groupErr)
		if group != "" {
			_, _ = f.complete(ctx, instance{region, noInstance}, group) // Only a denial tells anything.
		}
	}
	return cmp.Or(f.role, "the credentials from "+credentials.Source), cmp.Or(f.denials(), failure)
}

// denials is one fault for all the actions that are denied, or nil.
func (f *fleet) denials() error {
	f.deniedMu.Lock()
	defer f.deniedMu.Unlock()
	var all *fault.Error
	for _, name := range slices.Sorted(maps.Keys(f.denied)) {
		if all == nil {
			all = fault.From(f.denied[name])
		} else {
			all.What += ", nor " + string(name)
		}
	}
	if all == nil {
		return nil
	}
	return all
}
