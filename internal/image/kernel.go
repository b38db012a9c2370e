package image

import (
	"fmt"
	"path/filepath"
	"strings"
)

func neededModules() []string {
	return []string{
		// The tunnel and its firewall, flannel, containerd, and the CNI's bridge.
		"wireguard", "nf_tables", "vxlan", "overlay", "bridge", "br_netfilter", "veth",
		// iptables as kube-proxy, flannel and the CNI's portmap use it.
		"nf_conntrack", "nf_nat", "nft_compat", "nft_chain_nat", "ipt_REJECT", "xt_MASQUERADE", "xt_addrtype",
		"xt_comment", "xt_conntrack", "xt_mark", "xt_multiport", "xt_nat", "xt_recent", "xt_statistic", "xt_tcpudp",
	}
}

// checkKernelModules looks at every kernel in the image, since the kernel that boots need not be the one that runs now.
func (c *checker) checkKernelModules() {
	const fix = "install that kernel's extra modules " +
		"(linux-modules-extra-* on Ubuntu, kernel-modules-extra on Amazon Linux), or remove the kernel"

	foundKernel := false
	for _, dir := range c.list("/lib/modules") {
		index := c.read(dir+"/modules.dep") + c.read(dir+"/modules.builtin")
		if !strings.Contains(index, ".ko") {
			continue // A kernel that was removed leaves its folder behind.
		}
		foundKernel = true

		for _, module := range neededModules() {
			if !strings.Contains(index, "/"+module+".ko") {
				what := fmt.Sprintf("the kernel %s lacks the module %s", filepath.Base(dir), module)
				c.fail(codeKernelModule, what, fix)
			}
		}
	}
	if !foundKernel {
		c.fail(codeKernelModule, "no kernel has its modules in /lib/modules", "install the distribution's kernel")
	}
}
