package annotations

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

func TestEachNodeIsAnnotatedOnceAndOnlyByTheLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		instance := hubfake.Lease("instance", 2)
		instance.ProviderID = "aws:///z/i-1"
		instance.Ephemeral = true
		home := hubfake.Lease("home", 3)
		home.ProviderID = "aws:///external/home"
		records := hubfake.NewStore(t, instance, home)

		cluster := &hubfake.Cluster{}
		cluster.Put(hubfake.NodeOf(instance))
		cluster.Put(hubfake.NodeOf(home))
		cluster.Put(kube.Node{Name: "static", ProviderID: "aws:///external/static"})
		cluster.Put(kube.Node{Name: "vps", Addresses: []netip.Addr{hubfake.Address(1)}})
		cluster.Put(kube.Node{Name: "second"})
		hubs := &hubfake.Hubs{}
		hubs.SetOthers(hubfake.Hub("second", 9, ""))
		hubs.SetLeads(false)

		c := &Controller{Store: records, Cache: cluster, Nodes: cluster, Hubs: hubs, Log: hubfake.Quiet()}
		hubfake.Start(t, c.Run)
		hubfake.Pass(time.Minute)
		assert.Empty(t, cluster.Writes())

		hubs.SetLeads(true)
		hubfake.Pass(time.Minute)
		assert.ElementsMatch(t, []string{
			"mark-ephemeral instance", "mark-unscaled home", "mark-unscaled vps", "mark-unscaled second",
		}, cluster.Writes())
		assert.True(t, cluster.Node("instance").Ephemeral)

		records.Amend(instance, func(l *registry.Lease) { l.Ephemeral = false })
		hubfake.Pass(controller.Period)
		assert.False(t, cluster.Node("instance").Ephemeral, "`hub keep` has made it permanent")
	})
}
