package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"

	"github.com/wgjoin/wgjoin/internal/cloud"
)

// The one call to EC2 is made by hand: the SDK's client takes longer to compile than all the rest.

const (
	describeInstances action = "ec2:DescribeInstances"
	// maxFilterValues is EC2's limit.
	maxFilterValues = 200
	maxEC2Reply     = 32 << 20
)

type instancePage struct {
	XMLName   xml.Name `xml:"DescribeInstancesResponse"`
	Instances []struct {
		ID    string `xml:"instanceId"`
		State string `xml:"instanceState>name"`
	} `xml:"reservationSet>item>instancesSet>item"`
	Next string `xml:"nextToken"`
}

func stateNamed(name string) cloud.InstanceState {
	switch name {
	case "pending", "running":
		return cloud.Running
	case "stopping", "stopped":
		return cloud.Stopped
	case "shutting-down", "terminated":
		return cloud.Terminated
	}
	return cloud.Unknown
}

// describeInstances asks by a filter, since one unknown ID would fail a request that names them.
func (f *fleet) describeInstances(ctx context.Context, region string, ids []string) (
	map[string]cloud.InstanceState, error) {
	states := map[string]cloud.InstanceState{}
	for batch := range slices.Chunk(ids, maxFilterValues) {
		form := url.Values{"Action": {"DescribeInstances"}, "Version": {"2016-11-15"}, "Filter.1.Name": {"instance-id"}}
		for i, id := range batch {
			form.Set(fmt.Sprint("Filter.1.Value.", i+1), id)
		}
		for more := true; more; {
			var page instancePage
			send := func(as sdk.Credentials) error { return f.askEC2(ctx, as, region, form, &page) }
			if err := f.call(ctx, describeInstances, send); err != nil {
				return states, err
			}
			for _, found := range page.Instances {
				states[found.ID] = stateNamed(found.State)
			}
			more = page.Next != "" && page.Next != form.Get("NextToken")
			form.Set("NextToken", page.Next)
		}
	}
	return states, nil
}

// ec2Endpoint follows AWS_ENDPOINT_URL_EC2, AWS_ENDPOINT_URL and their twins in the config file, as a client would.
func (f *fleet) ec2Endpoint(ctx context.Context, region string) string {
	type source interface {
		GetServiceBaseEndpoint(ctx context.Context, service string) (string, bool, error)
	}
	for _, each := range f.config.ConfigSources {
		if s, ok := each.(source); ok {
			if endpoint, found, _ := s.GetServiceBaseEndpoint(ctx, "EC2"); found { // None of the SDK's sources fails.
				return endpoint
			}
		}
	}
	return cmp.Or(sdk.ToString(f.config.BaseEndpoint), "https://"+Host("ec2", region))
}

func (f *fleet) askEC2(ctx context.Context, as sdk.Credentials, region string, form url.Values,
	page *instancePage) error {
	body, endpoint := form.Encode(), strings.TrimSuffix(f.ec2Endpoint(ctx, region), "/")+"/"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	if err := v4.NewSigner().SignHTTP(ctx, as, request, sum, "ec2", region, time.Now()); err != nil {
		return err
	}
	response, err := f.config.HTTPClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxEC2Reply))
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return xml.Unmarshal(reply, page)
	}
	refusal := &smithy.GenericAPIError{Code: fmt.Sprint("HTTP ", response.StatusCode)}
	if code := errorCodeForm.FindSubmatch(reply); code != nil {
		refusal.Code = string(code[1])
	}
	return refusal
}
