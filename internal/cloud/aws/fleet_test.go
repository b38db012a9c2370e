package aws

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/lab/awsmock"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

func configFor(aws http.Handler, region string) sdk.Config {
	return sdk.Config{
		Region:           region,
		HTTPClient:       &http.Client{Transport: sample.InProcess{Handler: aws}},
		RetryMaxAttempts: 1,
		Credentials:      credentials.NewStaticCredentialsProvider("AKIA", "secret", "hunter2"),
	}
}

func fleetOf(t *testing.T, aws http.Handler) *fleet {
	f, err := newFleet(t.Context(), configFor(aws, "us-east-1"), "")
	require.NoError(t, err)
	return f
}

func numbered(zone string, number int) (string, k3sinstall.ProviderID) {
	id := fmt.Sprintf("i-%017x", number)
	return id, k3sinstall.EC2ProviderID(zone, id)
}

func TestStatesAreAskedInBatchesAndPagesOfEachRegion(t *testing.T) {
	mock := &awsmock.Mock{}
	want := cloud.States{}
	var ids []k3sinstall.ProviderID
	for i := range 450 {
		_, id := numbered("us-west-2-lax-1a", 100+i)
		ids = append(ids, id)
	}
	for i, c := range []struct {
		name  string
		state cloud.InstanceState
	}{
		{
			name:  "pending",
			state: cloud.Running}, {name: "running",
			state: cloud.Running}, {name: "stopping",
			state: cloud.Stopped}, {name: "stopped",
			state: cloud.Stopped,
		},
		{
			name:  "shutting-down",
			state: cloud.Terminated}, {name: "terminated",
			state: cloud.Terminated}, {name: "novel",
			state: ""}, {name: "",
			state: "",
		},
	} {
		instance, id := numbered("cn-north-1a", i)
		ids = append(ids, id)
		if c.state != cloud.Unknown {
			want[id] = c.state
		}
		mock.SetState(instance, c.name)
	}
	states, err := fleetOf(t, mock).States(t.Context(), append(ids, "aws:///external/home"))
	require.NoError(t, err)
	assert.Equal(t, want, states)
	hosts := map[string]int{}
	for _, call := range mock.Calls("") {
		hosts[call.Host]++
	}
	assert.Equal(t, map[string]int{"ec2.us-west-2.amazonaws.com": 3, "ec2.cn-north-1.amazonaws.com.cn": 4}, hosts)
}

func TestAFailedPageLeavesOutWhatItWouldHaveHad(t *testing.T) {
	mock := &awsmock.Mock{}
	var ids []k3sinstall.ProviderID
	for i := range 3 {
		instance, id := numbered("us-east-2a", i)
		mock.SetState(instance, "terminated")
		ids = append(ids, id)
	}
	throttled := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mock.ServeHTTP(w, r)
		mock.Refuse("DescribeInstances", "RequestLimitExceeded")
	})
	states, err := fleetOf(t, throttled).States(t.Context(), ids)
	require.ErrorContains(t, err, "RequestLimitExceeded")
	assert.NotContains(t, err.Error(), "hunter2")
	assert.Equal(t, cloud.States{ids[0]: cloud.Terminated, ids[1]: cloud.Terminated}, states)

	portal := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html></html>") })
	states, err = fleetOf(t, portal).States(t.Context(), ids)
	require.Error(t, err)
	assert.Empty(t, states)
}

func TestOnlyAnInstanceOfAKnownRegionIsCovered(t *testing.T) {
	for id, want := range map[k3sinstall.ProviderID]bool{
		"aws:///us-gov-west-1a/i-01234567": true, "aws:///us-east-1-wl1-bos-wlz-1/i-0123456789abcdef0": true,
		"aws:///external/i-01234567": false, "aws:///s3-east-1a/i-01234567": false, "aws:///us-east-1a/home": false,
		"k3s://i-01234567": false, "": false,
	} {
		assert.Equal(t, want, fleetOf(t, nil).Covers(id), id)
	}
}

func TestAReleaseIsDoneOnceTheHookHasWaitedOrNeverWill(t *testing.T) {
	mock := &awsmock.Mock{}
	instance, id := numbered("us-east-2a", 1)
	release := func() string { return fmt.Sprint(fleetOf(t, mock).Release(t.Context(), id)) }
	assert.Equal(t, "true <nil>", release(), "it is in no group")
	mock.SetState(instance, "running")
	assert.Equal(t, "false <nil>", release())
	mock.Hold(instance)
	mock.Refuse("CompleteLifecycleAction", "Throttling")
	assert.Contains(t, release(), "false AWS refuses autoscaling:CompleteLifecycleAction")
	mock.Refuse("CompleteLifecycleAction", "AccessDenied")
	assert.Contains(t, release(), "true AWS does not allow autoscaling:CompleteLifecycleAction")
	mock.Refuse("CompleteLifecycleAction", "")
	assert.Equal(t, "true <nil>", release())
	assert.False(t, mock.Holds(instance))
}

func TestTheCheckNamesEachMissingRightAndReleasesNobody(t *testing.T) {
	mock := &awsmock.Mock{}
	instance, id := numbered("us-east-2a", 1)
	f := fleetOf(t, mock)
	ids := []k3sinstall.ProviderID{id}
	mock.SetState(instance, "running")
	mock.Hold(instance)
	mock.Refuse("DescribeInstances", "UnauthorizedOperation")
	mock.Refuse("CompleteLifecycleAction", "AccessDenied")
	_, err := f.Check(t.Context(), ids)
	require.ErrorContains(t, err, "allow autoscaling:CompleteLifecycleAction, nor ec2:DescribeInstances")

	mock.Refuse("DescribeInstances", "")
	mock.Refuse("CompleteLifecycleAction", "")
	_, err = f.Check(t.Context(), nil)
	require.ErrorContains(t, err, "CompleteLifecycleAction", "with no member, the last call counts")
	_, err = f.Check(t.Context(), ids)
	require.NoError(t, err)
	assert.True(t, mock.Holds(instance))
}

// clearAWSSettings hides the machine's own settings from the SDK until the test ends.
func clearAWSSettings(t *testing.T) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

func TestAHubOffEC2NeverAsksIMDSForCredentials(t *testing.T) {
	clearAWSSettings(t)
	_, err := NewFleet(t.Context(), WebIdentity{})
	assert.Equal(t, !imds.OnEC2(), errors.Is(err, ErrNoCredentials))
}

func TestTheHomeRegionIsInTheRolesPartition(t *testing.T) {
	for role, want := range map[string]string{
		"":                                      "us-east-1",
		"arn:aws:iam::123456789012:role/a/hub":  "us-east-1",
		"arn:aws-cn:iam::123456789012:role/hub": "cn-north-1",
	} {
		assert.Equal(t, want, WebIdentity{Role: role}.homeRegion(), role)
	}
}
