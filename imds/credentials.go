package imds

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
)

// rolesPath lists the instance's role, and has that role's credentials below it.
const rolesPath = "iam/security-credentials/"

// RoleCredentials makes one attempt to get the instance role's credentials. They can appear some seconds after the
// boot.
func RoleCredentials(ctx context.Context, endpoint string) (aws.Credentials, error) {
	client := newClient(endpoint)
	defer client.close()

	role, err := client.getText(ctx, rolesPath, ec2name.IsRoleName)
	if isNotFound(err) || errors.Is(err, errEmpty) {
		return aws.Credentials{}, fault.New("this instance has no IAM role",
			"give it an instance profile whose role the hub allows, or give an invite")
	}
	if err != nil {
		return aws.Credentials{}, client.explain(ctx, err)
	}

	body, err := client.get(ctx, rolesPath+role)
	if err != nil {
		return aws.Credentials{}, client.explain(ctx, err)
	}
	credentials, err := parseCredentials(body)
	if err != nil {
		return aws.Credentials{}, client.explain(ctx, err)
	}
	return credentials, nil
}

// parseCredentials never repeats the reply in its error.
func parseCredentials(body []byte) (aws.Credentials, error) {
	var reply struct{ AccessKeyID, SecretAccessKey, Token string }
	err := json.Unmarshal(body, &reply)
	if err != nil || reply.AccessKeyID == "" || reply.SecretAccessKey == "" || reply.Token == "" {
		return aws.Credentials{},
			errors.New("the role has no credentials; check that its trust policy lets EC2 assume it")
	}
	return aws.Credentials{
		AccessKeyID:     reply.AccessKeyID,
		SecretAccessKey: reply.SecretAccessKey,
		SessionToken:    reply.Token,
	}, nil
}
