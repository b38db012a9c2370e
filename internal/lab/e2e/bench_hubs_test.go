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
	timeEnrolments(b, newThreeHubs(b), "three servers")
}

// This server has the cores to itself, as a real one does, but its etcd waits for no other.
func BenchmarkKubernetesStoreOfOneServer(b *testing.B) {
	c := newHubCluster(b, "--reap-after=0")
	c.addServer()
	c.servers[1].Must("wgjoin", "hub", "leave", "--yes")
	c.servers[1].PowerOff()
	c.awaitAgreement(c.servers[:1])
	timeEnrolments(b, c, "one server")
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
		lost += f.direct.lost
		relay.Boot()
	}

	result("The relay's power cut to relayed pod traffic back", spread(pauses), "at most 15 s",
		slices.Max(pauses) <= relayLimit)
	result("The same to a new worker joined", spread(joins), "at most 30 s", slices.Max(joins) <= joinLimit)
	result("Datagrams that direct pod traffic lost meanwhile", fmt.Sprint(lost), "none", lost == 0)
}

func timeEnrolments(b *testing.B, c *hubCluster, of string) {
	e := newEnroller(b, c.network, c.hub)
	e.access.Hub = c.servers[0].endpoint()
	e.measureScaling("Enrolments a second, on the Kubernetes store of "+of, 100)
}
