package aws

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// A proof is the signature of a request to STS, which the worker signs and the hub sends.

const (
	stsBody       = "Action=GetCallerIdentity&Version=2011-06-15"
	bindingHeader = "X-Wgjoin-Binding"
)

// stsRequest builds the request on both sides. Any change to it breaks the proofs of workers of other releases.
func stsRequest(ctx context.Context, host string, b protocol.Binding) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/", strings.NewReader(stsBody))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
	request.Header.Set(bindingHeader, fmt.Sprintf("hub=%s;tls=%s;wireguard=%s", b.Hub, b.Node, b.WireGuardKey))
	return request, nil
}

// Sign makes a proof with an instance role's credentials. It needs no route to STS.
func Sign(ctx context.Context, b protocol.Binding, role sdk.Credentials, region string, now time.Time) (
	protocol.Proof, error) {
	host := Host("sts", region)
	if host == "" {
		what := "the region " + region + " is in no AWS partition that this wgjoin knows"
		return protocol.Proof{}, fault.Refusal("", what, "upgrade wgjoin, or use an invite")
	}

	request, err := stsRequest(ctx, host, b)
	if err != nil {
		return protocol.Proof{}, err
	}
	if err := v4.NewSigner().SignHTTP(ctx, role, request, payloadHash(stsBody), "sts", region, now); err != nil {
		return protocol.Proof{}, err
	}
	return protocol.Proof{
		Hub:           b.Hub,
		Region:        region,
		Date:          request.Header.Get("X-Amz-Date"),
		SecurityToken: role.SessionToken,
		Authorization: request.Header.Get("Authorization"),
	}, nil
}

func payloadHash(body string) string {
	sum := sha256.Sum256([]byte(body))
	return hex.EncodeToString(sum[:])
}
