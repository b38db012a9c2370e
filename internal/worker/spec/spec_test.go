package spec

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	instanceID = "i-0123456789abcdef0"
	trueID     = "aws:///us-east-2a/" + instanceID
	format1    = "../../../testdata/format-1"
)

var onEC2 = cloud.Instance{ID: instanceID, ProviderID: trueID}

func flags(t *testing.T, line string) []k3s.Flag {
	parsed, err := k3s.ParseFlags(strings.Fields(line))
	require.NoError(t, err)
	return parsed
}

func static(t *testing.T, extra string) Settings {
	text := "server: https://10.207.0.1:6443\ntoken: hunter2\n" + extra
	layer := settings.OfWorker().ParseFile([]byte(text), "f", "").Layer
	layer.Set(settings.WGConfig, "", sample.WGQuick)
	cfg, problems := ParseSettings(layer, nil)
	require.NoError(t, problems.Err())
	return cfg
}

func TestIdentityNeverChangesByItself(t *testing.T) {
	joined := state.Node{Name: "old", ProviderID: "k3s://old", UID: "u"}
	installed := func(id string) Facts {
		return Facts{Machine: Machine{UnitName: "n", UnitFlags: flags(t, "--kubelet-arg=provider-id="+id)}}
	}
	for name, c := range map[string]struct {
		settings string
		facts    Facts
		want     string
	}{
		"new on EC2":    {facts: Facts{Instance: onEC2}, want: instanceID + " " + trueID},
		"new elsewhere": {want: "host.example aws:///external/host-example"},
		"has a certificate": {
			facts: Facts{Instance: onEC2, Machine: Machine{CertName: "ip-1"}},
			want:  "ip-1 " + trueID,
		},
		"hostname changed": {facts: Facts{Saved: joined}, want: "old k3s://old"},
		"renamed by a setting": {
			settings: "node-name: new",
			facts:    Facts{Saved: joined},
			want:     "new aws:///external/new",
		},
		"left to k3s": {
			settings: "provider-id: None",
			facts:    Facts{Instance: onEC2},
			want:     instanceID + " ",
		},
		"installer's own":    {facts: installed("hcloud://7"), want: "n hcloud://7"},
		"installer's broken": {facts: installed("aws:////"), want: "n aws:///external/n"},
		"never got to join": {
			facts: Facts{Saved: state.Node{Name: "old", ProviderID: "x://y"}},
			want:  "host.example aws:///external/host-example",
		},
	} {
		c.facts.Machine.Hostname = "Host.Example"
		s, err := Make(static(t, c.settings), c.facts)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, s.Identity.Name+" "+string(s.Identity.ProviderID), name)
	}
	_, err := Make(static(t, ""), Facts{Machine: Machine{Hostname: "my_box"}})
	require.ErrorContains(t, err, `node-name (hostname): "my_box" is not a node name`)
}

func TestOnlyAMadeUpIDGivesWayToTheNodes(t *testing.T) {
	id, err := Identity{Name: "n", ProviderID: "aws:///external/n", Yields: true}.Reconcile("k3s://n")
	require.NoError(t, err)
	assert.Equal(t, k3sinstall.ProviderID("k3s://n"), id.ProviderID)
	_, err = Identity{Name: "n", ProviderID: trueID}.Reconcile("k3s://n")
	require.ErrorContains(t, err, "kubectl delete node n")
}

func TestOnlyAnotherInstancesIdentityCountsAsCloned(t *testing.T) {
	const other = "i-0fffffffffffffff0"
	others := state.Node{Version: 1, InstanceID: other}
	own := state.Node{Version: 1, InstanceID: instanceID}
	certified := Machine{CertName: other, CertNamesInstance: true}
	for name, c := range map[string]struct {
		facts Facts
		want  string
	}{
		"without a cloud there is no telling": {facts: Facts{Saved: others}},
		"another's state":                     {facts: Facts{Instance: onEC2, Saved: others}, want: other},
		"another's certificate":               {facts: Facts{Instance: onEC2, Machine: certified}, want: other},
		"its own state wins":                  {facts: Facts{Instance: onEC2, Machine: certified, Saved: own}},
		"a certificate for a hostname": {
			facts: Facts{Instance: onEC2, Machine: Machine{CertName: "ip-1"}},
		},
	} {
		c.facts.Machine.Hostname = "h"
		s, err := Make(static(t, ""), c.facts)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, s.ClonedFrom, name)
		if c.want != "" {
			assert.Equal(t, instanceID, s.Identity.Name, "%s: nothing of the other's is used", name)
		}
	}
}

func TestTheInstallersFlagsAreKeptOrNamed(t *testing.T) {
	unit := flags(t, "--token hunter2 --server https://10.207.0.1:6443 --node-ip 10.207.0.2 "+
		"--node-external-ip 198.51.100.1 --with-node-id --node-label tier=old,same=1,kept=1 --snapshotter native")
	cfg := static(t, "node-label: [tier=new, same=1]")
	s := Spec{Settings: cfg, KnownAccess: cfg.Static.access(), Identity: Identity{Name: "n"}}
	s.Machine.UnitFlags = unit
	agent := s.KnownAgent()
	notes := agent.Notes
	assert.Equal(t, flags(t, "--node-ip=10.207.0.2 --flannel-iface=wg0 --node-name=n --node-label=kept=1 "+
		"--snapshotter=native --node-label=tier=new,same=1"), agent.Flags)
	for i := range notes {
		notes[i], _, _ = strings.Cut(notes[i], " ")
	}
	want := []string{"--token", "--node-external-ip=198.51.100.1", "--with-node-id", "--node-label=tier=old"}
	assert.Equal(t, want, notes)
}

// The ready file outlives an upgrade of wgjoin, so a change in what is digested would restart k3s on every worker.
func TestTheLaunchIsDigestedAsInEveryRelease(t *testing.T) {
	s, err := Make(static(t, ""), Facts{Instance: onEC2, Machine: Machine{Binary: "/bin/k3s"}})
	require.NoError(t, err)
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text+"\n"))) }
	assert.Equal(t, state.Launch{
		Running: digest("/bin/k3s https://10.207.0.1:6443 " +
			"[--node-ip=10.207.0.2 --flannel-iface=wg0 --node-name=" + instanceID + "] 7 1420"),
		Joining: digest("hunter2 " + trueID),
	}, s.KnownAgent().Launch(7, 1420))
}

func FuzzSettings(f *testing.F) {
	f.Add(sample.Read(f, format1+host.WorkerConfig))
	f.Add(sample.Read(f, format1+"/user-data.yaml"))
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, problems := ParseSettings(settings.OfWorker().ParseFile(data, "f", "").Layer, nil)
		if len(cfg.WithMissing(problems)) == 0 && cfg.Static.Link != nil && cfg.Static.Token.Reveal() != "" {
			s := Spec{Settings: cfg, KnownAccess: cfg.Static.access(), Identity: Identity{Name: "n"}}
			_, err := s.KnownAgent().Env().Render()
			require.NoError(t, err, "settings that pass give an install env")
		}
	})
}
