package quick

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/ipv4"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

func takeWithNetworkd(h *lab.Host) {
	h.Write(fmt.Sprint("/run/systemd/netif/links/", h.Link("wg0").Index),
		"ADMIN_STATE=configured\nNETWORK_FILE=/etc/systemd/network/99-all.network\n")
}

// moveFlannel puts flannel's overlay on eth0, outside the tunnel.
func moveFlannel(h *lab.Host) {
	h.DeleteLink("flannel.1")
	overlay := &netlink.Vxlan{
		LinkAttrs:    netlink.LinkAttrs{Name: "flannel.1"},
		VxlanId:      1,
		VtepDevIndex: h.Link("eth0").Index,
		Port:         8472,
	}
	h.Do(func() error { return netlink.LinkAdd(overlay) })
}

// flushProxy deletes kube-proxy's rules.
func flushProxy(h *lab.Host) {
	h.Do(func() error {
		conn := &nftables.Conn{}
		conn.DelTable(standin.ProxyTable())
		return conn.Flush()
	})
}

func addNetwork(h *lab.Host, prefix string) {
	h.Do(func() error { return lab.SetUp("eth0", netip.MustParsePrefix(prefix)) })
}

func fillDisk(h *lab.Host, dir string) {
	fill, _ := h.SmallDisk(dir)
	fill()
}

func stopForwarding(h *lab.Host) {
	h.Write("/proc/sys/net/ipv4/ip_forward", "0")
}

func setProxy(h *lab.Host, unit string) {
	h.Write("/etc/systemd/system/"+unit+".d/proxy.conf",
		"[Service]\nEnvironment=https_proxy=http://me:hunter2@proxy.test:3128 NO_PROXY=localhost,10.207.0.1\n")
}

// enrollee is an instance that has joined the site's hub.
type enrollee struct {
	*member
	site *site
	// command is what runs `doctor`.
	command []string
}

// behindTwoHops moves IMDS to the other side of the router, with EC2's hop limit of 1 on the reply that holds a token.
func behindTwoHops(e *enrollee) {
	t := e.site.t
	mock := imdsmock.New(e.name)
	mock.Fault("api/token", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		if !assert.NoError(t, ipv4.NewConn(conn).SetTTL(1)) {
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nX-Aws-Ec2-Metadata-Token-Ttl-Seconds: 60\r\n\r\nt")
	})

	far := e.site.network.NewHost(t, "far")
	far.Serve(":1338", mock)
	e.command = append(e.command, "--imds-endpoint=http://"+net.JoinHostPort(far.Address().String(), "1338"))
}

// addNode makes a Node that no machine is behind. ready is the status of its Ready condition.
func (s *site) addNode(name, providerID, ready string) {
	s.Expect(http.StatusCreated, http.MethodPost, "/api/v1/nodes", standin.Patch{
		"metadata": standin.Patch{"name": name},
		"spec":     standin.Patch{"providerID": providerID},
		"status":   standin.Patch{"conditions": []standin.Condition{{Type: "Ready", Status: ready}}},
	})
}

// addLeasedNode is addNode for a Node that has a lease.
func (s *site) addLeasedNode(name, providerID, ready string) {
	granted(s.t, s.outside.NewCaller(s.invite(), name))
	s.addNode(name, providerID, ready)
}

// addPatchedNode makes a Node that has a lease and is Ready, and then patches the Node.
func (s *site) addPatchedNode(name string, patch standin.Patch) {
	s.addLeasedNode(name, "aws:///z/"+name, "True")
	s.Expect(http.StatusOK, http.MethodPatch, "/api/v1/nodes/"+name, patch)
}

func (s *site) editConfig(from, to string) {
	s.Write("/etc/wgjoin/hub.yaml", strings.Replace(s.Read("/etc/wgjoin/hub.yaml"), from, to, 1))
}
