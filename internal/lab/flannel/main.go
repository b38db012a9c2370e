// Command flannel runs flannel's VXLAN backend for the lab's stand-in k3s. It is test code.
// As k3s does, it uses flannel as a library. It is a module of its own, so that the product's go.mod does not grow.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/flannel-io/flannel/pkg/backend"
	"github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/ipmatch"
	"github.com/flannel-io/flannel/pkg/subnet"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/flannel-io/flannel/pkg/trafficmngr/iptables"
)

const resyncSeconds = 60

type options struct {
	node, link, kubeconfig, netConf, subnetFile string
}

func main() {
	var o options
	flag.StringVar(&o.node, "node", "", "the name of this machine's Node, which must have a pod range")
	flag.StringVar(&o.link, "iface", "", "the link that carries VXLAN")
	flag.StringVar(&o.kubeconfig, "kubeconfig", "", "the credentials with which to watch and annotate Nodes")
	flag.StringVar(&o.netConf, "net-conf", "", "flannel's network configuration")
	flag.StringVar(&o.subnetFile, "subnet-file", "", "where to write the pod range and MTU, once flannel is up")
	flag.Parse()
	log.Fatal(run(context.Background(), o))
}

// run returns only with an error.
func run(ctx context.Context, o options) error {
	if err := os.Setenv("NODE_NAME", o.node); err != nil { // The library takes the name in no other way.
		return err
	}
	nodes, err := kube.NewSubnetManager(ctx, "", o.kubeconfig, "flannel.alpha.coreos.com", o.netConf, false)
	if err != nil {
		return fmt.Errorf("watch the Nodes: %w", err)
	}
	config, err := nodes.GetNetworkConfig(ctx)
	if err != nil {
		return fmt.Errorf("read %s: %w", o.netConf, err)
	}
	network, err := register(ctx, nodes, config, o.link)
	if err != nil {
		return fmt.Errorf("start VXLAN on %s: %w", o.link, err)
	}
	if err := addRules(ctx, config, network); err != nil {
		return fmt.Errorf("add the iptables rules: %w", err)
	}
	own := network.Lease()
	err = subnet.WriteSubnetFile(o.subnetFile, config, true, own.Subnet, own.IPv6Subnet, network.MTU())
	if err != nil {
		return err
	}
	network.Run(ctx)
	return errors.New("the backend has stopped")
}

// register makes flannel.1, and announces the link's first address of each family on the Node.
func register(ctx context.Context, nodes subnet.Manager, config *subnet.Config, link string) (backend.Network, error) {
	families, err := ipmatch.GetIPFamily(true, config.EnableIPv6)
	if err != nil {
		return nil, err
	}
	under, err := ipmatch.LookupExtIface(link, "", "", families, ipmatch.PublicIPOpts{})
	if err != nil {
		return nil, err
	}
	overlay, err := vxlan.New(nodes, under)
	if err != nil {
		return nil, err
	}
	return overlay.RegisterNetwork(ctx, new(sync.WaitGroup), config)
}

// addRules lets pod traffic be forwarded, and masquerades what leaves the IPv4 pod range.
func addRules(ctx context.Context, config *subnet.Config, network backend.Network) error {
	rules, own := &iptables.IPTablesManager{}, network.Lease()
	if err := rules.Init(ctx); err != nil {
		return err
	}
	var noIPv6 ip.IP6Net
	rules.SetupAndEnsureForwardRules(ctx, config.Network, config.IPv6Network, resyncSeconds)
	return rules.SetupAndEnsureMasqRules(ctx, config.Network, own.Subnet, config.Network, noIPv6, noIPv6, noIPv6,
		own, resyncSeconds, false)
}
