package lab

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/fakesystemd"
)

// StartSystemd gives a bare host the stand-in systemd until the test ends. Its services get the host's Env as it is
// now, so call PlayEC2 first. Before each start of a service's program, beforeExec runs on a thread inside the host.
func (h *Host) StartSystemd(beforeExec func(unit string, args []string)) *fakesystemd.Manager {
	h.t.Helper()
	var journal buffer
	manager := fakesystemd.New(fakesystemd.Config{
		Env:        slices.Clone(h.Env),
		Journal:    &journal,
		BeforeExec: beforeExec,
		Fault:      func(err error) { h.t.Errorf("%s: systemd: %v", h.Name, err) },
	})

	inside := make(chan struct{})
	ended := make(chan error, 1)
	go func() {
		ended <- h.try(func() error {
			close(inside)
			return manager.Run()
		})
	}()
	select {
	case <-inside:
	case err := <-ended:
		require.NoError(h.t, err)
	}

	h.t.Cleanup(func() {
		manager.Close()
		assert.NoError(h.t, <-ended)
		if h.t.Failed() {
			h.t.Logf("%s: journal\n%s", h.Name, journal.String())
		}
		require.NotContains(h.t, journal.String(), "DATA RACE")
	})
	manager.State("sysinit.target") // This call waits until the manager listens on its socket.
	return manager
}
