package k3s

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestFlagsBeforeTheSubcommandAreKept(t *testing.T) {
	for command, want := range map[string][]string{
		"/usr/local/bin/k3s agent":                           nil,
		"k3s --debug agent --node-label a=b":                 {"--debug", "--node-label=a=b"},
		"/opt/bin/k3s -d /srv/k3s --debug=true agent":        {"--data-dir=/srv/k3s", "--debug=true"},
		"/usr/bin/k3s-arm64 --data-dir agent agent --docker": {"--data-dir=agent", "--docker"},
	} {
		flags, err := ParseCommand(strings.Fields(command), RoleAgent)
		require.NoError(t, err, command)
		assert.Equal(t, want, words(flags), command)
	}
}

func TestACommandWhoseFlagsCannotBeToldIsRefusedWithItsCause(t *testing.T) {
	for want, command := range map[string][]string{
		"a shell or a wrapper (sh)":           {"/bin/sh", "-c", "exec /usr/local/bin/k3s agent"},
		"a shell or a wrapper (env)":          {"/usr/bin/env", "A=b", "k3s", "agent"},
		"a shell or a wrapper (start-k3s.sh)": {"/usr/local/bin/start-k3s.sh"},
		"runs a k3s server":                   {"k3s", "--debug", "server"},
		"does not run `k3s agent`":            {"k3s", "--node-label", "a=b"},
	} {
		_, err := ParseCommand(command, RoleAgent)
		assert.ErrorContains(t, err, want)
	}
}

func TestARoleIsFoundBehindAWrapper(t *testing.T) {
	for command, want := range map[string]Role{
		"/usr/bin/nice|-n|5|/usr/local/bin/k3s|server":         RoleServer,
		"/bin/bash|-lc|source /etc/env && k3s --debug agent":   RoleAgent,
		"/usr/local/bin/k3s|etcd-snapshot|save":                "",
		"/usr/local/bin/k3s|kubectl|label|node|agent":          "",
		"/bin/sh|-c|echo waiting for the k3s server; sleep 10": "",
		"/usr/bin/logger|k3s server is up":                     "",
	} {
		assert.Equal(t, want, RoleInCommand(strings.Split(command, "|")), command)
	}
}

func TestAScriptsRoleDoesNotDependOnWhatSurroundsIt(t *testing.T) {
	noise := rapid.SliceOf(rapid.SampledFrom([]string{
		"#!/bin/sh\n", "# k3s server\n", "set -eu\n", "echo 'starting k3s agent'\n", "\n", "k3s kubectl get nodes; ",
	}))
	rapid.Check(t, func(t *rapid.T) {
		role := rapid.SampledFrom([]Role{RoleAgent, RoleServer}).Draw(t, "role")
		const starts = `(exec |nohup |A=b )?(k3s|"/usr/local/bin/k3s")( --debug)? (\\\n )?`
		start := rapid.StringMatching(starts).Draw(t, "start")
		before := strings.Join(noise.Draw(t, "before"), "")
		assert.Empty(t, RoleInScript(before))
		assert.Equal(t, role, RoleInScript(before+start+string(role)+" \"$@\"\n"))
	})
}

func FuzzParseCommand(f *testing.F) {
	f.Add("k3s|--debug|agent|--node-label|a=b")
	f.Add("sh|-c|exec k3s agent")
	f.Fuzz(func(t *testing.T, text string) {
		command := strings.Split(text, "|")
		RoleInCommand(command)
		_, agentErr := ParseCommand(command, RoleAgent)
		_, serverErr := ParseCommand(command, RoleServer)
		assert.False(t, len(command) > 1 && agentErr == nil && serverErr == nil, "it has both roles")
	})
}

func TestK3sIsRecognisedAmongProcessesByItsArgumentsOrTitle(t *testing.T) {
	for args, want := range map[string]bool{
		"/usr/local/bin/k3s|agent":           true,
		"/usr/local/bin/k3s agent":           true,
		"/var/lib/rancher/k3s/bin/k3s-agent": true,
		"/usr/local/bin/k3s|server":          false,
		"journalctl|-u|k3s-agent":            false,
		"":                                   false,
	} {
		assert.Equal(t, want, isK3sProcess(strings.Split(args, "|"), RoleAgent), args)
	}
}
