package aws

import (
	"net/url"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/wgjoin/wgjoin/internal/secret"
)

// Audience is what STS wants a service account's token to be for.
const Audience = "sts.amazonaws.com"

// WebIdentity is a role that the hub assumes with a token from its cluster. The zero value is no role.
type WebIdentity struct {
	Role string
	// STS, if set, is asked in place of AWS's own.
	STS   *url.URL
	Token func() (secret.Text, error)
}

// GetIdentityToken implements stscreds.IdentityTokenRetriever.
func (w WebIdentity) GetIdentityToken() ([]byte, error) {
	token, err := w.Token()
	if err != nil {
		return nil, err
	}
	return []byte(token.Reveal()), nil
}

// homeRegion is where the hub calls AWS unless the SDK's settings name a region.
func (w WebIdentity) homeRegion() string {
	role, ok := parseIAMRole(w.Role)
	if !ok {
		return commercialPartition().home
	}
	p, _ := partitionNamed(role.partition) // A valid role has a known partition.
	return p.home
}

func (w WebIdentity) provider(cfg sdk.Config) sdk.CredentialsProvider {
	client := sts.NewFromConfig(cfg, func(o *sts.Options) {
		if w.STS != nil {
			o.BaseEndpoint = new(w.STS.String())
		}
	})
	provider := stscreds.NewWebIdentityRoleProvider(client, w.Role, w, func(o *stscreds.WebIdentityRoleOptions) {
		o.RoleSessionName = "wgjoin-hub"
	})
	return sdk.NewCredentialsCache(provider, func(o *sdk.CredentialsCacheOptions) {
		o.ExpiryWindow = 5 * time.Minute
	})
}
