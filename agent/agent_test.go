package agent

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

var onEC2 = &imds.Instance{ID: "i-0123456789abcdef0", Zone: "us-east-2a", Region: "us-east-2", Type: "t3.medium"}

const trueID = "aws:///us-east-2a/i-0123456789abcdef0"

func flags(t *testing.T, line string) []k3s.Flag {
	parsed, err := k3s.ParseFlags(strings.Fields(line))
	require.NoError(t, err)
	return parsed
}

func staticConfig(t *testing.T, extra string) *config {
	layer := settings.OfWorker().ParseFile([]byte("server: https://10.207.0.1:6443\ntoken: hunter2\n"+extra), "f", "").Layer
	layer.Set(settings.WGConfig, "", sample.WGQuick)
	cfg, problems := parseConfig(layer, nil)
	require.NoError(t, problems.Err())
	return cfg
}

func TestIdentityNeverChangesByItself(t *testing.T) {
	joined := state{NodeName: "old", ProviderID: "k3s://old", NodeUID: "u"}
	for name, c := range map[string]struct {
		settings string
		instance *imds.Instance
		machine  machine
		saved    state
		want     [2]string
	}{
		"new on EC2":            {instance: onEC2, want: [2]string{onEC2.ID, trueID}},
		"new elsewhere":         {want: [2]string{"host.example", "aws:///external/host-example"}},
		"has a certificate":     {instance: onEC2, machine: machine{certName: "ip-1"}, want: [2]string{"ip-1", trueID}},
		"hostname changed":      {saved: joined, want: [2]string{"old", "k3s://old"}},
		"never got to join":     {saved: state{NodeName: "old", ProviderID: "x://y"}, want: [2]string{"host.example", "aws:///external/host-example"}},
		"renamed by a setting":  {settings: "node-name: new", saved: joined, want: [2]string{"new", "aws:///external/new"}},
		"left to k3s":           {settings: "provider-id: None", instance: onEC2, want: [2]string{onEC2.ID, ""}},
		"installer's own":       {machine: machine{unitName: "n", unitFlags: flags(t, "--kubelet-arg=provider-id=hcloud://7")}, want: [2]string{"n", "hcloud://7"}},
		"installer's is broken": {machine: machine{unitName: "n", unitFlags: flags(t, "--kubelet-arg=provider-id=aws:////")}, want: [2]string{"n", "aws:///external/n"}},
	} {
		cfg := staticConfig(t, c.settings)
		cfg.instance = c.instance
		id, err := decideIdentity(cfg, &c.machine, c.saved, "Host.Example")
		require.NoError(t, err, name)
		assert.Equal(t, c.want, [2]string{id.name, string(id.providerID)}, name)
	}
	_, err := decideIdentity(staticConfig(t, ""), &machine{}, state{}, "my_box")
	require.ErrorContains(t, err, `node-name (hostname): "my_box" is not a node name`)
}

func TestOnlyAMadeUpIDGivesWayToTheNodes(t *testing.T) {
	id := identity{name: "n", providerID: "aws:///external/n", yields: true}
	require.NoError(t, id.meet("k3s://n"))
	assert.Equal(t, k3sinstall.ProviderID("k3s://n"), id.providerID)
	require.ErrorContains(t, (&identity{name: "n", providerID: trueID}).meet("k3s://n"), "kubectl delete node n")
}

func TestOnlyAnotherInstancesIdentityCountsAsCloned(t *testing.T) {
	const other = "i-0fffffffffffffff0"
	cfg := staticConfig(t, "")
	assert.Empty(t, clonedFrom(cfg, &machine{}, state{Version: 1, InstanceID: other}), "without IMDS there is no telling")
	cfg.instance = onEC2
	assert.Equal(t, other, clonedFrom(cfg, &machine{}, state{Version: 1, InstanceID: other}))
	assert.Equal(t, other, clonedFrom(cfg, &machine{certName: other}, state{}))
	assert.Empty(t, clonedFrom(cfg, &machine{certName: other}, state{Version: 1, InstanceID: onEC2.ID}))
	assert.Empty(t, clonedFrom(cfg, &machine{certName: "ip-1"}, state{}))
}

func TestTheInstallersFlagsAreKeptOrNamed(t *testing.T) {
	cfg := staticConfig(t, "node-label: [tier=new, same=1]")
	j := &join{config: cfg, access: cfg.static, identity: identity{name: "n"}, machine: &machine{unitFlags: flags(t,
		"--token hunter2 --server https://10.207.0.1:6443 --node-ip 10.207.0.2 --node-external-ip 198.51.100.1 --with-node-id "+
			"--node-label tier=old,same=1,kept=1 --snapshotter native")}}
	all, notes := j.agentFlags()
	assert.Equal(t, flags(t, "--node-ip=10.207.0.2 --flannel-iface=wg0 --node-name=n --node-label=kept=1 --snapshotter=native --node-label=tier=new,same=1"), all)
	for i := range notes {
		notes[i], _, _ = strings.Cut(notes[i], " ")
	}
	assert.Equal(t, []string{"--token", "--node-external-ip=198.51.100.1", "--with-node-id", "--node-label=tier=old"}, notes)
}

func TestANodeIsReadyOnlyInThisBootAndAtOurAddress(t *testing.T) {
	address := netip.MustParseAddr("10.207.0.2")
	here := []netip.Addr{address}
	require.NoError(t, judgeNode(&kube.Node{Ready: true, Addresses: here}, "n", address))
	for want, node := range map[string]kube.Node{
		"since this machine booted": {Ready: true, Addresses: here, BootID: "earlier"},
		"is not Ready\n  no CNI":    {Addresses: here, Reason: "no CNI"},
		"tainted as uninitialized":  {Ready: true, Addresses: here, Uninitialized: true},
		"not 10.207.0.2":            {Ready: true, Addresses: []netip.Addr{address.Next()}},
	} {
		require.ErrorContains(t, judgeNode(&node, "n", address), want)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(sample.Read(f, format1+configFile))
	f.Add(sample.Read(f, format1+"/user-data.yaml"))
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, problems := parseConfig(settings.OfWorker().ParseFile(data, "f", "").Layer, nil)
		if len(cfg.withMissing(problems)) == 0 && !cfg.enrols() && cfg.static.tunnel != nil && cfg.static.token.Reveal() != "" {
			_, err := (&join{config: cfg, access: cfg.static, identity: identity{name: "n"}, machine: &machine{}}).env().Render()
			require.NoError(t, err, "settings that pass give an install env")
		}
	})
}
