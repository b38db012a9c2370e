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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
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
		{"instance-id", status(503), "instance-id: HTTP 503"},
		{"instance-id", status(404), "instance-id: HTTP 404"},
		{"instance-id", status(429), "instance-id: HTTP 429"},
		{"instance-id", body(""), "instance-id: the reply is empty"},
		{"instance-id", body("<html>"), `"<html>" is not a value`},
		{"instance-id", http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP, "HTTP 307"},
		{"placement/availability-zone", body("nova"), `"nova" is not a value`},
		{"placement/availability-zone", body("use2-az1"), `"use2-az1" is not a value`},
		{"placement/region", body("us-east-2'"), "is not a value"},
		{"instance-type", body("t3.medium --x"), "is not a value"},
		{"public-ipv4", status(500), "public-ipv4: HTTP 500"},
		{"public-ipv4", body("404 - Not Found"), "is not a value"},
		{"user-data", status(500), "user-data: HTTP 500"},
		{"user-data", body(strings.Repeat("x", maxReply+1)), "longer than 64 KiB"},
		{"user-data", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "no reply in time"},
		{"api/token", status(403), "IMDSv2 token got HTTP 403"},
		{"api/token", status(404), "IMDSv2 token got HTTP 404"},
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

func TestEveryKindOfZoneRegionAndTypeIsAccepted(t *testing.T) {
	for _, zone := range []string{
		"us-east-1a", "us-gov-west-1b", "cn-northwest-1c", "us-west-2-lax-1a", "us-east-1-wl1-bos-wlz-1",
		"eusc-de-east-1a", "ap-southeast-10a",
	} {
		assert.Regexp(t, zoneForm, zone)
	}
	for _, region := range []string{"us-east-1", "us-gov-west-1", "us-isob-east-1", "eusc-de-east-1"} {
		assert.Regexp(t, ec2name.Region, region)
	}
	for _, kind := range []string{
		"t3.micro", "u-6tb1.112xlarge", "m7i-flex.large", "c7i.metal-24xl", "p6e-gb200.36xlarge",
	} {
		assert.Regexp(t, typeForm, kind)
	}
}

func TestEC2IsRecognisedByItsFirmwareAlone(t *testing.T) {
	const vendor, tag, bios = "class/dmi/id/sys_vendor", "class/dmi/id/board_asset_tag", "class/dmi/id/bios_version"
	for name, c := range map[string]struct {
		files map[string]string
		want  bool
	}{
		"Nitro":       {map[string]string{vendor: "Amazon EC2\n"}, true},
		"asset tag":   {map[string]string{tag: id + "\n"}, true},
		"Xen by BIOS": {map[string]string{vendor: "Xen\n", bios: "4.11.amazon\n"}, true},
		"Xen by UUID": {map[string]string{"hypervisor/uuid": "EC2E1916-9099-7CAF-FD21-012345ABCDEF\n"}, true},
		"another Xen": {map[string]string{vendor: "Xen\n", bios: "4.17\n", "hypervisor/uuid": "45e12aec\n"}, false},
		"OpenStack": {
			map[string]string{vendor: "OpenStack Foundation\n", "class/dmi/id/product_uuid": "ec2a\n"}, false,
		},
		"Hetzner":          {map[string]string{vendor: "Hetzner\n"}, false},
		"no firmware data": {nil, false},
	} {
		sys := fstest.MapFS{}
		for path, text := range c.files {
			sys[path] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, onEC2(sys), name)
	}
}
