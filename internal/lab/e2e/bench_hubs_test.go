//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func newThreeHubs(b *testing.B) *hubCluster {
	c := newHubCluster(b, "--reap-after=0")
	c.addServer()
	c.addServer()
	c.awaitAgreement(c.servers)
	return c
}

// All three servers share the machine's cores, and each write goes to all three.
func BenchmarkKubernetesStoreOfThreeServers(b *testing.B) {
	newThreeHubs(b).timeEnrolments(b, "three servers")
}

// This server has the cores to itself, as a real one does, but its etcd waits for no other.
func BenchmarkKubernetesStoreOfOneServer(b *testing.B) {
	c := newHubCluster(b, "--reap-after=0")
	c.addServer()
	c.servers[1].Must("wgjoin", "hub", "leave", "--yes")
	c.servers[1].PowerOff()
	c.awaitAgreement(c.servers[:1])
	c.timeEnrolments(b, "one server")
}

func (c *hubCluster) timeEnrolments(b *testing.B, of string) {
	e := newEnroller(b, c.network, c.hub)
	e.access.Hub = c.servers[0].endpoint()
	// Each window has its size in the middle.
	early := e.enrol(1000)
	e.enrol(3500)
	late := e.enrol(1000)
	result("Enrolments a second, on the Kubernetes store of "+of,
		fmt.Sprintf("%.0f around 500 leases, %.0f around 5,000, ratio %.2f", early, late, late/early),
		"at least 100, and a ratio of at least 0.7", min(early, late) >= 100 && late/early >= 0.7)
}

func BenchmarkFailover(b *testing.B) {
	c := newThreeHubs(b)
	c.target = c.keep(c.addWorker(today(), "home", invitation(c.servers[0], c.servers[0])))
	c.addCallers()
	var pauses, joins []time.Duration
	lost := 0
	for range 5 {
		relay, _ := c.awaitAgreement(c.servers)
		f := c.cutPower(relay)
		pauses = append(pauses, f.relayed.longest)
		joins = append(joins, f.join)
		lost = lost + f.direct.lost
		relay.Boot()
	}
	result("The relay's power cut to relayed pod traffic back", spread(pauses), "at most 15 s",
		slices.Max(pauses) <= relayLimit)
	result("The same to a new worker joined", spread(joins), "at most 30 s", slices.Max(joins) <= joinLimit)
	result("Datagrams that direct pod traffic lost meanwhile", fmt.Sprint(lost), "none", lost == 0)
}
