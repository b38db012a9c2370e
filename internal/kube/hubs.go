package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What several hubs keep in their namespace, beside the records.

const (
	hubLeasesPath  = "/apis/coordination.k8s.io/v1/namespaces/" + HubNamespace + "/leases"
	hubSecretsPath = "/api/v1/namespaces/" + HubNamespace + "/secrets"
	hubKeysName    = "hub-keys"
	hubKeysPath    = hubSecretsPath + "/" + hubKeysName
	pulsePrefix    = "hub-"
	unheardKey     = "wgjoin/unheard"
	// maxUnheard keeps a pulse within the 256 KiB that annotations may have. Any more count as heard.
	maxUnheard = 15000
)

// ReaperLease is the Lease whose holder reaps.
const ReaperLease = "reaper"

// Pulse is a hub's Lease, which it renews in each round with the addresses that it does not hear.
type Pulse struct {
	Version string
	Unheard []netip.Addr
}

// Beat renews a hub's Pulse.
func (c *Client) Beat(ctx context.Context, hub netip.Addr, unheard []netip.Addr) error {
	list, err := json.Marshal(unheard[:min(len(unheard), maxUnheard)])
	if err != nil {
		return err
	}
	lease := coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: pulsePrefix + hub.String(), Annotations: map[string]string{unheardKey: string(list)},
		},
		Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	}
	if err := Write(ctx, c, http.MethodPatch, hubLeasesPath+"/"+lease.Name, lease); Code(err) != http.StatusNotFound {
		return err
	}
	return Write(ctx, c, http.MethodPost, hubLeasesPath, lease)
}

// Pulses returns each hub's, and the holder of the ReaperLease.
func (c *Client) Pulses(ctx context.Context) (pulses map[netip.Addr]Pulse, reaper string, _ error) {
	var list coordinationv1.LeaseList
	body, err := c.Get(ctx, hubLeasesPath, nil)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	pulses = map[netip.Addr]Pulse{}
	for _, lease := range list.Items {
		if hub, err := netip.ParseAddr(strings.TrimPrefix(lease.Name, pulsePrefix)); err == nil {
			pulse := Pulse{Version: lease.ResourceVersion}
			_ = json.Unmarshal([]byte(lease.Annotations[unheardKey]), &pulse.Unheard) // Else it hears all.
			pulses[hub] = pulse
		} else if lease.Name == ReaperLease {
			reaper = *cmp.Or(lease.Spec.HolderIdentity, new(""))
		}
	}
	return pulses, reaper, err
}

// DeletePulse deletes a hub's, if there is one.
func (c *Client) DeletePulse(ctx context.Context, hub netip.Addr) error {
	return c.Delete(ctx, hubLeasesPath+"/"+pulsePrefix+hub.String(), "")
}

// HubKeys returns the content of the hubs' Secret, and its resource version, which is "" if there is none.
func (c *Client) HubKeys(ctx context.Context) (keys []byte, version string, _ error) {
	var object corev1.Secret
	err := read(ctx, c.request(http.MethodGet).AbsPath(hubKeysPath), &object)
	return object.Data["keys"], object.ResourceVersion, ignore(err, http.StatusNotFound)
}

// PutHubKeys replaces that version of it.
func (c *Client) PutHubKeys(ctx context.Context, keys []byte, version string) error {
	object := corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: hubKeysName, ResourceVersion: version},
		Data:       map[string][]byte{"keys": keys},
	}
	if version == "" {
		return Write(ctx, c, http.MethodPost, hubSecretsPath, object)
	}
	return Write(ctx, c, http.MethodPut, hubKeysPath, object)
}

// DeleteHubKeys deletes it, if it is there.
func (c *Client) DeleteHubKeys(ctx context.Context) error { return c.Delete(ctx, hubKeysPath, "") }

// k3s takes a server's etcd member out when its Node has the first annotation, and then sets the second.
const (
	removeMemberKey  = "etcd.k3s.cattle.io/remove"
	removedMemberKey = "etcd.k3s.cattle.io/removed-node-name"
	etcdRoleKey      = "node-role.kubernetes.io/etcd"
)

// RemoveMember asks k3s to take a server out of etcd. [Node.EtcdMember] shows when that is done.
func (c *Client) RemoveMember(ctx context.Context, node *Node) error {
	return c.annotate(ctx, node, removeMemberKey, "true")
}
