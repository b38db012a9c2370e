package registry

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMemberLostWithAHubIsNotSilentUntilTheReaperItselfHasHeardIt(t *testing.T) {
	const round = 5 * time.Second
	l := Lease{NodeUID: "uid", Member: Member{Address: address, State: NotReady}}
	lost, third := netip.MustParseAddr("10.0.0.101"), netip.MustParseAddr("10.0.0.102")
	v, age := NewLiveness(l), time.Duration(0)
	watch := func(rounds int, thirdHears bool) {
		for range rounds {
			age += round
			others := Hearsay{lost: {age: age}, third: {Unheard: map[netip.Addr]bool{address: !thirdHears}}}
			v = v.Among(l, others, round).After(l, round, FromInternet)
		}
	}
	watch(20, false)
	watch(2, true) // The third has restarted.
	watch(20, false)
	assert.Zero(t, v.Silent)

	v = v.Observe(time.Time{}, 1)
	watch(3, false)
	assert.Equal(t, 2*round, v.Silent)
}
