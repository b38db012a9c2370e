package quick

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
)

func TestWorkersGoDirectWithoutLosingAPacketAndFallIdleAgain(t *testing.T) {
	p := newPair(t)
	toB := p.a.PacketsTo(p.b.Address().String() + "/32")
	p.awaitPeers()
	assert.Zero(t, toB(), "an idle peer costs no packets")
	assert.Empty(t, status(t, p.a.Host).Peers)

	listener := p.b.ListenUDP("10.207.0.3:7000")
	defer listener.Close()
	conn, err := p.a.Dial(t.Context(), "udp", "10.207.0.3:7000")
	require.NoError(t, err)
	defer conn.Close()

	// Each datagram is in three fragments, and must arrive before the next is sent.
	sent := make([]byte, 4000)
	got := make([]byte, 5000)
	wentDirect := 0
	for number := uint32(0); wentDirect < 200; number++ {
		require.Less(t, number, uint32(20_000), "the path never turned direct")
		before := p.Relayed()
		binary.BigEndian.PutUint32(sent, number)
		_, err := conn.Write(sent)
		require.NoError(t, err)

		require.NoError(t, listener.SetReadDeadline(time.Now().Add(10*time.Second)))
		n, from, err := listener.ReadFrom(got)
		require.NoError(t, err, "datagram %d is lost", number)
		require.Equal(t, sent, got[:n])
		require.Equal(t, conn.LocalAddr().String(), from.String())
		if p.Relayed() == before {
			wentDirect++
		}
	}

	peers := status(t, p.a.Host).Peers
	require.Len(t, peers, 1)
	assert.Contains(t, peers[0].String(), fmt.Sprintf("b (10.207.0.3): direct at %s:51822, ", p.b.Address()))
	assert.Regexp(t, `wgjoin_hub_relayed_bytes_total [1-9]`, p.metrics())

	lab.Eventually(t, "no more packets are sent", func() bool {
		before := toB()
		time.Sleep(2 * time.Second)
		return toB() == before
	})
	assert.Empty(t, status(t, p.a.Host).Peers)
}

func TestAConnectionSurvivesEachFaultOfItsDirectPath(t *testing.T) {
	t.Parallel()
	faults := map[string]struct {
		cause  func(pair) (mend func())
		reason fault.Code
	}{
		"blocked there": {
			cause:  func(p pair) func() { return p.a.BlockUDPTo(p.b.Address()) },
			reason: direct.SecurityGroup,
		},
		"blocked back": {
			cause:  func(p pair) func() { return p.b.BlockUDPTo(p.a.Address()) },
			reason: direct.SecurityGroup,
		},
		"narrow": {
			cause:  func(p pair) func() { return p.a.BlockLargeUDPTo(p.b.Address()) },
			reason: fault.NarrowPath,
		},
	}
	for name, c := range faults {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			exchange := p.stream()
			p.goDirect()

			mend := c.cause(p)
			exchange()
			why := p.awaitReason(c.reason).Reason
			exchange()
			check := findCheck(t, p.a.Host, "direct-paths")
			assert.Equal(t, report.Warned, check.Status, "%v", check)
			assert.Equal(t, why.Fix, check.Remedy)

			mend()
			p.goDirect()
			exchange()
		})
	}
}

func TestAFlushedRulesetIsRepairedAndARestartIsSurvived(t *testing.T) {
	p := newPair(t)
	exchange := p.stream()
	p.goDirect()

	flushRuleset(p.b.Host)
	exchange()
	p.b.run.Await("repair: make the nftables table")
	p.goDirect()

	p.b.run.Stop(syscall.SIGKILL)
	p.b.run = runInvited(p.b.Host, p.invite())
	exchange()
	p.goDirect()
}

func TestDirectTrafficGoesOnAndBeginsWhileTheHubIsDown(t *testing.T) {
	p := newPair(t)
	p.awaitPeers()
	p.Service.Stop(syscall.SIGKILL)
	exchange := p.stream()
	for range 8 {
		exchange()
		time.Sleep(firewall.DirectFor / 4)
	}
	assert.Equal(t, report.Direct, p.a.Ping("b").Path)
}

func TestNATsAreCrossedUnlessBothChangePorts(t *testing.T) {
	t.Parallel()
	const (
		keepsPorts   = false
		changesPorts = true
	)
	t.Run("two that keep ports", func(t *testing.T) {
		s := newSite(t)
		p := s.joinPair(s.network.NewNAT(t, "198.51.100.9", keepsPorts), s.network.NewNAT(t, "192.0.2.9", keepsPorts))
		assert.Equal(t, "192.0.2.9:51822", p.a.AwaitDirect("b").Endpoint.String())
		p.assertConnects()
	})
	t.Run("one that changes them", func(t *testing.T) {
		s := newSite(t)
		p := s.joinPair(s.network.NewNAT(t, "198.51.100.9", changesPorts), s.network.Internet("192.0.2.9"))
		p.goDirect()
		p.assertConnects()
	})
	t.Run("two that change them", func(t *testing.T) {
		s := newSite(t)
		first := s.network.NewNAT(t, "198.51.100.9", changesPorts)
		second := s.network.NewNAT(t, "192.0.2.9", changesPorts)
		p := s.joinPair(first, second)
		p.awaitReason(direct.NAT)
		p.assertConnects()
	})
}

func TestARemovedWorkerLosesItsPeersAndItsAddressReachesOnlyTheNextHolder(t *testing.T) {
	p := newPair(t, "--network=10.207.0.0/29")
	for _, name := range []string{"c", "d", "e"} {
		granted(t, p.outside.NewCaller(p.invite(), name))
	}
	p.goDirect()
	// b never hears of its own removal, and a hears of it only once it runs again.
	p.b.BlockTCP()
	p.a.run.Signal(syscall.SIGSTOP)
	p.Must("wgjoin", "hub", "remove", "b")
	access := p.invite()
	assertRefused(t, p.outside.NewCaller(access, "next"), "pool-full", "no free address")

	p.a.run.Signal(syscall.SIGCONT)
	lab.Eventually(t, "a has dropped b", func() bool { return directPeers(p.a.Host) == 0 })
	assert.False(t, crosses(t, p.b.Host, p.a.Host, "10.207.0.2:7000"))

	next := p.joinIn(p.network, "next")
	assert.Equal(t, "10.207.0.3", p.a.AwaitDirect("next").Address.String())
	assert.True(t, crosses(t, p.a.Host, next.Host, "10.207.0.3:7000"))
	assert.False(t, crosses(t, p.a.Host, p.b.Host, "10.207.0.3:7000"))
}

func TestAWorkerCannotSendAsAnother(t *testing.T) {
	p := newPair(t)
	p.goDirect()
	p.joinIn(p.network, "c")
	p.a.AwaitDirect("c")
	listener := p.a.ListenUDP(":7000")
	defer listener.Close()

	alias := func(text string) string {
		addr, _ := netmap.Alias(netip.MustParseAddr(text))
		return addr.String()
	}
	for _, from := range []string{"10.207.0.4", alias("10.207.0.4"), "10.207.0.1", "10.207.0.3", alias("10.207.0.3")} {
		p.b.SendRawUDP("wg0", from, alias("10.207.0.2"), 7000, from)
	}
	require.NoError(t, listener.SetReadDeadline(time.Now().Add(10*time.Second)))
	got := make([]byte, 100)
	n, from, err := listener.ReadFrom(got)
	require.NoError(t, err)
	assert.Equal(t, alias("10.207.0.3"), string(got[:n]), "only its own alias passes")
	assert.Equal(t, "10.207.0.3:7000", from.String())
}

func TestTurningDirectPathsOffAndLeavingLeaveNothingBehind(t *testing.T) {
	p := newPair(t)
	p.goDirect()

	p.b.run.Stop(syscall.SIGTERM)
	p.b.run = runAgent(p.b.Host, accessFlags(p.invite(), "--direct-paths=false")...)
	assert.Contains(t, p.awaitReason(direct.Off).Reason.What, "off on b")
	assert.False(t, hasSwapTable(p.b.Host))
	assert.Zero(t, directPeers(p.a.Host)+directPeers(p.b.Host))

	c := p.joinIn(p.network, "c")
	p.a.AwaitDirect("c")
	c.run.Stop(syscall.SIGTERM)
	c.k3s.Stop(syscall.SIGTERM)
	c.Must("wgjoin", "down")
	assert.False(t, hasSwapTable(c.Host))

	p.joinIn(p.network, "d").AwaitDirect("a")
	p.Must("wgjoin", "hub", "init", "--no-start", "--direct-paths=false")
	p.restartService()
	lab.Eventually(t, "a has none", func() bool { return !hasSwapTable(p.a.Host) && directPeers(p.a.Host) == 0 })
	assert.Contains(t, p.a.Ping("d").Reason.What, "off on the hub")
}

func TestAWorkerWhosePortIsTakenJoinsAndWarns(t *testing.T) {
	s := newSite(t)
	access := s.invite()
	host := s.network.NewHost(t, "b")
	host.Do(func() error {
		conn, err := net.ListenPacket("udp4", ":4500")
		t.Cleanup(func() { _ = conn.Close() })
		return err
	})

	a := s.joinIn(s.network, "a", "--wg-port=4500")
	host.Env = append(host.Env, "WGJOIN_WG_PORT=4500")
	assert.Contains(t, awaitReady(runInvited(host, access)).Output(), "another program has UDP 4500")
	assert.Equal(t, 4500, a.Device("wg0").ListenPort)
	assert.NotEqual(t, uint16(4500), a.AwaitDirect("b").Endpoint.Port())
	assert.Equal(t, 2, a.Run("wgjoin", "ping", "nobody").Wait())
}

func TestAWorkerWithoutNFTablesIsReachedThroughTheHub(t *testing.T) {
	s := newSite(t)
	p := pair{site: s, a: s.joinIn(s.network, "a")}
	p.b = &member{Host: s.network.NewHost(t, "b")}
	access := s.invite()
	withoutNetfilter := []string{lab.Program("tracer"), "-no-netfilter"}
	agent := agentCommand(accessFlags(access, "--invite", access.Invite)...)

	run := awaitReady(p.b.Start(slices.Concat(withoutNetfilter, agent)...))
	run.Await("the kernel has no nftables, so all traffic goes through the hub")
	p.awaitReason(direct.NoNFTables)
	p.assertConnects()
	assert.Zero(t, directPeers(p.a.Host)+directPeers(p.b.Host))
}

func TestOnlyMembersGetTheListAndNoneCanAimOthersAtALocalAddress(t *testing.T) {
	p := newPair(t)
	caller := p.outside.NewCaller(p.invite(), "caller")
	offer := func(local string) (protocol.PeersReply, error) {
		return protocol.PeersRoute.Post(t.Context(), caller.Client, protocol.PeersRequest{
			Offer: protocol.Offer{Ability: protocol.Able, Local: netip.MustParseAddrPort(local)},
		})
	}

	_, err := offer("192.0.2.1:1")
	assert.True(t, fault.Has(err, protocol.UnknownKey), err)
	granted(t, caller)

	// The hub drops the loopback address. The second address is a's own, which only a can tell.
	for _, local := range []string{"127.0.0.9", p.a.Address().String()} {
		packets := p.a.PacketsTo(local + "/32")
		_, err = offer(local + ":53")
		require.NoError(t, err)
		lab.Eventually(t, "a has the caller as a peer", func() bool { return directPeers(p.a.Host) == 2 })
		assert.Equal(t, report.ViaHub, p.a.Ping("caller").Path)
		assert.Zero(t, packets(), local)
	}
}

func TestDoctorWarnsOnlyOfWorkersInTheSameVPC(t *testing.T) {
	s := newSite(t)
	launch := func(number int, vpc string) *member {
		m := s.newInstance(numberedInstance(number), s.Must("wgjoin", "hub", "user-data"))
		m.imds.SetVPC(vpc)
		m.run = runAgent(m.Host)
		return s.await(m)
	}

	first := launch(1, "vpc-0a")
	for number, vpc := range []string{"vpc-0b", "vpc-0a"} {
		other := launch(number+2, vpc)
		first.BlockUDPTo(other.Address())
		lab.Eventually(t, "the other is a peer", func() bool { return directPeers(first.Host) == number+1 })
		warned := strings.Contains(first.Must("wgjoin", "doctor"), "security group reach itself on UDP 51822")
		assert.Equal(t, vpc == "vpc-0a", warned, vpc)
	}
}

func TestAStaticWorkerIsReachedThroughTheHubBesideDirectOnes(t *testing.T) {
	w := newWorker(t)
	w.joined()
	w.cluster.Must("wgjoin", "hub", "init", "--adopt", "--no-start", "--yes", "--public-address", lab.ServerAddress)
	s := &site{Hub: &lab.Hub{Cluster: w.cluster}, t: t, network: w.network}
	s.StartService()

	a := s.joinIn(s.network, "a")
	s.joinIn(s.network, "b").AwaitDirect("a")
	assert.True(t, crosses(t, a.Host, w.Host, w.peer.Address+":7000"))
	assert.True(t, crosses(t, w.Host, a.Host, s.Leases()["a"].Address.String()+":7000"))
	assert.Positive(t, s.Relayed())
	assert.False(t, hasSwapTable(w.Host))
}
