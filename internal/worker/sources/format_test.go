package sources

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

const format1 = "../../../testdata/format-1"

func TestAnEnrolmentOfFormat1GivesItsAccess(t *testing.T) {
	saved, err := state.ReadEnrolment(format1)
	require.NoError(t, err)
	access, err := spec.LeasedAccess(saved, 1380)
	require.NoError(t, err)
	assert.Equal(t, "10.207.0.2 1380", fmt.Sprint(access.Link.Address(), access.Link.MTU))
}

func TestAConfigOfFormat1MeansTheSame(t *testing.T) {
	s := Open(settings.Input{Root: format1})
	cfg, problems := s.Resolve(s.File())
	require.NoError(t, cfg.WithMissing(problems).Err())
	assert.Equal(t, "https://10.207.0.1:6443 abcdef.0123456789abcdef 10.207.0.2 1380\n",
		fmt.Sprintln(cfg.Static.Server, cfg.Static.Token.Reveal(), cfg.Static.Link.Address(), cfg.Static.Link.MTU))
	assert.Equal(t, "wg1 none http://127.0.0.1:1338 home aws:///external/home 198.51.100.4\n",
		fmt.Sprintln(cfg.Interface, cfg.Cloud, cfg.IMDSEndpoint, cfg.NodeName, *cfg.ProviderID, *cfg.ExternalIP))
	assert.Equal(t, "[--node-label=pool=batch --node-taint=spot=true:NoSchedule --kubelet-arg=max-pods=50 "+
		"--snapshotter=native]", fmt.Sprint(cfg.Flags))
	assert.Equal(t, "v1.34.3+k3s1 v1.34 false true true 1m30s\n", fmt.Sprintln(
		cfg.Release.Version, cfg.Release.Channel, cfg.Firewall, cfg.StartK3s, cfg.DrainOnRebalance, cfg.DrainTimeout))
}

func TestUserDataOfFormat1MeansTheSame(t *testing.T) {
	cfg, problems := Open(settings.Input{}).Resolve(settings.ParseUserData(sample.Read(t, format1+"/user-data.yaml")))
	require.NoError(t, cfg.WithMissing(problems).Err())
	assert.Equal(t, "aws [vps.example.com:51820] [sha256:"+strings.Repeat("0", 64)+"]\n",
		fmt.Sprintln(cfg.Cloud, cfg.Hubs, cfg.Fingerprints))
	assert.NotEmpty(t, cfg.Invite.ID)
}

func TestOnlyUserDataMayNameAFileThatIsNotHere(t *testing.T) {
	for text, valid := range map[string]bool{
		"#cloud-config\nwgjoin:\n  token-file: /no/such\n": true, "token-file: /no/such\n": false,
	} {
		in := settings.Input{Root: t.TempDir(), Config: filepath.Join(t.TempDir(), "f.yaml")}
		require.NoError(t, os.WriteFile(in.Config, []byte(text), 0o600))
		in.Given = settings.Layer{}
		in.Given.Set(settings.Server, "", "https://10.207.0.1:6443")
		result := Open(in).Validate()
		isToken := func(p fault.Problem) bool { return p.Field == string(settings.TokenFile) }
		assert.Equal(t, valid, !slices.ContainsFunc(result.Problems, isToken), "%q: %v", text, result)
	}
}
