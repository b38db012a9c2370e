package spec

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

func TestPodsEndOnlyOnTheServersWordThatTheyAreAnothers(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	gone, rejected := k3sinstall.Cluster{Forgotten: true}, k3sinstall.Cluster{Forgotten: true, Rejected: true}
	for name, c := range map[string]struct {
		certName string
		daysLeft int
		found    Situation
		want     Depth
	}{
		"all is well":            {"n", 300, Situation{}, Keep},
		"a first join":           {"", 0, Situation{}, Keep},
		"a new name":             {"old", 300, Situation{}, Forget},
		"its Node is gone":       {"n", 300, Situation{Cluster: gone}, Forget},
		"its Node is yet to be":  {"n", 300, Situation{Cluster: gone, Starting: true}, Keep},
		"a 401 alone":            {"n", 300, Situation{Cluster: rejected}, Restart},
		"a server that is new":   {"n", 300, Situation{Cluster: rejected, OtherCA: true}, Forget},
		"a CA that is new":       {"n", 300, Situation{OtherCA: true}, Restart},
		"another pod range":      {"n", 300, Situation{StalePods: true}, ClearPods},
		"an old certificate":     {"n", 40, Situation{}, Restart},
		"an expired certificate": {"n", -1, Situation{}, Restart},
	} {
		s := Spec{Identity: Identity{Name: "n"}}
		s.Machine = Machine{CertName: c.certName, CertExpires: now.AddDate(0, 0, c.daysLeft)}
		assert.Equal(t, c.want, s.Remedy(c.found, now).Depth, name)
	}
}

func TestAnIdentityIsDoubtedUnlessItIsKnownToBeThisMachines(t *testing.T) {
	instance, vps := state.Node{Version: 1, InstanceID: "i-a"}, state.Node{Version: 1, Hardware: "a"}
	for name, c := range map[string]struct {
		saved   state.Node
		here    Here
		doubted bool
	}{
		"the same instance":              {instance, Here{InstanceID: "i-a"}, false},
		"another instance":               {instance, Here{InstanceID: "i-b", JoinedAs: "i-a"}, true},
		"no IMDS, but this boot's join":  {instance, Here{JoinedAs: "i-a"}, false},
		"no IMDS, and no join":           {instance, Here{}, true},
		"the same hardware":              {vps, Here{Hardware: "a"}, false},
		"other hardware":                 {vps, Here{Hardware: "b"}, true},
		"state from before that is kept": {state.Node{Version: 1}, Here{Hardware: "b"}, false},
		"damaged state":                  {state.Node{}, Here{}, true},
	} {
		assert.Equal(t, c.doubted, c.here.Doubt(c.saved) != "", name)
	}
}

func TestOnlyAnExternalIPThatWgjoinSetIsRemoved(t *testing.T) {
	const address = "198.51.100.4"
	var ec2, vps, fromConfig Spec
	ec2.Instance.ID, fromConfig.Instance.ID = "i-a", "i-a"
	fromConfig.Machine.K3sConfig = []k3s.Setting{{Flag: k3s.Flag{Name: k3s.FlagNodeExternalIP, Value: address}}}
	assert.True(t, ec2.OwnsExternalIP(address))
	assert.False(t, fromConfig.OwnsExternalIP(address))
	assert.False(t, vps.OwnsExternalIP(address), "the operator has annotated the Node")
	vps.Saved.ExternalIP = netip.MustParseAddr(address)
	assert.True(t, vps.OwnsExternalIP(address))
}
