package imds

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/wgjoin/wgjoin/internal/fault"
)

var roleNameForm = regexp.MustCompile(`^[\w+=,.@-]{1,64}$`)

// RoleCredentials makes one attempt to get the instance role's credentials.
// They can appear some seconds after the boot.
func RoleCredentials(ctx context.Context, endpoint string) (aws.Credentials, error) {
	client := newClient(endpoint)
	defer client.close()
	const dir = "iam/security-credentials/"
	body, err := client.get(ctx, dir)
	role := strings.TrimSpace(string(body))
	if errors.Is(err, errNotFound) || err == nil && role == "" {
		return aws.Credentials{}, fault.New("this instance has no IAM role",
			"give it an instance profile whose role the hub allows, or give an invite")
	}
	if err == nil && !roleNameForm.MatchString(role) {
		err = malformed(role)
	}
	if err == nil {
		body, err = client.get(ctx, dir+role)
	}
	var reply struct{ AccessKeyID, SecretAccessKey, Token string }
	if err == nil && (json.Unmarshal(body, &reply) != nil ||
		reply.AccessKeyID == "" || reply.SecretAccessKey == "" || reply.Token == "") {
		err = errors.New("the role has no credentials; check that its trust policy lets EC2 assume it")
	}
	if err != nil {
		return aws.Credentials{}, client.explain(ctx, err)
	}
	return aws.Credentials{
		AccessKeyID: reply.AccessKeyID, SecretAccessKey: reply.SecretAccessKey, SessionToken: reply.Token,
	}, nil
}
