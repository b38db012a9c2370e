package imds

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

const id = "i-0123456789abcdef0"

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func body(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestReadGivesEveryValue(t *testing.T) {
	mock := imdsmock.New(id+"\n").Set("public-ipv4", "198.51.100.4").Set("instance-life-cycle", "spot").
		Set("user-data", "\x1f\x8b\x00 ")
	instance, err := Read(t.Context(), serve(t, mock), nil)
	require.NoError(t, err)
	assert.Equal(t, Instance{
		ID: id, Zone: "us-east-2a", Region: "us-east-2", Type: "t3.medium", Spot: true,
		PublicIP: netip.MustParseAddr("198.51.100.4"), UserData: []byte("\x1f\x8b\x00 "),
	}, instance)
	assert.Equal(t, 1, mock.Asked("api/token"))
}

func TestNotFoundMeansNoPublicIPAndNoUserData(t *testing.T) {
	instance, err := Read(t.Context(), serve(t, imdsmock.New(id)), func(err error) { t.Error(err) })
	require.NoError(t, err)
	assert.False(t, instance.PublicIP.IsValid())
	assert.Empty(t, instance.UserData)
	assert.False(t, instance.Spot)
}

func TestEachFaultIsNamedAndRetriedUntilItEnds(t *testing.T) {
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a redirect was followed")
	}))
	for _, c := range []struct {
		path    string
		handler http.HandlerFunc
		want    string
	}{
		{path: "instance-id", handler: status(503), want: "instance-id: HTTP 503"},
		{path: "instance-id", handler: status(404), want: "instance-id: HTTP 404"},
		{path: "instance-id", handler: status(429), want: "instance-id: HTTP 429"},
		{path: "instance-id", handler: body(""), want: "instance-id: the reply is empty"},
		{path: "instance-id", handler: body("<html>"), want: `"<html>" is not a value`},
		{
			path:    "instance-id",
			handler: http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP,
			want:    "HTTP 307",
		},
		{path: "placement/availability-zone", handler: body("nova"), want: `"nova" is not a value`},
		{path: "placement/availability-zone", handler: body("use2-az1"), want: `"use2-az1" is not a value`},
		{path: "placement/region", handler: body("us-east-2'"), want: "is not a value"},
		{path: "instance-type", handler: body("t3.medium --x"), want: "is not a value"},
		{path: "public-ipv4", handler: status(500), want: "public-ipv4: HTTP 500"},
		{path: "public-ipv4", handler: body("404 - Not Found"), want: "is not a value"},
		{path: "user-data", handler: status(500), want: "user-data: HTTP 500"},
		{path: "user-data", handler: body(strings.Repeat("x", maxReply+1)), want: "longer than 64 KiB"},
		{path: "user-data", handler: hang, want: "no reply in time"},
		{
			path:    "api/token",
			handler: body(strings.Repeat("x", maxReply+1)),
			want:    "instance-id: the reply is longer than 64 KiB",
		},
		{
			path:    "api/token",
			handler: http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP,
			want:    "token got HTTP 307",
		},
		{path: "api/token", handler: status(400), want: "instance-id: the request for an IMDSv2 token got HTTP 400"},
		{path: "api/token", handler: status(503), want: "instance-id: the request for an IMDSv2 token got HTTP 503"},
		{path: "api/token", handler: status(403), want: "IMDSv2 token got HTTP 403"},
		{path: "api/token", handler: status(404), want: "IMDSv2 token got HTTP 404"},
	} {
		t.Run(c.want, func(t *testing.T) {
			mock := imdsmock.New(id).Set("public-ipv4", "198.51.100.4")
			mock.Fault(c.path, c.handler)
			var failures []error
			instance, err := Read(t.Context(), serve(t, mock), func(err error) {
				if c.path == "api/token" {
					assert.Zero(t, mock.Asked("instance-id"), "no IMDSv1")
				}
				failures = append(failures, err)
				mock.Fault(c.path, nil)
			})
			require.NoError(t, err)
			require.NotEmpty(t, failures)
			assert.ErrorContains(t, failures[0], c.want)
			assert.Equal(t, id, instance.ID)
			assert.True(t, instance.PublicIP.IsValid())
		})
	}
}

func TestAnExpiredTokenIsReplaced(t *testing.T) {
	mock := imdsmock.New(id)
	mock.Fault("instance-id", status(500))
	var once sync.Once
	instance, err := Read(t.Context(), serve(t, mock), func(error) {
		once.Do(mock.ExpireToken)
		mock.Fault("instance-id", nil)
	})
	require.NoError(t, err)
	assert.Equal(t, id, instance.ID)
}

func TestTheDeadlineGivesTheCauseAndNoIdentity(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	instance, err := Read(ctx, server.URL, func(error) { cancel() })
	require.ErrorContains(t, err, "\n  instance-id: connect: connection refused\n")
	assert.Zero(t, instance)
}

func TestPathsAreReadSideBySide(t *testing.T) {
	mock := imdsmock.New(id)
	var arrived sync.WaitGroup
	arrived.Add(2)
	for path, value := range map[string]string{"instance-id": id, "instance-type": "m7g.metal"} {
		arrive := sync.OnceFunc(arrived.Done)
		mock.Fault(path, func(w http.ResponseWriter, r *http.Request) {
			arrive()
			arrived.Wait()
			body(value)(w, r)
		})
	}
	_, err := Read(t.Context(), serve(t, mock), func(err error) { t.Error(err) })
	require.NoError(t, err)
}

func TestTheClientHasNoProxyAndIgnoresTheSDKsSwitches(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	assert.Nil(t, newClient("").transport.Proxy)
	assert.Equal(t, "http://169.254.169.254", newClient("").endpoint)
	_, err := Read(t.Context(), serve(t, imdsmock.New(id)), nil)
	require.NoError(t, err)
}

func TestAPassingFaultIsRetriedWithinTheAttempt(t *testing.T) {
	mock := imdsmock.New(id)
	mock.Fault("instance-id", func(w http.ResponseWriter, _ *http.Request) {
		mock.Fault("instance-id", nil)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	instance, err := Read(t.Context(), serve(t, mock), func(err error) { t.Error(err) })
	require.NoError(t, err)
	assert.Equal(t, id, instance.ID)
}

func TestOnlyALostTokenIsBlamedOnTheHopLimit(t *testing.T) {
	for path, hopLimit := range map[string]bool{"api/token": true, rolesPath: false} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			mock := imdsmock.New(id)
			mock.Fault(path, hang)
			_, err := RoleCredentials(t.Context(), serve(t, mock))
			require.True(t, fault.Has(err, fault.NoIMDS), err)
			assert.Equal(t, hopLimit, strings.Contains(err.Error(), "--http-put-response-hop-limit 2"), err)
		})
	}
}

func TestRoleCredentialsTellAMissingRoleFromAFault(t *testing.T) {
	want := aws.Credentials{AccessKeyID: "ASIA", SecretAccessKey: "hunter2", SessionToken: "session"}
	got, err := RoleCredentials(t.Context(), serve(t, imdsmock.New(id).SetRole(want)))
	require.NoError(t, err)
	assert.Equal(t, want, got)

	tests := []struct {
		path    string
		handler http.HandlerFunc
		want    string
	}{
		{path: rolesPath, handler: status(404), want: "this instance has no IAM role"},
		{path: rolesPath, handler: body("\n"), want: "this instance has no IAM role"},
		{path: rolesPath, handler: status(500), want: "HTTP 500"},
		{path: rolesPath, handler: body("../../user-data"), want: "is not a value"},
		{path: "api/token", handler: status(404), want: "IMDSv2 token got HTTP 404"},
		{path: rolesPath + "role", handler: body(`{"SecretAccessKey": "hunter2"}`), want: "its trust policy"},
	}
	for _, test := range tests {
		mock := imdsmock.New(id).SetRole(want)
		mock.Fault(test.path, test.handler)
		_, err := RoleCredentials(t.Context(), serve(t, mock))
		require.ErrorContains(t, err, test.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheVPCIsThatOfTheFirstInterface(t *testing.T) {
	mock := imdsmock.New(id).SetVPC("vpc-0a1b2c3d")
	vpc, err := VPC(t.Context(), serve(t, mock))
	require.NoError(t, err)
	assert.Equal(t, "vpc-0a1b2c3d", vpc)

	_, err = VPC(t.Context(), serve(t, mock.Set("mac", "../../../user-data")))
	require.ErrorContains(t, err, "is not a value")
}

func TestEC2IsRecognisedByItsFirmwareAlone(t *testing.T) {
	const (
		vendor = "class/dmi/id/sys_vendor"
		tag    = "class/dmi/id/board_asset_tag"
		bios   = "class/dmi/id/bios_version"
	)
	for name, c := range map[string]struct {
		files map[string]string
		want  bool
	}{
		"Nitro":       {files: map[string]string{vendor: "Amazon EC2\n"}, want: true},
		"asset tag":   {files: map[string]string{tag: id + "\n"}, want: true},
		"Xen by BIOS": {files: map[string]string{vendor: "Xen\n", bios: "4.11.amazon\n"}, want: true},
		"Xen by UUID": {
			files: map[string]string{"hypervisor/uuid": "EC2E1916-9099-7CAF-FD21-012345ABCDEF\n"},
			want:  true,
		},
		"another Xen": {
			files: map[string]string{vendor: "Xen\n", bios: "4.17\n", "hypervisor/uuid": "45e12aec\n"},
			want:  false,
		},
		"OpenStack": {
			files: map[string]string{vendor: "OpenStack Foundation\n", "class/dmi/id/product_uuid": "ec2a\n"},
			want:  false,
		},
		"Hetzner":          {files: map[string]string{vendor: "Hetzner\n"}, want: false},
		"no firmware data": {files: nil, want: false},
	} {
		sys := fstest.MapFS{}
		for path, text := range c.files {
			sys[path] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, onEC2(sys), name)
	}
}
