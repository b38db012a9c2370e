package host

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	ownUnits     = "/etc/systemd/system/"
	packageUnits = "/usr/lib/systemd/system/"
	wanted       = "/etc/systemd/system/multi-user.target.wants/"
)

func runs(command string) string { return "[Service]\nExecStart=" + command + "\n" }

func TestAUnitThatStartsK3sIsFoundWhateverItsName(t *testing.T) {
	agent := runs("/usr/local/bin/k3s agent")
	script := "#!/bin/sh\nexec /usr/local/bin/k3s server --disable traefik\n"
	tests := map[string]struct {
		files files
		want  []K3sUnit
	}{
		"not enabled":  {files: files{ownUnits + "node.service": agent}},
		"wgjoin's own": {files: files{ownUnits + "wgjoin.service": agent, wanted + "wgjoin.service": ""}},
		"not k3s":      {files: files{ownUnits + "web.service": runs("/usr/bin/nginx"), wanted + "web.service": ""}},
		"of a package": {files: files{packageUnits + "node.service": agent, wanted + "node.service": ""}},
		"enabled twice": {
			files: files{
				ownUnits + "node.service":                   agent,
				wanted + "node.service":                     "",
				ownUnits + "a.target.requires/node.service": "",
			},
			want: []K3sUnit{{Unit: "node.service", Role: k3s.RoleAgent}},
		},
		"of a package, and named for k3s": {
			files: files{packageUnits + "k3s-node.service": agent, wanted + "k3s-node.service": ""},
			want:  []K3sUnit{{Unit: "k3s-node.service", Role: k3s.RoleAgent}},
		},
		"an instance of a template": {
			files: files{ownUnits + "node@.service": agent, wanted + "node@a.service": ""},
			want:  []K3sUnit{{Unit: "node@a.service", Role: k3s.RoleAgent}},
		},
		"a shell and its script": {
			files: files{
				ownUnits + "c.service": runs("/bin/sh /opt/run"),
				wanted + "c.service":   "",
				"/opt/run":             script,
			},
			want: []K3sUnit{{Unit: "c.service", Role: k3s.RoleServer}},
		},
		"a program too large for a script": {
			files: files{
				ownUnits + "c.service": runs("/opt/run"),
				wanted + "c.service":   "",
				"/opt/run":             script + strings.Repeat("\n", maxScript),
			},
		},
		"k3s.service with a wrapper": {
			files: files{ownUnits + "k3s.service": runs("/opt/wrapper"), wanted + "k3s.service": ""},
			want:  []K3sUnit{{Unit: systemd.K3sServer, Role: k3s.RoleServer}},
		},
	}
	for name, test := range tests {
		assert.Equal(t, test.want, K3sUnits(rootWith(t, test.files)), name)
	}
}

func rootThatRuns(t *testing.T, commands map[string]string) Root {
	content := files{}
	for unit, command := range commands {
		content[ownUnits+unit] = runs(command)
		content[wanted+unit] = ""
	}
	return rootWith(t, content)
}

func TestTheServersUnitIsK3sServiceUnlessOneOtherAloneStartsIt(t *testing.T) {
	root := rootThatRuns(t, map[string]string{"node.service": "/usr/bin/k3s agent"})
	assert.False(t, StartsServer(root))
	assert.Equal(t, systemd.K3sServer, ServerUnit(root))

	root = rootThatRuns(t, map[string]string{"master.service": "/usr/bin/k3s server"})
	assert.True(t, StartsServer(root))
	assert.EqualValues(t, "master.service", ServerUnit(root))

	root = rootThatRuns(t, map[string]string{"a.service": "/usr/bin/k3s server", "b.service": "/usr/bin/k3s server"})
	assert.Equal(t, systemd.K3sServer, ServerUnit(root))
}

func TestOnlyARivalInTheSameRoleIsToldHowToKeepItsFlags(t *testing.T) {
	root := rootThatRuns(t, map[string]string{
		"k3s-agent.service": "/usr/bin/k3s agent",
		"k3s-node.service":  "/usr/bin/k3s agent",
		"k3s.service":       "/usr/bin/k3s server",
	})
	problems := ConflictingUnits(root, systemd.K3sAgent, k3s.RoleAgent)
	require.Len(t, problems, 2)
	assert.Equal(t, "k3s-node.service (systemd): starts a k3s agent, and wgjoin runs k3s as k3s-agent.service; "+
		"run: systemctl disable --now k3s-node.service; "+
		"and to keep its flags, rename its file, and any drop-ins, to k3s-agent.service", problems[0].String())
	assert.Equal(t, "k3s.service (systemd): starts a k3s server, and wgjoin runs k3s as k3s-agent.service; "+
		"run: systemctl disable --now k3s.service", problems[1].String())
}

func TestAVPNInTheUnitsEnvironmentIsAProblemThatRepeatsNoKey(t *testing.T) {
	assert.Empty(t, VPNVariables(systemd.K3sServer, systemd.Command{}))

	env := map[string]string{"K3S_VPN_AUTH": "name=tailscale,joinKey=hunter2"}
	problems := VPNVariables(systemd.K3sServer, systemd.Command{Env: env})
	require.Len(t, problems, 1)
	assert.Equal(t, "K3S_VPN_AUTH", problems[0].Field)
	assert.NotContains(t, problems.Error(), "hunter2")
}

func TestNetworkManagersCloudSetupGetsAWarning(t *testing.T) {
	assert.Empty(t, Warnings(rootWith(t, nil)))
	warnings := Warnings(rootWith(t, files{ownUnits + "timers.target.wants/nm-cloud-setup.timer": ""}))
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "systemctl disable nm-cloud-setup.service nm-cloud-setup.timer")
}

func TestTheInstallersScriptIsTheWayToUninstall(t *testing.T) {
	root := rootWith(t, files{"/opt/bin/k3s-agent-uninstall.sh": ""})
	assert.Equal(t, "run /opt/bin/k3s-agent-uninstall.sh", HowToUninstall(root, systemd.K3sAgent))
	assert.Equal(t, "disable and remove k3s.service", HowToUninstall(root, systemd.K3sServer))
}
