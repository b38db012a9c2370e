package standin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
)

// Where a machine that runs pods has the parts for that.
const (
	FlannelDir = "/opt/flannel"
	CNIDir     = "/opt/cni/bin"
)

const subnetFile = "/run/flannel/subnet.env"

// flannelPlugin does the job of flannel's CNI plugin, which is a project of its own: it hands the bridge plugin
// the range and the MTU that flannel has written. Until flannel is up, no pod gets a network.
const flannelPlugin = `#!/bin/sh
[ "$CNI_COMMAND" = DEL ] && [ ! -e ` + subnetFile + ` ] && exit 0
. ` + subnetFile + `
range6=${FLANNEL_IPV6_SUBNET:+', [{"subnet": "'${FLANNEL_IPV6_SUBNET%1/*}/${FLANNEL_IPV6_SUBNET#*/}'"}]'}
route6=${FLANNEL_IPV6_NETWORK:+', {"dst": "'$FLANNEL_IPV6_NETWORK'"}'}
CNI_PATH=` + CNIDir + ` exec ` + CNIDir + `/bridge <<END
{"cniVersion": "1.0.0", "name": "cbr0", "type": "bridge", "mtu": $FLANNEL_MTU,
 "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
 "ipam": {"type": "host-local", "ranges": [[{"subnet": "${FLANNEL_SUBNET%.1/*}.0/${FLANNEL_SUBNET#*/}"}]$range6],
          "routes": [{"dst": "$FLANNEL_NETWORK"}$route6]}}
END
`

// runsPods reports whether the machine has the parts for pods. Most tests do without their cost.
func runsPods() bool {
	_, err := os.Stat(FlannelDir)
	return err == nil && hasKubernetes()
}

// writeCNI comes before flannel starts, as in k3s. So a Node that is Ready may have no pod network yet.
func (a *agent) writeCNI() {
	writeProgram(a.dir+"/bin/flannel", flannelPlugin)
	if err := os.Symlink(CNIDir+"/loopback", a.dir+"/bin/loopback"); !errors.Is(err, fs.ErrExist) {
		check(err)
	}
	writeFile(a.dir+"/etc/cni/net.d/10-flannel.conflist",
		[]byte(`{"cniVersion":"1.0.0","name":"cbr0","plugins":[{"type":"flannel"}]}`))
}

// startPodNetwork runs kube-proxy, and flannel on the link of this name. As k3s does, it waits for the Node's
// pod range, and not for flannel to work.
func (a *agent) startPodNetwork(api API, link string) error {
	// Both settings belong to the network namespace, so the machine's own stay as they are.
	for _, key := range []string{"ipv4/ip_forward", "bridge/bridge-nf-call-iptables"} {
		if err := os.WriteFile("/proc/sys/net/"+key, []byte("1"), 0o600); err != nil {
			return fmt.Errorf("%w; pods need the br_netfilter module", err)
		}
	}
	pods := a.clusterConfig().ClusterIPRanges
	a.startKubeProxy(commaList(pods))

	until(func() bool {
		node, _ := api.Call(http.MethodGet, nodes+"/"+a.name, nil)
		return node.Spec.PodCIDR != ""
	})
	netConf := Patch{"Network": pods[0].String(), "Backend": Patch{"Type": "vxlan"}}
	if len(pods) > 1 {
		netConf["EnableIPv6"], netConf["IPv6Network"] = true, pods[1].String()
		check(os.WriteFile("/proc/sys/net/ipv6/conf/all/forwarding", []byte("1"), 0o600))
		check(os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-ip6tables", []byte("1"), 0o600))
	}
	spawn("/var/log/flannel.log", FlannelDir+"/flannel", "--node="+a.name, "--iface="+link, "--subnet-file="+subnetFile,
		"--kubeconfig="+a.kubeconfigOf("k3s-controller"),
		"--net-conf="+writeFile(a.dir+"/etc/flannel/net-conf.json", must(json.Marshal(netConf))))
	return nil
}

func (a *agent) startKubeProxy(podRange string) {
	args := []string{
		"--kubeconfig=" + a.kubeconfigOf("kube-proxy"), "--hostname-override=" + a.name, "--cluster-cidr=" + podRange,
		"--proxy-mode=iptables", "--healthz-bind-address=127.0.0.1",
		// With zeros it leaves conntrack alone, whose table is the whole machine's.
		"--conntrack-max-per-core=0", "--conntrack-min=0",
		"--conntrack-tcp-timeout-established=0s", "--conntrack-tcp-timeout-close-wait=0s",
	}
	for _, arg := range a.flags["kube-proxy-arg"] {
		args = append(args, "--"+strings.TrimPrefix(arg, "--"))
	}
	spawn("/var/log/kube-proxy.log", kubeBin+"/kube-proxy", args...)
}

// kubeconfigOf gets the certificate of one of k3s's parts, and returns the path of a kubeconfig that holds it.
func (a *agent) kubeconfigOf(part string) string {
	user := splitPair(a.fetch("client-" + part + ".crt"))
	return writeFile(a.dir+"/"+strings.ReplaceAll(part, "-", "")+".kubeconfig", kubeconfig(a.server, a.ca.crt, user))
}

// fetch asks the supervisor until it answers.
func (a *agent) fetch(route string) (body []byte) {
	until(func() bool {
		var err error
		body, _, err = a.get("/v1-k3s/"+route, nil, a.certificate.tls())
		return err == nil
	})
	return body
}
