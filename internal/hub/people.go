package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"
	sigyaml "sigs.k8s.io/yaml"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// What lets a person reach the cluster: a place on the tunnel, and a kubeconfig.

func checkName(field, name string) fault.Problems {
	if len(name) > 40 || k3s.CheckNodeName(name) != nil {
		return fault.Problems{{Field: field,
			Message: "must be up to 40 letters, digits, - and ., with a letter or digit at each end"}}
	}
	return nil
}

// AddPeer gives a machine an address, and returns its wg-quick file. Without a public key, it makes the pair.
func AddPeer(ctx context.Context, root host.Root, name, publicKey string) (none report.PeerConfig, _ error) {
	problems := checkName("NAME", name)
	private := "# Add this machine's own PrivateKey here."
	if publicKey == "" {
		key, _ := wgtypes.GeneratePrivateKey() // Its source of randomness cannot fail.
		private, publicKey = "PrivateKey = "+key.String(), key.PublicKey().String()
	}
	key, err := wgtypes.ParseKey(publicKey)
	if err != nil || key == (wgtypes.Key{}) {
		problems.Add("public-key", "",
			errors.New("is not a WireGuard key; give the 44 characters that `wg pubkey` prints"))
	}
	if len(problems) > 0 {
		return none, problems
	}
	lease, err := Ask(ctx, root, api.AddPeer, api.NewPeer{Name: name, PublicKey: key.String()})
	if err != nil {
		return none, err
	}
	return report.PeerConfig{
		Name: name, Address: lease.Address.Addr(), PublicKey: key.String(), WGQuick: peerFile(private, lease),
	}, nil
}

// peerFile gives the whole range to the first hub of the roster, whichever has answered: a worker takes relayed
// packets only from its own relay.
func peerFile(private string, lease protocol.Lease) string {
	addresses, hubs := []netip.Prefix{lease.Address}, slices.Clone(lease.Peers)
	if lease.Address6.IsValid() {
		addresses = append(addresses, lease.Address6)
	}
	place := func(p protocol.Peer) int {
		return slices.IndexFunc(lease.Roster, func(h protocol.Hub) bool { return h.PublicKey == p.PublicKey })
	}
	slices.SortStableFunc(hubs, func(a, b protocol.Peer) int { return cmp.Compare(place(a), place(b)) })
	list := func(ranges []netip.Prefix) string { return strings.Join(settings.Texts(ranges), ", ") }
	file := fmt.Sprintf("[Interface]\n%s\nAddress = %s\nMTU = %d\n", private, list(addresses), lease.MTU)
	for i, hub := range hubs {
		var title string
		if at := place(hub); at >= 0 {
			title, hub.AllowedIPs = "# "+lease.Roster[at].Name+"\n", ownRanges(lease.Roster[at].Address, lease)
		}
		if i == 0 {
			hub.AllowedIPs = lease.Peers[0].AllowedIPs
		}
		file += fmt.Sprintf("\n[Peer]\n%sPublicKey = %s\nEndpoint = %s\nAllowedIPs = %s\nPersistentKeepalive = 25\n",
			title, hub.PublicKey, hub.Endpoint, list(hub.AllowedIPs))
	}
	return file
}

// ownRanges are a hub's own addresses, in the families that the lease has.
func ownRanges(hub netip.Addr, lease protocol.Lease) (ranges []netip.Prefix) {
	for _, addr := range (registry.Pool{Own: lease.Address, Own6: lease.Address6}).Addresses(hub) {
		ranges = append(ranges, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return ranges
}

// Kubernetes gives no token for less than minLife, or for more than maxLife.
const (
	minLife = 10 * time.Minute
	maxLife = 1 << 32 * time.Second
)

// withAccesses calls use with the kubeconfigs that have been given out.
func withAccesses(ctx context.Context, root host.Root,
	use func(config.Config, *kube.Client, []kube.Access) error) error {
	cfg, err := config.Read(root)
	if err != nil {
		return err
	}
	server := cfg.Server(root)
	defer server.Close()
	var all []kube.Access
	client, err := server.Client()
	if err == nil {
		all, err = client.Accounts().Accesses(ctx)
	}
	if err != nil {
		return control.ClusterDown(err)
	}
	return use(cfg, client, all)
}

// Kubeconfig makes a credential, under a random name unless one is given. It also removes those that have expired.
func Kubeconfig(ctx context.Context, root host.Root, name string, life time.Duration) (
	made report.Kubeconfig, _ error) {
	made.Name = cmp.Or(name, strings.ToLower(rand.Text()[:8]))
	problems := checkName("NAME", made.Name)
	if life < minLife || life > maxLife {
		problems.Add("ttl", "", errors.New("must be from 10m to 136 years, which is what Kubernetes allows"))
	}
	if len(problems) > 0 {
		return made, problems
	}
	err := withAccesses(ctx, root, func(cfg config.Config, client *kube.Client, all []kube.Access) error {
		for _, old := range all {
			if old.Expires.Before(time.Now()) {
				_ = client.Accounts().Revoke(ctx, old.Name) // If it stays, it is of no use to anybody.
			} else if old.Name == made.Name {
				return fault.Usage("there is a kubeconfig "+name+" already",
					"choose another name, or first run: wgjoin hub kubeconfig --revoke "+name)
			}
		}
		ca, err := cfg.Server(root).CA()
		if err != nil {
			return err
		}
		token, expires, err := client.Accounts().Grant(ctx, made.Name, life)
		if err != nil {
			return control.ClusterDown(err)
		}
		roster, _ := Ask(ctx, root, api.Roster, struct{}{}) // A hub that cannot tell must not keep its admin out.
		text, err := sigyaml.Marshal(kubeconfigFor(cfg, roster, ca, made.Name, token))
		made.Server, made.Expires, made.Text = cfg.ServerURL(), expires, string(text)
		return err
	})
	return made, err
}

// kubeconfigFor has a context for each server, under the name that its own hub would give it. This hub's is current.
func kubeconfigFor(cfg config.Config, roster report.Roster, ca []byte, name string,
	token secret.Text) clientcmd.Config {
	user := name + "@" + cfg.PublicAddress
	file := clientcmd.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: "wgjoin-" + cfg.PublicAddress,
		AuthInfos: []clientcmd.NamedAuthInfo{{Name: user, AuthInfo: clientcmd.AuthInfo{Token: token.Reveal()}}},
	}
	add := func(cluster string, address netip.Addr) {
		server := "https://" + netip.AddrPortFrom(address, cfg.API().Number).String()
		file.Clusters = append(file.Clusters, clientcmd.NamedCluster{
			Name: cluster, Cluster: clientcmd.Cluster{Server: server, CertificateAuthorityData: ca},
		})
		file.Contexts = append(file.Contexts,
			clientcmd.NamedContext{Name: cluster, Context: clientcmd.Context{Cluster: cluster, AuthInfo: user}})
	}
	add(file.CurrentContext, cfg.Address.Addr())
	for _, hub := range roster.Hubs {
		public, _, _ := net.SplitHostPort(hub.Endpoint)
		cluster := "wgjoin-" + public
		if slices.ContainsFunc(file.Clusters, func(c clientcmd.NamedCluster) bool { return c.Name == cluster }) {
			cluster += "-" + hub.Name // They are behind one NAT.
		}
		if !hub.Self {
			add(cluster, hub.Address)
		}
	}
	return file
}

// Kubeconfigs lists the credentials.
func Kubeconfigs(ctx context.Context, root host.Root) (report.Credentials, error) {
	list := report.Credentials{}
	err := withAccesses(ctx, root, func(_ config.Config, _ *kube.Client, all []kube.Access) error {
		for _, access := range all {
			list = append(list, report.Credential(access))
		}
		return nil
	})
	return list, err
}

// RevokeKubeconfig ends a credential at once.
func RevokeKubeconfig(ctx context.Context, root host.Root, name string) error {
	return withAccesses(ctx, root, func(_ config.Config, client *kube.Client, all []kube.Access) error {
		if !slices.ContainsFunc(all, func(access kube.Access) bool { return access.Name == name }) {
			return fault.Usage(fmt.Sprintf("there is no kubeconfig %.70q", name), "see: wgjoin hub kubeconfig --list")
		}
		return control.ClusterDown(client.Accounts().Revoke(ctx, name))
	})
}
