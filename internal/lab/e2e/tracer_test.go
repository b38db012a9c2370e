//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

// killTarget is one command, and what the tracer has seen of it.
type killTarget struct {
	name string
	// killedAt holds the change that each kill came before.
	killedAt []string
	survived bool
}

func (k *killTarget) log() string {
	return "/run/" + k.name + ".trace"
}

// command returns the command that runs args under the tracer.
func (k *killTarget) command(args ...string) []string {
	return append([]string{"tracer", "-log", k.log(), "-skip", strings.Join(k.killedAt, "\n")}, args...)
}

// note reads the trace of the last run, and fails for a file that was not replaced whole.
func (k *killTarget) note(m *machine) {
	trace := m.Read(k.log())
	m.Write(k.log(), "")
	for line := range strings.Lines(trace) {
		if _, path, found := strings.Cut(line, "write in place "); found {
			assert.Regexp(m.t, `^/proc/sys/`, path, "%s writes a file in place", k.name)
		}
	}
	_, change, killed := strings.Cut(trace, "killed before: ")
	if !killed {
		k.survived = true
	}
	if k.survived {
		return
	}
	change = strings.TrimSpace(change)
	k.killedAt = append(k.killedAt, change)
	m.t.Logf("%s, change %d: %s", k.name, len(k.killedAt), change)
}

// assertKilledAt shows that the tracer has recognised each kind of change.
func (k *killTarget) assertKilledAt(t *testing.T, changes ...string) {
	for _, change := range changes {
		killed := slices.ContainsFunc(k.killedAt, func(at string) bool { return strings.HasPrefix(at, change) })
		assert.True(t, killed, "%s was never killed before: %s", k.name, change)
	}
}

// traceService has the service's next start, and no later one, run under the tracer.
func (k *killTarget) traceService(m *machine) {
	m.Write("/run/service.sh", "echo exec wgjoin run >/run/service.new; mv /run/service.new /run/service.sh; exec '"+
		strings.Join(k.command("wgjoin", "run"), "' '")+"'")
}

func newTracedMachine(t *testing.T, network *lab.Network, name string, public bool) *machine {
	m := newMachine(t, network, name, public)
	m.InMemory = true
	m.Bake("/usr/local/bin/tracer", string(sample.Read(t, lab.Program("tracer"))), 0o755)
	return m
}

// assertWhole checks that no file that wgjoin keeps is cut short.
func (m *machine) assertWhole() {
	for path := range m.Files("/etc/wgjoin", "/var/lib/wgjoin", "/etc/rancher/k3s/config.yaml.d") {
		text := m.Read(path)
		switch {
		case text == "": // The service may have removed it meanwhile.
		case strings.HasSuffix(path, ".json"):
			assert.True(m.t, json.Valid([]byte(text)), path)
		case strings.HasSuffix(path, ".yaml"):
			assert.NoError(m.t, yaml.Unmarshal([]byte(text), new(yaml.Node)), path)
		case strings.HasSuffix(path, ".env"):
			assert.Regexp(m.t, `^(\w+='[^']*'\n){3}$`, text)
		}
	}
}
