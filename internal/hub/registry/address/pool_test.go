package address

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

func smallPool() Pool { return Pool{Network: Network{Own: netip.PrefixFrom(hubfake.Address(1), 29)}} }

func next(t *testing.T, pool Pool, records registry.Records, name string) netip.Addr {
	addr, err := pool.Next(records, name)
	require.NoError(t, err)
	return addr
}

func nodeAt(name string, number int) *kube.Node {
	return &kube.Node{Name: name, Addresses: []netip.Addr{hubfake.Address(number)}}
}

func TestTheOperatorsAddressesAreNeverLeased(t *testing.T) {
	pool := smallPool()
	pool.Ranges = []netip.Prefix{netip.PrefixFrom(hubfake.Address(2), 31)}
	assert.Equal(t, hubfake.Address(4), next(t, pool, registry.Records{}, "n"))

	pool.Own6 = netip.MustParsePrefix("fd07::1/64")
	pool.Ranges = append(pool.Ranges, netip.MustParsePrefix("fd07::4/128"))
	assert.Equal(t, hubfake.Address(5), next(t, pool, registry.Records{}, "n"), "nor is one whose IPv6 twin is theirs")
}

func TestANodesAddressGoesOnlyToItsOwnName(t *testing.T) {
	pool := smallPool()
	pool.Nodes = []*kube.Node{nodeAt("a", 2), nodeAt("b", 5)}
	assert.Equal(t, hubfake.Address(3), next(t, pool, registry.Records{}, "new"))
	assert.Equal(t, hubfake.Address(5), next(t, pool, registry.Records{}, "b"))
	assert.True(t, pool.Displaced(hubfake.Lease("b", 2)))

	pool.Nodes[1] = nodeAt("b", 2)
	assert.False(t, pool.Displaced(hubfake.Lease("b", 2)), "a Node that claims a neighbour's address moves nobody")
}

func TestAnAddressThatWorkersRememberGoesOnlyToTheSameName(t *testing.T) {
	pool := smallPool()
	pool.Remembered = map[netip.Addr]string{hubfake.Address(2): "old"}
	assert.Equal(t, hubfake.Address(3), next(t, pool, registry.Records{}, "new"))
	assert.Equal(t, hubfake.Address(2), next(t, pool, registry.Records{}, "old"))
}

func TestEachHubTakesItsOwnShareFirstAndThenAnyAddress(t *testing.T) {
	records := hubfake.Records(hubfake.Hub("first", 1, ""), hubfake.Hub("second", 2, ""))
	var numbers []byte
	for i := range 4 {
		records.Cursor = next(t, smallPool(), records, "")
		records = records.Grant(registry.Peer{Name: fmt.Sprint(i), Address: records.Cursor})
		numbers = append(numbers, records.Cursor.As4()[3])
	}
	assert.Equal(t, []byte{4, 6, 3, 5}, numbers)
}

func TestOnlyTheLatestFreedAddressesAreRemembered(t *testing.T) {
	var freed registry.FreedAddresses
	for number := range maxFreed {
		freed = freed.With(hubfake.Address(number).String(), uint64(number+1))
	}
	freed = Free(freed, hubfake.Address(maxFreed))
	assert.Equal(t, maxFreed, freed.Len())
	assert.False(t, freed.Has(hubfake.Address(0).String()))
}
