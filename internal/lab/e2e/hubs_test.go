//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The stages share one cluster, and each leaves it fit for the next. It has the machine to itself, since it holds the
// hubs to limits in seconds. All workers are ephemeral, so a hub that misjudged their silence would soon remove them.
func TestThreeHubsOutliveTheLossOfAnyOne(t *testing.T) {
	c := newHubCluster(t, "--reap-after=20s")
	for _, stage := range []struct {
		name string
		run  func()
	}{
		{"two servers join, and workers stay joined", c.growToThree},
		{"an invite from one hub serves on another", c.addCallers},
		{"a released worker joins the second hub", c.joinReleasedWorker},
		{"kubelets and service accounts are kept from the records", c.checkRights},
		{"a laptop reaches each server", c.reachFromLaptop},
		{"the relay loses power, and comes back", c.loseRelay},
		{"the relay is cut off from the other hubs", c.isolateRelay},
		{"workers reach only one hub", c.reachOnlyOneHub},
		{"all three lose power", c.loseAll},
		{"new keys on one hub reach all", c.rotateKeys},
		{"200 join at once", c.joinAtOnce},
		{"the reaper loses power and is removed, and another leaves", c.shrinkToOne},
	} {
		t.Log("stage:", stage.name)
		began := time.Now()
		stage.run()
		t.Log("  took", time.Since(began).Round(time.Second))
	}
}

func (c *hubCluster) growToThree() {
	const warning = "less safe than one"
	c.target = c.keep(c.addWorker(today(), "home", invitation(c.servers[0], c.servers[0])))
	early := c.addWorker(releasedBinary(c.t), "early", invitation(c.servers[0], c.servers[0]))
	c.vps.Must("wgjoin", "hub", "autoscaler", "--region=us-east-2", "--cluster-name=k3s", "--apply")
	assert.Contains(c.t, c.addServer(), warning)
	assert.NotContains(c.t, c.addServer(), warning)
	c.awaitAgreement(c.servers)
	for _, s := range c.servers {
		assert.Equal(c.t, namesOf(c.servers), s.hub.EtcdMembers())
		assert.Equal(c.t, c.identity(c.target.host), (&podCluster{t: c.t, hub: s.hub}).identity(c.target.host))
	}
	c.awaitHeartbeats(time.Now().Add(-5 * time.Second))
	c.assertWorkersStayed()
	assert.Equal(c.t, c.target.Status.PodIP, c.awaitRunning("home", "home").Status.PodIP)
	for _, h := range c.servers[0].status().Hubs {
		lab.Eventually(c.t, "the released worker, which joined a single hub, reaches "+h.Name, func() bool {
			return early.host.Reaches(h.Address.String() + ":6443")
		})
	}
	early.host.awaitHealthy()
	c.dismiss(early)
}

// dismiss has a worker leave, and turns it off.
func (c *hubCluster) dismiss(w echoPod) {
	c.hub.Expect(http.StatusOK, http.MethodDelete, standin.Pods+"/"+w.host.Name+"?gracePeriodSeconds=0", nil)
	w.host.Must("wgjoin", "down")
	w.host.PowerOff()
	lab.Eventually(c.t, "the first hub knows that "+w.host.Name+" has left", func() bool {
		return c.hub.Members(report.Gone)[w.host.Name].Name != ""
	})
}

// awaitAutoscaler waits until Kubernetes has given its pod to one of these servers. The lab lacks its image.
func (c *hubCluster) awaitAutoscaler(servers ...*hubServer) {
	c.t.Helper()
	lab.Within(c.t, podTimeout, fmt.Sprint("the autoscaler is on one of ", namesOf(servers)), func() bool {
		var pods struct{ Items []lab.Pod }
		c.hub.Get("/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name%3Dcluster-autoscaler",
			&pods)
		return slices.ContainsFunc(pods.Items, func(pod lab.Pod) bool {
			return pod.Metadata.Deleting.IsZero() && slices.Contains(namesOf(servers), pod.Spec.NodeName)
		})
	})
}

func (c *hubCluster) joinReleasedWorker() {
	second := c.servers[1]
	old := c.addWorker(releasedBinary(c.t), "old", invitation(second, second))
	old.connect(c.target, c.target.address()).exchange()
	c.relayed.connect(old, old.address()).exchange()
	old.host.awaitHealthy()
	c.dismiss(old)
}

func (c *hubCluster) checkRights() {
	token := c.vps.Must("k3s", "kubectl", "create", "token", "default")
	for who, api := range map[string]standin.API{
		"a kubelet": c.hub.AsKubelet(&c.target.host.Host), "a service account": c.hub.AsBearer(token),
	} {
		_, status := api.Call(http.MethodGet, "/apis", nil)
		require.Equal(c.t, http.StatusOK, status, "%s is logged in", who)
		for _, collection := range []string{
			"/apis/wgjoin.github.io/v1/hubrecords", "/api/v1/namespaces/wgjoin-system/secrets",
			"/apis/coordination.k8s.io/v1/namespaces/wgjoin-system/leases",
		} {
			items := c.hub.Expect(http.StatusOK, http.MethodGet, collection, nil).Items
			require.NotEmpty(c.t, items, collection)
			one := collection + "/" + items[0].Metadata.Name
			for path, methods := range map[string][]string{
				collection:                 {http.MethodGet, http.MethodPost, http.MethodDelete},
				collection + "?watch=true": {http.MethodGet},
				one:                        {http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete},
			} {
				for _, method := range methods {
					_, status := api.Call(method, path, standin.Patch{})
					assert.Equal(c.t, http.StatusForbidden, status, "%s: %s %s", who, method, path)
				}
			}
		}
	}
}

func (c *hubCluster) reachFromLaptop() {
	laptop := newMachine(c.t, c.network, "laptop", false)
	laptop.Boot()
	laptop.Write("/root/k3s.conf", c.servers[1].Must("wgjoin", "hub", "peer", "add", "laptop")+"\n")
	laptop.Must("wg-quick", "up", "/root/k3s.conf")
	hubs := c.servers[0].status().Hubs
	require.Len(c.t, hubs, 3)
	for _, h := range hubs {
		lab.Eventually(c.t, "the laptop reaches "+h.Name, func() bool {
			return laptop.Reaches(h.Address.String() + ":6443")
		})
	}
	c.servers[2].Must("wgjoin", "hub", "peer", "remove", "laptop")
	for _, h := range hubs {
		lab.Eventually(c.t, "the laptop has lost "+h.Name, func() bool {
			return !laptop.Reaches(h.Address.String() + ":6443")
		})
	}
	laptop.PowerOff()
}

func (c *hubCluster) rotateKeys() {
	old := c.servers[0].status().Fingerprint
	oldKeys := map[*hubServer]wgtypes.Key{}
	for _, s := range c.servers {
		oldKeys[s] = s.Device("wg0").PublicKey
	}
	fresh := lab.Ask[report.HubSetup](c.servers[1].hub, "rotate-keys", "--yes").Fingerprint
	require.NotEqual(c.t, old, fresh)
	access := invitation(c.servers[1], c.servers[1])
	host := c.network.NewHost(c.t, "rotated")
	for _, s := range c.servers {
		access.Hub = s.endpoint()
		access.Fingerprint = fresh
		caller := host.NewCaller(access, "rotated-at-"+s.Name)
		lab.Eventually(c.t, s.Name+" enrols under the new key", func() bool {
			_, err := caller.Ask()
			return err == nil
		})
	}
	relay, _ := c.awaitAgreement(c.servers)
	for _, s := range c.servers {
		key := s.Device("wg0").PublicKey
		require.NotEqual(c.t, oldKeys[s], key, s.Name)
		for _, m := range c.workers {
			lab.Eventually(c.t, m.Name+" has shaken hands with the new key of "+s.Name, func() bool {
				return slices.ContainsFunc(m.Device("wg0").Peers, func(p wgtypes.Peer) bool {
					return p.PublicKey == key && !p.LastHandshakeTime.IsZero()
				})
			})
		}
	}
	c.awaitPaths(relay)
	c.assertWorkersStayed()
}

// enrolAll asks for all of these leases at once, and returns the addresses by name.
func enrolAll(t testing.TB, callers []*lab.Caller) map[string]netip.Addr {
	addresses := make([]netip.Addr, len(callers))
	var group errgroup.Group
	for i, caller := range callers {
		group.Go(func() error {
			reply, err := caller.Ask()
			addresses[i] = reply.Lease.Address.Addr()
			return err
		})
	}
	require.NoError(t, group.Wait())
	given := map[string]netip.Addr{}
	for i, caller := range callers {
		given[caller.Request.Name] = addresses[i]
	}
	return given
}

// callers makes that many for each of these hubs.
func (c *hubCluster) callers(name string, each int, servers ...*hubServer) []*lab.Caller {
	var callers []*lab.Caller
	access := invitation(c.servers[0], c.servers[0])
	host := c.network.NewHost(c.t, name)
	for i := range each * len(servers) {
		access.Hub = servers[i%len(servers)].endpoint()
		callers = append(callers, host.NewCaller(access, fmt.Sprint(name, "-", i)))
	}
	return callers
}

// awaitRecorded waits until each hub has these leases, and checks that none has given an address twice.
func (c *hubCluster) awaitRecorded(given map[string]netip.Addr) {
	c.t.Helper()
	require.Len(c.t, slices.Compact(slices.SortedFunc(maps.Values(given), netip.Addr.Compare)), len(given))
	for _, s := range c.servers {
		var leases map[string]report.Member
		lab.Eventually(c.t, s.Name+" has the leases", func() bool {
			leases = s.hub.Leases()
			return !slices.ContainsFunc(slices.Collect(maps.Keys(given)), func(name string) bool {
				return leases[name].Address != given[name]
			})
		})
		holders := map[netip.Addr]string{}
		for _, h := range s.status().Hubs {
			holders[h.Address] = h.Name
		}
		for name, lease := range leases {
			require.Empty(c.t, holders[lease.Address], "%s has the address of %s too", name, lease.Address)
			holders[lease.Address] = name
		}
	}
}

func (c *hubCluster) joinAtOnce() {
	callers := c.callers("burst", 67, c.servers...)[:200]
	began := time.Now()
	given := enrolAll(c.t, callers)
	c.t.Logf("  200 leases in %s", time.Since(began).Round(10*time.Millisecond))
	c.awaitRecorded(given)
}

func (c *hubCluster) shrinkToOne() {
	_, dead := c.awaitAgreement(c.servers)
	c.assertOutlives(dead)
	c.servers = c.others(dead)
	stays := c.servers[0]
	leaves := c.servers[1]
	leaves.Must("wgjoin", "hub", "remove", dead.Name, "--yes")
	assert.Equal(c.t, namesOf(c.servers), stays.hub.EtcdMembers())

	leaves.Must("wgjoin", "hub", "leave", "--yes")
	c.servers = c.others(leaves)
	c.hub = stays.hub
	assert.Equal(c.t, []string{stays.Name}, stays.hub.EtcdMembers())
	leaves.PowerOff()
	c.awaitAgreement(c.servers)
	assert.Len(c.t, stays.status().Hubs, 1)
	for _, gone := range []*hubServer{dead, leaves} {
		c.hub.Expect(http.StatusNotFound, http.MethodGet, "/api/v1/nodes/"+gone.Name, nil)
	}
	c.awaitPaths(stays)
	c.awaitHeartbeats(time.Now().Add(-5 * time.Second))
	c.assertWorkersStayed()
}
