package relay

import (
	"net/netip"
	"time"
)

// Model is a Keeper's choice without its link and its clock, for the simulation.
type Model struct{ choice choice }

// NewModel starts with the first hub of the roster.
func NewModel(roster []netip.Addr) *Model {
	m := &Model{}
	m.choice.follow(roster, netip.Addr{})
	return m
}

// After returns the relay once this much time has passed, in which each echo was answered at once or not at all.
func (m *Model) After(passed time.Duration, behind []netip.Addr, answers func(netip.Addr) bool) netip.Addr {
	m.choice.behind = behind
	for range passed / tickEvery {
		for _, hub := range m.choice.tick() {
			if answers(hub) {
				m.choice.heard(hub)
			}
		}
	}
	return m.choice.relay
}
