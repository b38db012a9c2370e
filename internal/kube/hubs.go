package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	hubKeysName     = "hub-keys"
	heartbeatPrefix = "hub-"
	unheardKey      = "wgjoin/unheard"
	// maxUnheard keeps a heartbeat within the 256 KiB that annotations may have. Any further workers count as heard.
	maxUnheard = 15000
)

// ReaperLease is the Lease whose holder reaps.
const ReaperLease = "reaper"

// Hubs is what several hubs keep in their namespace, beside the records: their heartbeats and their TLS keys.
type Hubs struct {
	leases  typedcoordinationv1.LeaseInterface
	secrets typedcorev1.SecretInterface
}

// Hubs returns the part of the API that several hubs share.
func (c *Client) Hubs() Hubs {
	return Hubs{
		leases:  c.clientset.CoordinationV1().Leases(HubNamespace),
		secrets: c.clientset.CoreV1().Secrets(HubNamespace),
	}
}

// Heartbeat is a hub's Lease, which the hub renews in each round.
type Heartbeat struct {
	// Version changes at each renewal.
	Version string
	// Unheard are the addresses of the workers that the hub does not hear.
	Unheard []netip.Addr
}

// SendHeartbeat renews a hub's Heartbeat.
func (h Hubs) SendHeartbeat(ctx context.Context, hub netip.Addr, unheard []netip.Addr) error {
	list, err := json.Marshal(unheard[:min(len(unheard), maxUnheard)])
	if err != nil {
		return err
	}
	name := heartbeatPrefix + hub.String()
	lease := applycoordinationv1.Lease(name, HubNamespace).
		WithAnnotations(map[string]string{unheardKey: string(list)}).
		WithSpec(applycoordinationv1.LeaseSpec().WithRenewTime(metav1.NowMicro()))
	_, err = h.leases.Apply(quiet(ctx), lease, forceApply)
	return about("Lease "+name, err)
}

// Heartbeats returns each hub's Heartbeat, and the holder of the ReaperLease.
func (h Hubs) Heartbeats(ctx context.Context) (heartbeats map[netip.Addr]Heartbeat, reaper string, err error) {
	list, err := h.leases.List(quiet(ctx), metav1.ListOptions{})
	if err != nil {
		return nil, "", about("the hubs' Leases", err)
	}
	heartbeats = map[netip.Addr]Heartbeat{}
	for _, lease := range list.Items {
		if lease.Name == ReaperLease && lease.Spec.HolderIdentity != nil {
			reaper = *lease.Spec.HolderIdentity
		}
		hub, err := netip.ParseAddr(strings.TrimPrefix(lease.Name, heartbeatPrefix))
		if err != nil {
			continue
		}
		heartbeat := Heartbeat{Version: lease.ResourceVersion}
		// A hub whose list cannot be read counts as hearing every worker, which reaps none.
		_ = json.Unmarshal([]byte(lease.Annotations[unheardKey]), &heartbeat.Unheard)
		heartbeats[hub] = heartbeat
	}
	return heartbeats, reaper, nil
}

// DeleteHeartbeat deletes a hub's Heartbeat, if there is one.
func (h Hubs) DeleteHeartbeat(ctx context.Context, hub netip.Addr) error {
	name := heartbeatPrefix + hub.String()
	return deleted("Lease "+name, h.leases.Delete(quiet(ctx), name, metav1.DeleteOptions{}))
}

// Keys returns the content of the hubs' Secret and its resource version. The version is "" if there is no Secret.
func (h Hubs) Keys(ctx context.Context) (keys []byte, version string, err error) {
	object, err := h.secrets.Get(quiet(ctx), hubKeysName, metav1.GetOptions{})
	if err != nil {
		return nil, "", about("Secret "+hubKeysName, ignore(err, http.StatusNotFound))
	}
	return object.Data["keys"], object.ResourceVersion, nil
}

// PutKeys replaces the hubs' Secret if it still has this resource version. With "" it creates the Secret.
func (h Hubs) PutKeys(ctx context.Context, keys []byte, version string) error {
	object := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: hubKeysName, ResourceVersion: version},
		Data:       map[string][]byte{"keys": keys},
	}
	if version == "" {
		_, err := h.secrets.Create(quiet(ctx), object, metav1.CreateOptions{})
		return about("Secret "+hubKeysName, err)
	}
	_, err := h.secrets.Update(quiet(ctx), object, metav1.UpdateOptions{})
	return about("Secret "+hubKeysName, err)
}

// DeleteKeys deletes the hubs' Secret, if it is there.
func (h Hubs) DeleteKeys(ctx context.Context) error {
	return deleted("Secret "+hubKeysName, h.secrets.Delete(quiet(ctx), hubKeysName, metav1.DeleteOptions{}))
}
