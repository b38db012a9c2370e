package lab

import (
	"encoding/json"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/report"
)

// Ping runs `wgjoin ping`. The result is zero if the worker does not know that name yet.
func (h *Host) Ping(name string) report.Peer {
	h.t.Helper()
	p := h.Run("wgjoin", "ping", name, "-o", "json")
	if p.Stdout() == "" {
		return report.Peer{}
	}
	var peer report.Peer
	require.NoError(h.t, json.Unmarshal([]byte(p.Stdout()), &peer), p.Output())
	answered := peer.RoundTrip != nil
	require.Equal(h.t, answered, p.Wait() == 0)
	return peer
}

// AwaitDirect waits until the host has a direct path to a worker.
func (h *Host) AwaitDirect(name string) report.Peer {
	h.t.Helper()
	var peer report.Peer
	Eventually(h.t, h.Name+" goes direct to "+name, func() bool {
		peer = h.Ping(name)
		return peer.Path == report.Direct
	})
	return peer
}
