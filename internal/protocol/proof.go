package protocol

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/wgjoin/wgjoin/internal/fault"
)

const (
	stsBody       = "Action=GetCallerIdentity&Version=2011-06-15"
	bindingHeader = "X-Wgjoin-Binding"
)

// Proof is the signed parts of an sts:GetCallerIdentity request. The hub supplies all the rest.
type Proof struct {
	Hub           Fingerprint `json:"hub"`
	Region        string      `json:"region"`
	Date          string      `json:"date"`
	SecurityToken string      `json:"security-token"`
	Authorization string      `json:"authorization"`
}

// Binding is what a proof is good for: one hub, and one pair of keys.
type Binding struct {
	Hub, Node    Fingerprint
	WireGuardKey string
}

func (b Binding) request(ctx context.Context, host string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/", strings.NewReader(stsBody))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
	request.Header.Set(bindingHeader, fmt.Sprintf("hub=%s;tls=%s;wireguard=%s", b.Hub, b.Node, b.WireGuardKey))
	return request, nil
}

// Prove signs with an instance role's credentials. It needs no route to STS.
func (b Binding) Prove(ctx context.Context, credentials aws.Credentials, region string, now time.Time) (Proof, error) {
	host, _ := stsHost(region)
	if host == "" {
		return Proof{}, &fault.Error{Kind: fault.Final, What: "the region " + region + " is in no AWS partition that this wgjoin knows", Fix: "upgrade wgjoin, or use an invite"}
	}
	request, err := b.request(ctx, host)
	if err != nil {
		return Proof{}, err
	}
	err = v4.NewSigner().SignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256([]byte(stsBody))), "sts", region, now)
	return Proof{
		Hub: b.Hub, Region: region, Date: request.Header.Get("X-Amz-Date"),
		SecurityToken: credentials.SessionToken, Authorization: request.Header.Get("Authorization"),
	}, err
}
