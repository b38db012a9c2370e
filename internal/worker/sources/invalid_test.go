package sources

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

func TestBrokenUserDataNamesItsHubHoweverItWasSaved(t *testing.T) {
	a := protocol.NewKeys().Fingerprint()
	b := protocol.NewKeys().Fingerprint()
	refusal := fault.Problems{{Field: "user data", Message: "is no YAML"}}
	broken := fmt.Sprintf("#cloud-config\nwgjoin:\n\thub: \"vps.test:51900\"\n  hub-fingerprnt: [%s, '%s']\n  [\n",
		a, b)
	for form, data := range sample.Saved(broken) {
		err := withHub(refusal, spec.Settings{}, cloud.Instance{ID: "i-1", UserData: data})
		found, ok := errors.AsType[*InvalidSettings](err)
		require.True(t, ok, form)
		assert.Equal(t, []string{"vps.test:51900"}, found.Hubs, form)
		assert.Equal(t, []protocol.Fingerprint{a, b}, found.Fingerprints, form)
		assert.Equal(t, "i-1", found.Name, form)
	}
	others := cloud.Instance{UserData: fmt.Appendf(nil, "#cloud-config\nhub: jupyter\nimage: hub.test/x@%s\n", a)}
	assert.Equal(t, refusal, withHub(refusal, spec.Settings{}, others))
}

func TestBrokenUserDataNamesSeveralHubsInAnyOfYAMLsForms(t *testing.T) {
	for _, value := range []string{
		`"a.test,[2001:db8::1]:1"`, `[a.test, "[2001:db8::1]:1"] # b.test`, "\n  - a.test\n  - '[2001:db8::1]:1'",
	} {
		data := fmt.Appendf(nil, "wgjoin:\n hub: %s\n hub-fingerprint: %s\n[", value, protocol.NewKeys().Fingerprint())
		refusal := withHub(fault.Problems{{Field: "f"}}, spec.Settings{}, cloud.Instance{UserData: data})
		found, ok := errors.AsType[*InvalidSettings](refusal)
		require.True(t, ok, value)
		assert.Equal(t, []string{"a.test:51820", "[2001:db8::1]:1"}, found.Hubs, value)
	}
}

func FuzzWithHub(f *testing.F) {
	f.Add([]byte("wgjoin:\n hub: a.test\n hub-fingerprint: " + protocol.NewKeys().Fingerprint()))
	f.Fuzz(func(t *testing.T, data []byte) {
		err := withHub(fault.Problems{{Field: "f"}}, spec.Settings{}, cloud.Instance{UserData: data})
		assert.Equal(t, fault.Invalid, fault.From(err).Kind)
	})
}
