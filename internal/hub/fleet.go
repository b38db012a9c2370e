package hub

import (
	"context"
	"errors"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// serviceAccount, in kube-system, is who the hub is to AWS.
const serviceAccount = "wgjoin-hub"

// openFleet returns nil, and no error, for a hub that has no AWS credentials.
func openFleet(ctx context.Context, cfg config.Hub, server *k3s.Server) (cloud.Fleet, error) {
	token := func() (secret.Text, error) {
		client, err := server.Client()
		if err != nil {
			return secret.Text{}, err
		}
		return client.Accounts().Token(ctx, serviceAccount, aws.Audience)
	}
	fleet, err := aws.NewFleet(ctx, aws.WebIdentity{Role: cfg.AWSHubRole, STS: cfg.STSEndpoint, Token: token})
	if errors.Is(err, aws.ErrNoCredentials) {
		err = nil
	}
	return fleet, err
}
