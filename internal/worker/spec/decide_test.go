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

func TestPodsEndOnlyIfTheServerConfirmsThatTheyAreAnothers(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	gone := k3sinstall.Cluster{Forgotten: true}
	rejected := k3sinstall.Cluster{Forgotten: true, Rejected: true}
	for name, c := range map[string]struct {
		certName string
		daysLeft int
		found    Situation
		want     Depth
	}{
		"all is well":  {certName: "n", daysLeft: 300, want: Keep},
		"a first join": {want: Keep},
		"a new name":   {certName: "old", daysLeft: 300, want: Forget},
		"its Node is gone": {
			certName: "n",
			daysLeft: 300,
			found:    Situation{Cluster: gone},
			want:     Forget,
		},
		"its Node is yet to be": {
			certName: "n",
			daysLeft: 300,
			found:    Situation{Cluster: gone, Starting: true},
			want:     Keep,
		},
		"a 401 alone": {
			certName: "n",
			daysLeft: 300,
			found:    Situation{Cluster: rejected},
			want:     Restart,
		},
		"a server that is new": {
			certName: "n",
			daysLeft: 300,
			found:    Situation{Cluster: rejected, OtherCA: true},
			want:     Forget,
		},
		"a CA that is new": {
			certName: "n",
			daysLeft: 300,
			found:    Situation{OtherCA: true},
			want:     Restart,
		},
		"another pod range": {
			certName: "n",
			daysLeft: 300,
			found:    Situation{StalePods: true},
			want:     ClearPods,
		},
		"an old certificate":     {certName: "n", daysLeft: 40, want: Restart},
		"an expired certificate": {certName: "n", daysLeft: -1, want: Restart},
	} {
		s := Spec{Identity: Identity{Name: "n"}}
		s.Machine = Machine{CertName: c.certName, CertExpires: now.AddDate(0, 0, c.daysLeft)}
		assert.Equal(t, c.want, s.Remedy(c.found, now).Depth, name)
	}
}

func TestAnIdentityIsDoubtedUnlessItIsKnownToBeThisMachines(t *testing.T) {
	instance := state.Node{Version: 1, InstanceID: "i-a"}
	vps := state.Node{Version: 1, Hardware: "a"}
	for name, c := range map[string]struct {
		saved   state.Node
		here    Here
		doubted bool
	}{
		"the same instance": {saved: instance, here: Here{InstanceID: "i-a"}},
		"another instance": {
			saved:   instance,
			here:    Here{InstanceID: "i-b", JoinedAs: "i-a"},
			doubted: true,
		},
		"no IMDS, but this boot's join":  {saved: instance, here: Here{JoinedAs: "i-a"}},
		"no IMDS, and no join":           {saved: instance, doubted: true},
		"the same hardware":              {saved: vps, here: Here{Hardware: "a"}},
		"other hardware":                 {saved: vps, here: Here{Hardware: "b"}, doubted: true},
		"state from before that is kept": {saved: state.Node{Version: 1}, here: Here{Hardware: "b"}},
		"damaged state":                  {doubted: true},
	} {
		assert.Equal(t, c.doubted, c.here.Doubt(c.saved) != "", name)
	}
}

func TestOnlyAnExternalIPThatWgjoinSetIsRemoved(t *testing.T) {
	const address = "198.51.100.4"
	var ec2, vps, fromConfig Spec
	ec2.Instance.ID = "i-a"
	fromConfig.Instance.ID = "i-a"
	fromConfig.Machine.K3sConfig = []k3s.Setting{{Flag: k3s.Flag{Name: k3s.FlagNodeExternalIP, Value: address}}}
	assert.True(t, ec2.OwnsExternalIP(address))
	assert.False(t, fromConfig.OwnsExternalIP(address))
	assert.False(t, vps.OwnsExternalIP(address), "the operator has annotated the Node")
	vps.Saved.ExternalIP = netip.MustParseAddr(address)
	assert.True(t, vps.OwnsExternalIP(address))
}
