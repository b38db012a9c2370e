package aws

import (
	"context"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	dateFormat  = "20060102T150405Z"
	maxSTSReply = 16 << 10
	maxSTSCalls = 16
	stsTimeout  = 10 * time.Second
	// maxSkew is how far from its own clock STS takes a signature.
	maxSkew = 15 * time.Minute
)

// verifier asks STS, and needs no AWS credentials.
type verifier struct {
	transport http.RoundTripper
	endpoint  *url.URL
}

// NewVerifier takes an endpoint that, if it is not nil, changes where requests go and nothing of what they say.
func NewVerifier(endpoint *url.URL) cloud.Verifier {
	return verifier{endpoint: endpoint, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxSTSCalls, MaxIdleConnsPerHost: maxSTSCalls,
	}}
}

var (
	authorizationForm = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=\w{1,128}/[0-9]{8}/([a-z0-9-]+)/sts/` +
		`aws4_request, SignedHeaders=([a-z0-9;-]+), Signature=[0-9a-f]{64}$`)
	tokenForm     = regexp.MustCompile(`^[!-~]+$`)
	errorCodeForm = regexp.MustCompile(`<Code>([\w.]{1,60})</Code>`)
)

func (v verifier) Verify(ctx context.Context, claim cloud.Claim, allowed []protocol.Role, now time.Time) (
	protocol.Role, error) {
	partition, _ := partitionOf(claim.Proof.Region) // checkProof refuses a proof without one.
	if err := checkProof(claim.Proof, partition.name, allowed, now); err != nil {
		return "", err
	}
	arn, err := v.ask(ctx, Host("sts", claim.Proof.Region), claim)
	if err != nil {
		return "", err
	}
	session := sessionForm.FindStringSubmatch(arn)
	if session == nil || session[1] != partition.name {
		return "", fault.Refusal(protocol.RoleRefused,
			fmt.Sprintf("%.200q is not an instance's session of a role", arn), "")
	}
	role, instance := roleOf(session), session[4]
	if !slices.Contains(allowed, role) {
		return "", refuseRole("the hub does not allow the role "+string(role), string(role))
	}
	// STS does not tell the zone, so the region is as far as the ID can be checked.
	_, id, _ := strings.Cut(strings.TrimPrefix(claim.ProviderID, "aws:///"), "/")
	if claim.Name != instance || id != instance || !strings.HasPrefix(claim.ProviderID, "aws:///"+claim.Proof.Region) {
		return "", fault.Refusal(protocol.WrongIdentity,
			fmt.Sprintf("STS names the instance %s, and the node's name and provider ID must too", instance),
			"leave node-name and provider-id unset on an instance that joins by its role")
	}
	return role, nil
}

// checkProof refuses what STS need not be asked about.
func checkProof(proof protocol.Proof, partition string, allowed []protocol.Role, now time.Time) error {
	parts := authorizationForm.FindStringSubmatch(proof.Authorization)
	signedAt, err := time.Parse(dateFormat, proof.Date)
	inPartition := func(role protocol.Role) bool { return strings.HasPrefix(string(role), "arn:"+partition+":") }
	switch {
	case partition == "", err != nil, parts == nil, parts[1] != proof.Region,
		!tokenForm.MatchString(proof.SecurityToken),
		!slices.Contains(strings.Split(parts[2], ";"), strings.ToLower(bindingHeader)):
		return fault.Refusal(protocol.BadProof, "the instance's proof is malformed, or does not cover its keys", "")
	case !slices.ContainsFunc(allowed, inPartition):
		return refuseRole("the hub allows no role in the partition "+partition, "ROLE-ARN")
	case now.Sub(signedAt).Abs() > maxSkew:
		const what = "the clocks of the instance and the hub are over 15 minutes apart"
		return &fault.Error{Code: protocol.BadProof, What: what, Fix: "set the one that is wrong"}
	}
	return nil
}

func refuseRole(what, role string) error {
	return fault.Refusal(protocol.RoleRefused, what, "if it should, run on the hub: wgjoin hub allow "+role)
}

// ask builds the request itself, so that a node cannot choose its host, action or unsigned
// headers. It calls the transport directly, which rules out redirects.
func (v verifier) ask(ctx context.Context, host string, claim cloud.Claim) (arn string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	request, err := stsRequest(ctx, host, claim.Binding)
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Amz-Date", claim.Proof.Date)
	request.Header.Set("X-Amz-Security-Token", claim.Proof.SecurityToken)
	request.Header.Set("Authorization", claim.Proof.Authorization)
	if v.endpoint != nil {
		request.URL.Scheme, request.URL.Host = v.endpoint.Scheme, v.endpoint.Host
	}
	failure := fault.New("the hub gets no answer from "+host, "let the hub reach that host over HTTPS")
	response, err := v.transport.RoundTrip(request)
	failure.Code = protocol.Unavailable
	if err != nil {
		failure.Why = err.Error()
		return "", failure
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxSTSReply))
	var reply struct {
		XMLName xml.Name `xml:"GetCallerIdentityResponse"`
		Arn     string   `xml:"GetCallerIdentityResult>Arn"`
	}
	// Only the code is passed on: STS's message repeats the request, token and all.
	failure.Why = fmt.Sprintf("HTTP %d", response.StatusCode)
	if code := errorCodeForm.FindSubmatch(body); code != nil {
		failure.Why += ", " + string(code[1])
	}
	switch {
	case response.StatusCode == http.StatusForbidden: // Credentials that are seconds old can get this too.
		failure.Code, failure.What = protocol.BadProof, "STS does not accept the instance's proof"
		failure.Fix = "check the instance's clock and role, and that STS is active in its region"
	case err == nil && response.StatusCode == http.StatusOK && xml.Unmarshal(body, &reply) == nil:
		return reply.Arn, nil
	}
	return "", failure
}

const (
	stsBody       = "Action=GetCallerIdentity&Version=2011-06-15"
	bindingHeader = "X-Wgjoin-Binding"
)

// stsRequest is what the worker signs and the hub sends.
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
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(stsBody)))
	err = v4.NewSigner().SignHTTP(ctx, role, request, sum, "sts", region, now)
	return protocol.Proof{
		Hub: b.Hub, Region: region, Date: request.Header.Get("X-Amz-Date"),
		SecurityToken: role.SessionToken, Authorization: request.Header.Get("Authorization"),
	}, err
}
