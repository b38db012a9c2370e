package aws

import (
	"context"
	"errors"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Denied is the code of a call that the caller has no right to make.
const Denied fault.Code = "aws-denied"

// action is a call, by its name in IAM.
type action string

// loadConfig reads the SDK's standard variables and files. It makes no request.
func loadConfig(ctx context.Context, options ...func(*config.LoadOptions) error) (sdk.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx, append(options, config.WithLogger(logging.Nop{}))...)
	if err != nil {
		return cfg, fault.Wrap(err, "cannot read the AWS SDK's settings", "check the AWS_ variables, and ~/.aws")
	}
	return cfg, nil
}

func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// explain names the action that has failed. Of a refusal it keeps only the code, since AWS's message can repeat the
// request, session token and all. A nil err gives nil.
func explain(call action, err error, howToAllow string) error {
	code := errorCode(err)
	switch {
	case err == nil:
		return nil
	case slices.Contains([]string{"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}, code):
		return &fault.Error{Code: Denied, What: "AWS does not allow " + string(call), Fix: howToAllow}
	case code != "":
		return &fault.Error{What: "AWS refuses " + string(call), Why: code[:min(len(code), 60)]}
	}
	return fault.Wrap(err, "no answer from AWS to "+string(call), "")
}
