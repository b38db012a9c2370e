package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/secret"
)

const ecrLogin action = "ecr:GetAuthorizationToken"

// Registry is what a login to ECR needs to know of a registry. One login serves every account of its region.
type Registry struct {
	Region          string
	fips, dualStack bool
}

// registryPatterns has each form of ECR's hosts. The stars are the account and the region.
func registryPatterns() []string {
	patterns := []string{
		"*.dkr.ecr-fips.*.amazonaws.com",
		"*.dkr-ecr.*.on.aws",
		"*.dkr-ecr-fips.*.on.aws",
		"*.dkr-ecr.*.on.amazonwebservices.com.cn",
	}
	for _, p := range partitions() {
		patterns = append(patterns, "*.dkr.ecr.*."+p.domain)
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

var registryForm = regexp.MustCompile(`^([0-9]+)\.(dkr[.-]ecr(?:-fips)?)\.([a-z0-9-]+)\.([a-z0-9.-]+)(?::[0-9]+)?$`)

// RegistryAt reports whether a host is one of ECR's private registries.
func RegistryAt(host string) (Registry, bool) {
	match := registryForm.FindStringSubmatch(strings.ToLower(host))
	if match == nil {
		return Registry{}, false
	}
	account := match[1]
	service := match[2]
	region := match[3]
	domain := match[4]

	_, isRegion := partitionOf(region)
	if len(account) != accountIDLength || !isRegion || !slices.Contains(registryPatterns(), "*."+service+".*."+domain) {
		return Registry{}, false
	}
	return Registry{
		Region:    region,
		fips:      strings.HasSuffix(service, "-fips"),
		dualStack: strings.HasPrefix(service, "dkr-"),
	}, true
}

// Login is a password for a registry.
type Login struct {
	User     string
	Password secret.Text
	Expires  time.Time
}

// Login uses the SDK's default chain of credentials, which on an instance ends at its role. An empty imdsEndpoint
// leaves the address of IMDS to the SDK too.
func (r Registry) Login(ctx context.Context, imdsEndpoint string) (Login, error) {
	cfg, err := loadConfig(ctx, config.WithRegion(r.Region), config.WithEC2IMDSEndpoint(imdsEndpoint))
	if err != nil {
		return Login{}, err
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return Login{}, fault.Wrap(err, "no AWS credentials for ECR", "give the instance an instance profile")
	}

	reply, err := ecr.NewFromConfig(cfg, r.chooseEndpoint).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return Login{}, explain(ecrLogin, err,
			"allow it for the instance's role, as the Terraform module's ecr_pull does; or set ecr: false")
	}
	for _, data := range reply.AuthorizationData {
		decoded, err := base64.StdEncoding.DecodeString(sdk.ToString(data.AuthorizationToken))
		if err != nil {
			continue
		}
		user, password, _ := strings.Cut(string(decoded), ":")
		if password != "" {
			return Login{User: user, Password: secret.New(password), Expires: sdk.ToTime(data.ExpiresAt)}, nil
		}
	}
	return Login{}, errors.New("ECR's answer holds no password")
}

// chooseEndpoint chooses the FIPS or dual-stack API for a registry of that kind.
func (r Registry) chooseEndpoint(o *ecr.Options) {
	if o.BaseEndpoint != nil { // The SDK refuses either switch beside a configured URL.
		return
	}
	if r.fips {
		o.EndpointOptions.UseFIPSEndpoint = sdk.FIPSEndpointStateEnabled
	}
	if r.dualStack {
		o.EndpointOptions.UseDualStackEndpoint = sdk.DualStackEndpointStateEnabled
	}
}
