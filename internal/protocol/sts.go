package protocol

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

const (
	dateFormat  = "20060102T150405Z"
	maxSTSReply = 16 << 10
	stsTimeout  = 10 * time.Second
	// maxSkew is how far from its own clock STS takes a signature.
	maxSkew = 15 * time.Minute
)

// Caller is who STS says made a proof.
type Caller struct {
	Role       Role
	InstanceID string
}

// STS checks proofs. It needs no AWS credentials.
type STS struct {
	Transport http.RoundTripper
	// Endpoint, if set, changes where requests go and nothing of what they say.
	Endpoint *url.URL
}

var (
	authorizationForm = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=\w{1,128}/[0-9]{8}/([a-z0-9-]+)/sts/aws4_request, SignedHeaders=([a-z0-9;-]+), Signature=[0-9a-f]{64}$`)
	tokenForm         = regexp.MustCompile(`^[!-~]+$`)
	errorCodeForm     = regexp.MustCompile(`<Code>(\w{1,60})</Code>`)
)

// Verify returns the caller if the proof holds for this binding and its role is one of those allowed.
// It builds the request itself, so that a node cannot choose its host, action or unsigned headers.
func (s STS) Verify(ctx context.Context, b Binding, proof Proof, allowed []Role, now time.Time) (Caller, error) {
	host, partitionName := stsHost(proof.Region)
	parts := authorizationForm.FindStringSubmatch(proof.Authorization)
	signedAt, err := time.Parse(dateFormat, proof.Date)
	switch {
	case host == "" || err != nil || parts == nil || parts[1] != proof.Region || !tokenForm.MatchString(proof.SecurityToken),
		!slices.Contains(strings.Split(parts[2], ";"), strings.ToLower(bindingHeader)):
		return Caller{}, &fault.Error{Kind: fault.Final, Code: BadProof, What: "the instance's proof is malformed, or does not cover its keys"}
	case !slices.ContainsFunc(allowed, func(r Role) bool { return r.partition() == partitionName }):
		return Caller{}, refuseRole("the hub allows no role in the partition "+partitionName, "ROLE-ARN")
	case now.Sub(signedAt).Abs() > maxSkew:
		return Caller{}, &fault.Error{Code: BadProof, What: "the clocks of the instance and the hub are over 15 minutes apart", Fix: "set the one that is wrong"}
	}

	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	request, err := b.request(ctx, host)
	if err != nil {
		return Caller{}, err
	}
	request.Header.Set("X-Amz-Date", proof.Date)
	request.Header.Set("X-Amz-Security-Token", proof.SecurityToken)
	request.Header.Set("Authorization", proof.Authorization)
	if s.Endpoint != nil {
		request.URL.Scheme, request.URL.Host = s.Endpoint.Scheme, s.Endpoint.Host
	}
	arn, err := s.ask(request)
	if err != nil {
		return Caller{}, err
	}
	match := sessionForm.FindStringSubmatch(arn)
	if match == nil || match[1] != partitionName {
		return Caller{}, &fault.Error{Kind: fault.Final, Code: RoleRefused, What: fmt.Sprintf("%.200q is not an instance's session of a role", arn)}
	}
	caller := Caller{Role: roleOf(match), InstanceID: match[4]}
	if !slices.Contains(allowed, caller.Role) {
		return Caller{}, refuseRole("the hub does not allow the role "+string(caller.Role), string(caller.Role))
	}
	return caller, nil
}

func refuseRole(what, role string) error {
	return &fault.Error{Kind: fault.Final, Code: RoleRefused, What: what, Fix: "if it should, run on the hub: wgjoin hub allow " + role}
}

// ask calls the transport directly, which rules out redirects.
func (s STS) ask(request *http.Request) (arn string, err error) {
	unavailable := &fault.Error{Code: Unavailable, What: "the hub gets no answer from " + request.Host, Fix: "let the hub reach that host over HTTPS"}
	response, err := s.Transport.RoundTrip(request)
	if err != nil {
		unavailable.Why = err.Error()
		return "", unavailable
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxSTSReply))
	var reply struct {
		XMLName xml.Name `xml:"GetCallerIdentityResponse"`
		Arn     string   `xml:"GetCallerIdentityResult>Arn"`
	}
	// Only the code is passed on: STS's message repeats the request, token and all.
	unavailable.Why = fmt.Sprintf("HTTP %d", response.StatusCode)
	if code := errorCodeForm.FindSubmatch(body); code != nil {
		unavailable.Why += ", " + string(code[1])
	}
	switch {
	case response.StatusCode == http.StatusForbidden: // Credentials that are seconds old can get this too.
		return "", &fault.Error{Code: BadProof, What: "STS does not accept the instance's proof", Why: unavailable.Why,
			Fix: "check the instance's clock and role, and that STS is active in its region"}
	case err != nil || response.StatusCode != http.StatusOK || xml.Unmarshal(body, &reply) != nil:
		return "", unavailable
	}
	return reply.Arn, nil
}
