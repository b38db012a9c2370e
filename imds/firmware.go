package imds

import (
	"io/fs"
	"os"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
)

// OnEC2 reports whether the firmware says that this machine is an EC2 instance. It makes no network call, so a cloud
// that imitates IMDS is not taken for EC2.
func OnEC2() bool { return onEC2(os.DirFS("/sys")) }

func onEC2(sys fs.FS) bool {
	read := func(path string) string {
		data, _ := fs.ReadFile(sys, path) // Most machines lack some of these files.
		return strings.ToLower(strings.TrimSpace(string(data)))
	}

	vendor := read("class/dmi/id/sys_vendor")
	if vendor == "amazon ec2" || ec2name.IsInstanceID(read("class/dmi/id/board_asset_tag")) {
		return true
	}
	// Older instance types run on Xen.
	if vendor == "xen" && strings.Contains(read("class/dmi/id/bios_version"), "amazon") {
		return true
	}
	return strings.HasPrefix(read("hypervisor/uuid"), "ec2")
}
