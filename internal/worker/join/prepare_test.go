package join

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

// User data may run `up` just as the baked service has made its TUN device, and before it has marked that.
func TestALinkThatTheServiceHasYetToMarkIsNotRefused(t *testing.T) {
	given := settings.Layer{}
	given.Set(settings.Cloud, "", "none")
	given.Set(settings.NodeName, "", "n")
	given.Set(settings.Server, "", "https://10.207.0.1:6443")
	given.Set(settings.Token, "", "hunter2")
	given.Set(settings.WGConfig, "", sample.WGQuick)
	from := sources.Open(settings.Input{Root: t.TempDir(), Given: given})
	link := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "wg0"}, Mode: netlink.TUNTAP_MODE_TUN}
	require.NoError(t, netlink.LinkAdd(link))
	t.Cleanup(func() { assert.NoError(t, netlink.LinkDel(link)) })

	_, err := Prepare(t.Context(), from, 0, progress.Discard)
	require.True(t, fault.Has(err, fault.ForeignLink), "with no service at work, it is somebody else's: %v", err)

	unlock, err := disk.Lock(from.Root.At(state.RunLock))
	require.NoError(t, err)
	defer unlock()
	marked := make(chan error, 1)
	time.AfterFunc(100*time.Millisecond, func() { marked <- netlink.LinkSetGroup(link, 0x77676a6e) })
	_, err = Prepare(t.Context(), from, 0, progress.Discard)
	require.NoError(t, err)
	require.NoError(t, <-marked)
}
