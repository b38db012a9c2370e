package quick

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestUpProvesAChangedHubOrFingerprintBeforeItSavesIt(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	m.up()
	files := m.Files("/etc/wgjoin", "/var/lib/wgjoin")
	for flag, says := range map[string]string{
		"--hub=" + lab.ServerAddress + ":51821":                         "no answer from the hub",
		"--hub-fingerprint=" + string(protocol.NewKeys().Fingerprint()): "does not have the key",
	} {
		up := m.Run("wgjoin", "up", flag)
		assert.Equal(t, 1, up.Wait())
		assert.Contains(t, up.Output(), says)
		assert.Contains(t, up.Output(), "nothing was saved")
		assert.Equal(t, files, m.Files("/etc/wgjoin", "/var/lib/wgjoin"))
	}

	m.Write("/etc/hosts", lab.ServerAddress+" vps.test\n")
	m.Must("wgjoin", "up", "--hub=vps.test")
	assert.Contains(t, m.Read("/var/lib/wgjoin/enrolment.json"), `"hub": "vps.test:51820"`)

	// One that is written into the file by hand neither keeps the node out nor replaces the hub that works.
	m.stopUnit(wgjoinUnit)
	m.Must("sed", "-i", "s/vps.test/wrong.test/", "/etc/wgjoin/config.yaml")
	require.NoError(t, m.systemd.Start(wgjoinUnit))
	m.awaitHealthy()
	assert.Contains(t, m.Run("wgjoin", "down").Output(), "leave the hub")
}

func TestWhatIsCalledReadOnlyWorksOnAReadOnlyDiskAndWritesNothing(t *testing.T) {
	s := newSite(t)
	s.joinInvited("home")
	s.Service.Stop(syscall.SIGTERM)
	s.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/home", nil) // This is news to the records.
	files := s.Files("/etc", "/var", "/run")
	for _, readOnly := range []bool{false, true} {
		s.Remount("/var", readOnly)
		assert.Contains(t, s.Leases(), "home")
		assert.Len(t, lab.Ask[report.Invites](s.Hub, "invite", "--list"), 1)
		s.Must("wgjoin", "hub", "user-data")
		assert.NotEmpty(t, s.Diagnose("wgjoin", "doctor").Checks)
		assert.Equal(t, files, s.Files("/etc", "/var", "/run"))
	}
}

func TestAdminCommandsRunAtOnceWhileTheServiceIsStoppedOrStarts(t *testing.T) {
	s := newSite(t)
	s.Service.Stop(syscall.SIGTERM)
	var commands []*lab.Process
	for range 8 {
		commands = append(commands, s.Start("wgjoin", "hub", "invite"), s.Start("wgjoin", "hub", "nodes"))
	}
	s.StartService()
	for _, command := range commands {
		assert.Zero(t, command.Wait(), command.Output())
	}
	assert.Len(t, lab.Ask[report.Invites](s.Hub, "invite", "--list"), 8)
}

func TestAdminCommandsWorkWhileAnAdoptedLinkIsDown(t *testing.T) {
	t.Parallel()
	vps := lab.NewNetwork(t).NewPublicHost(t, "vps")
	vps.StartWireGuard("wg0", wgtypes.Config{PrivateKey: new(lab.NewKey(t)), ListenPort: new(51820)}, "10.9.0.1/24")
	vps.Must("wgjoin", "hub", "init", "--no-start", "--adopt", "--public-address", lab.ServerAddress)
	vps.DeleteLink("wg0")
	vps.Start("wgjoin", "hub", "serve").Await("waiting for the adopted link")
	vps.Must("wgjoin", "hub", "invite")
	vps.Must("wgjoin", "hub", "nodes")
}

func TestACommandOnACopyOfTheHubsFilesLeavesTheLiveHubAlone(t *testing.T) {
	s := newSite(t)
	s.joinInvited("home")
	s.Must("sh", "-ec", "mkdir /opt/disk; cp -a --parents /etc/wgjoin /var/lib /opt/disk")
	s.Must("wgjoin", "hub", "remove", "home", "--root=/opt/disk")
	assert.Len(t, s.Device("wg0").Peers, 1)
	s.assertFullMember("home")
}

func TestInitAsksBeforeANewPortCutsWorkersOffAndPlansUnderTheLock(t *testing.T) {
	s := newSite(t)
	move := func(port string) *lab.Process { return s.Run("wgjoin", "hub", "init", "--no-start", "--port="+port) }
	require.Zero(t, move("51821").Wait(), "there is no worker yet")
	granted(t, s.outside.NewCaller(s.invite(), "home"))
	refusal := move("51822")
	assert.Equal(t, 2, refusal.Wait())
	assert.Contains(t, refusal.Output(), "This will cut every worker off")
	assert.Contains(t, s.Read("/etc/wgjoin/hub.yaml"), "port: 51821")

	var unlock func()
	s.Do(func() (err error) {
		unlock, err = disk.Lock("/run/wgjoin/edit.lock")
		return err
	})
	defer unlock()
	busy := move("51822").Output()
	assert.Contains(t, busy, "another wgjoin is changing this machine")
	assert.NotContains(t, busy, "Would do")
}
