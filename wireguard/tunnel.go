package wireguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

// Tunnel keeps one link in the state of a [Config]. It changes the link in
// place and never deletes it, because flannel.1 would go with it. A link that
// something else made is checked and never changed. Its methods must not run concurrently.
type Tunnel struct {
	// Name is the link's name.
	Name string
	// Foreign says that something else brings this link up, so it is awaited and never created.
	Foreign bool

	userspace *userspace
	endpoints map[wgtypes.Key]string // as configured when they were last set
}

// Plan returns what [Tunnel.Apply] would change, a line each, and changes nothing.
func (t *Tunnel) Plan(ctx context.Context, config *Config) (lines []string, _ error) {
	want := *config
	have, err := observe(t.Name)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	if t.leavesAlone(have) {
		return nil, nil
	}
	if have.Index == 0 || have.Userspace && have.Device.Name == "" && err == nil {
		lines = append(lines, t.describeStart(have))
	}
	lines = append(lines, netmap.DiffLink(want, have).Describe(t.Name)...)
	if err != nil {
		return append(lines, "set key and peers where they differ (only root can compare them)"), nil
	}
	endpoints, err := t.resolve(ctx, want, have.Device)
	_, deviceLines := netmap.DiffDevice(want, have.Device, endpoints)
	return append(lines, deviceLines...), err
}

// Apply brings the link to config and returns what it changed, also with an error. Called
// again, it repairs drift and looks up the endpoint of each peer whose handshake is stale.
func (t *Tunnel) Apply(ctx context.Context, config *Config) (lines []string, _ error) {
	want := *config
	have, err := observe(t.Name)
	if err != nil {
		return nil, err
	}
	if t.leavesAlone(have) {
		if have.Index == 0 {
			return nil, &fault.Error{
				Code: fault.LinkDown, What: t.Name + " is not up",
				Why: fmt.Sprintf("wg-quick@%s.service is enabled, so wgjoin leaves the link to it", t.Name),
				Fix: "start that unit, or hand the link to wgjoin with: systemctl disable wg-quick@" + t.Name,
			}
		}
		return nil, t.checkForeign(want, have)
	}

	if have.Index == 0 || have.Userspace && !t.userspace.serves(have) {
		lines = append(lines, t.describeStart(have))
		have, err = t.start(want, have)
		if err != nil {
			return nil, err
		}
	}
	diff := netmap.DiffLink(want, have)
	lines = append(lines, diff.Describe(t.Name)...)
	err = applyLink(diff, have.Index)
	if err == nil && len(diff.DropAddresses) > 0 {
		have, err = observe(t.Name)
		if err == nil {
			err = applyLink(netmap.DiffLink(want, have), have.Index)
		}
	}
	if err != nil {
		return lines, fmt.Errorf("%s: %w", t.Name, err)
	}
	deviceLines, err := t.configure(ctx, want, have.Device)
	return append(lines, deviceLines...), err
}

func (t *Tunnel) leavesAlone(have netmap.Link) bool {
	return !have.Ours && (have.Index != 0 || t.Foreign)
}

func (t *Tunnel) describeStart(have netmap.Link) string {
	if have.Index == 0 {
		return "create " + t.Name
	}
	return "attach wireguard-go to " + t.Name
}

// start creates the link in the kernel. If the kernel cannot, or a TUN device is there already, it runs wireguard-go.
func (t *Tunnel) start(want netmap.NetMap, have netmap.Link) (netmap.Link, error) {
	t.Close()
	var err error
	if have.Index == 0 {
		err = createInKernel(t.Name, want.MTU)
	}
	if have.Index != 0 || errors.Is(err, unix.EOPNOTSUPP) {
		t.userspace, err = startUserspace(t.Name, cmp.Or(have.MTU, want.MTU))
	}
	if err != nil {
		return have, &fault.Error{
			Kind: fault.Final, What: "cannot create " + t.Name, Why: err.Error(),
			Fix: "run as root, with the wireguard or tun kernel module " +
				"(in a container: CAP_NET_ADMIN and /dev/net/tun)",
		}
	}
	return observe(t.Name)
}

// configure comes last, so that the link is up when the keepalive starts the first handshake.
func (t *Tunnel) configure(ctx context.Context, want netmap.NetMap, have wgtypes.Device) ([]string, error) {
	endpoints, lookupErr := t.resolve(ctx, want, have)
	change, lines := netmap.DiffDevice(want, have, endpoints)
	var err error
	if t.userspace != nil {
		// wireguard-go would take up to a second to notice that the link is up.
		err = t.userspace.device.Up()
	}
	if err == nil && len(lines) > 0 {
		err = netdump.ConfigureDevice(t.Name, change)
	}
	if err != nil {
		failure := fault.Wrap(err, "cannot configure "+t.Name, "")
		if change.ListenPort != nil {
			failure.Fix = fmt.Sprintf("if another program holds UDP %d, change ListenPort or leave it out",
				want.ListenPort)
		}
		return nil, failure
	}
	configured := make(map[wgtypes.Key]string, len(want.Peers))
	for _, peer := range want.Peers {
		old, known := t.endpoints[peer.PublicKey]
		if _, set := endpoints[peer.PublicKey]; set || !known {
			old = peer.Endpoint
		}
		configured[peer.PublicKey] = old
	}
	t.endpoints = configured
	return lines, lookupErr
}

// Close stops embedded wireguard-go, if it runs. The link stays.
func (t *Tunnel) Close() {
	t.userspace.close()
	t.userspace = nil
}
