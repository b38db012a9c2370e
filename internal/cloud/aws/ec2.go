package aws

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	// maxFilterValues is EC2's limit.
	maxFilterValues = 200
	maxEC2Reply     = 32 << 20
)

// ec2Client makes the hub's one call to EC2. The SDK's own EC2 client takes longer to compile than all the rest of
// wgjoin, so this one borrows from the Auto Scaling client what the SDK has resolved for it from the environment and
// the config files: the HTTP client, the retryer, and the endpoint rules with their FIPS and dual-stack switches.
type ec2Client struct {
	borrowed autoscaling.Options
	// configuredURL is asked in place of AWS's own endpoints, if it is not empty.
	configuredURL string
}

func newEC2Client(ctx context.Context, cfg sdk.Config, autoScaling *autoscaling.Client) (ec2Client, error) {
	configuredURL, err := configuredEC2URL(ctx, cfg)
	if err != nil {
		return ec2Client{}, err
	}
	return ec2Client{borrowed: autoScaling.Options(), configuredURL: configuredURL}, nil
}

// configuredEC2URL returns the endpoint that is set for EC2 alone, or else the one for all services. The SDK reads both
// from the environment and the config files, but leaves the choice between them to each client's private code.
func configuredEC2URL(ctx context.Context, cfg sdk.Config) (string, error) {
	ignored, _, err := config.GetIgnoreConfiguredEndpoints(ctx, cfg.ConfigSources)
	if err != nil || ignored {
		return "", err
	}
	forAll := sdk.ToString(cfg.BaseEndpoint)
	if os.Getenv("AWS_ENDPOINT_URL") != "" && os.Getenv("AWS_ENDPOINT_URL_EC2") == "" {
		return forAll, nil // Any variable wins over the config files.
	}

	type endpointSource interface {
		GetServiceBaseEndpoint(ctx context.Context, service string) (string, bool, error)
	}
	for _, each := range cfg.ConfigSources {
		source, ok := each.(endpointSource)
		if !ok {
			continue
		}
		if forEC2, found, err := source.GetServiceBaseEndpoint(ctx, "EC2"); found || err != nil {
			return forEC2, err
		}
	}
	return forAll, nil
}

// endpoint returns EC2's URL in a region. The hosts of EC2 and Auto Scaling differ only in the service's name.
func (c ec2Client) endpoint(ctx context.Context, region string) (string, error) {
	if c.configuredURL != "" {
		return strings.TrimSuffix(c.configuredURL, "/") + "/", nil
	}

	switches := c.borrowed.EndpointOptions
	resolved, err := c.borrowed.EndpointResolverV2.ResolveEndpoint(ctx, autoscaling.EndpointParameters{
		Region:       &region,
		UseFIPS:      new(switches.UseFIPSEndpoint == sdk.FIPSEndpointStateEnabled),
		UseDualStack: new(switches.UseDualStackEndpoint == sdk.DualStackEndpointStateEnabled),
	})
	if err != nil {
		return "", err
	}
	return "https://ec2" + strings.TrimPrefix(resolved.URI.Host, "autoscaling") + "/", nil
}

// instancePage is one page of the reply to DescribeInstances.
type instancePage struct {
	XMLName   xml.Name `xml:"DescribeInstancesResponse"`
	Instances []struct {
		ID    string `xml:"instanceId"`
		State string `xml:"instanceState>name"`
	} `xml:"reservationSet>item>instancesSet>item"`
	NextToken string `xml:"nextToken"`
}

// describeInstances returns the page that token names, or the first one. It asks by a filter, since one unknown ID
// would fail a request that names the instances.
func (c ec2Client) describeInstances(ctx context.Context, credentials sdk.Credentials, region string, ids []string,
	token string) (instancePage, error) {
	form := url.Values{"Action": {"DescribeInstances"}, "Version": {"2016-11-15"}, "Filter.1.Name": {"instance-id"}}
	for i, id := range ids {
		form.Set(fmt.Sprintf("Filter.1.Value.%d", i+1), id)
	}
	if token != "" {
		form.Set("NextToken", token)
	}

	var reply []byte
	err := withRetries(ctx, c.borrowed.Retryer, func(ctx context.Context) (err error) {
		reply, err = c.post(ctx, credentials, region, form.Encode())
		return err
	})
	if err != nil {
		return instancePage{}, err
	}

	var page instancePage
	if err := xml.Unmarshal(reply, &page); err != nil {
		return instancePage{}, err
	}
	return page, nil
}

// withRetries runs attempt in the retry loop of the SDK's clients.
func withRetries(ctx context.Context, retryer sdk.Retryer, attempt func(context.Context) error) error {
	handler := middleware.FinalizeHandlerFunc(func(ctx context.Context, _ middleware.FinalizeInput) (
		middleware.FinalizeOutput, middleware.Metadata, error) {
		return middleware.FinalizeOutput{}, middleware.Metadata{}, attempt(ctx)
	})
	noRequest := func(any) any { return nil } // Each attempt builds its own.
	_, _, err := retry.NewAttemptMiddleware(retryer, noRequest).HandleFinalize(ctx, middleware.FinalizeInput{}, handler)
	return err
}

// post makes one attempt. Its errors have the types of the SDK's own, by which the retryer judges them.
func (c ec2Client) post(ctx context.Context, credentials sdk.Credentials, region, body string) ([]byte, error) {
	endpoint, err := c.endpoint(ctx, region)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	err = c.borrowed.HTTPSignerV4.SignHTTP(ctx, credentials, request, payloadHash(body), "ec2", region, time.Now())
	if err != nil {
		return nil, err
	}

	response, err := c.borrowed.HTTPClient.Do(request)
	if err != nil {
		return nil, &smithyhttp.RequestSendError{Err: err}
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxEC2Reply))
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return reply, nil
	}

	code := errorCodeIn(reply)
	if code == "" {
		code = fmt.Sprintf("HTTP %d", response.StatusCode)
	}
	return nil, &smithyhttp.ResponseError{
		Response: &smithyhttp.Response{Response: response},
		Err:      &smithy.GenericAPIError{Code: code},
	}
}
