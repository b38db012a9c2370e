package netmap

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

func parse(t require.TestingT, text string) *NetMap {
	config, err := ParseWGQuick([]byte(text))
	require.NoError(t, err)
	return config
}

func edit(old, replacement string) string {
	return strings.Replace(sample.WGQuick, old, replacement, 1)
}

func prefixes(texts ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func TestParseFillsInTheDefaults(t *testing.T) {
	config := parse(t, sample.WGQuick)
	assert.Equal(t, 1420, config.MTU)
	assert.Equal(t, "10.207.0.2", config.Address().String())
	assert.Equal(t, 25*time.Second, config.Peers[0].Keepalive)
	assert.Empty(t, config.Routes(), "the address's own route covers the range")
	assert.True(t, config.Reaches(netip.MustParseAddr("10.207.0.1")))
	assert.False(t, config.Reaches(netip.MustParseAddr("203.0.113.7")))
}

func TestParseFollowsWGQuick(t *testing.T) {
	config := parse(t, `[peer] # the section may come first
publickey=`+sample.PeerKey[:20]+" "+sample.PeerKey[20:]+`
AllowedIPs = 10.1.2.3/16, 10.9.0.1,
AllowedIPs = +fd00::/64, 10.1.5.0/24, 10.8.0.0/16, -10.8.0.0/16
AllowedIPs =
Endpoint = old.example.com:1
Endpoint = [2001:db8::1]:51820
PersistentKeepalive = off
[Interface]
Address = fd00::2/64 10.207.0.2
DNS = 10.207.0.1
PostUp = iptables -A FORWARD -i %i -j ACCEPT; echo ${HOME} <in
[ INTERFACE ]
PrivateKey = `+sample.PrivateKey+`#comment
postup = true
SaveConfig = false
ListenPort = 51821
FwMark = 0xca6c
MTU = 1380`)
	assert.Equal(t, prefixes("fd00::2/64", "10.207.0.2/32"), config.Addresses)
	assert.Equal(t, "10.207.0.2", config.Address().String())
	assert.Equal(t, []string{"DNS", "PostUp"}, config.Ignored)
	assert.Equal(t, []int{51821, 0xca6c, 1380}, []int{config.ListenPort, config.FirewallMark, config.MTU})
	peer := config.Peers[0]
	assert.Equal(t, "[2001:db8::1]:51820", peer.Endpoint)
	assert.Zero(t, peer.Keepalive)
	assert.Equal(t, prefixes("10.1.0.0/16", "10.1.5.0/24", "10.9.0.1/32", "fd00::/64"), peer.AllowedIPs)
	assert.Equal(t, []Route{
		{To: prefixes("10.1.0.0/16")[0], Table: 254},
		{To: prefixes("10.9.0.1/32")[0], Table: 254},
	}, config.Routes())
}

func TestTableChoosesWhereRoutesGo(t *testing.T) {
	assert.Empty(t, parse(t, edit("/16\n", "/32\nTable = off\n")).Routes())
	assert.Equal(t, []Route{{To: prefixes("10.207.0.0/16")[0], Table: 1000}},
		parse(t, edit("/16\n", "/16\nTable = 1000\n")).Routes())
}

func TestAPrefixGivenTwiceBelongsToTheLaterPeer(t *testing.T) {
	config := parse(t, sample.WGQuick+"[Peer]\nPublicKey = "+sample.PresharedKey+"\nAllowedIPs = 10.207.0.0/16\n")
	assert.Empty(t, config.Peers[0].AllowedIPs)
	assert.Len(t, config.Peers[1].AllowedIPs, 1)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, data := range sample.Saved(sample.WGQuick) {
		assert.Equal(t, parse(t, sample.WGQuick), parse(t, string(data)), name)
	}
}

func TestEachMistakeIsNamedWithoutItsKey(t *testing.T) {
	own := parse(t, sample.WGQuick).PublicKey().String()
	for text, want := range map[string]string{
		edit("10.207.0.2/16", "10.207.0.2/0"):            "10.207.0.2/0 would send all traffic",
		edit("10.207.0.0/16", "10.1.0.0/16 10.2.0.0/16"): "separate several with commas",
		edit("10.207.0.0/16", "203.0.113.0/24"):          "the endpoint 203.0.113.7 lies in the tunnel's own range",

		edit(sample.PrivateKey, sample.PrivateKey[1:]):         "line 2: PrivateKey: not a WireGuard key",
		edit(sample.PrivateKey, "${private_key}"):              "line 2: PrivateKey: holds an unfilled placeholder",
		edit(sample.PeerKey, "<server public key>"):            "PublicKey: holds an unfilled placeholder",
		edit(sample.PeerKey, own):                              "this machine's own public key",
		edit("PrivateKey = ", "PrivateKey =\n"):                "line 3: not of the form Key = value",
		edit("PrivateKey = ", "PrivateKey: "):                  "line 2: not of the form Key = value",
		edit("PrivateKey", "Address"):                          "the value is not an address",
		edit("PrivateKey", "Private_Key"):                      "Private_Key: not a key of [Interface]",
		edit("[Interface]\n", ""):                              "a key comes before any section",
		edit("[Peer]", "; note\n[Peer]"):                       "comments start with #",
		edit("[Peer]\n", "[Peer]\n[Peer]\n"):                   "line 5: this [Peer] has no PublicKey",
		edit(":51820", ""):                                     "is not host:port",
		edit("Address = 10.207.0.2/16", ""):                    "has no Address",
		edit("Address = 10.207.0.2/16", "Address ="):           "has no Address",
		edit("\n\n", "\nMTU = 100\n"):                          "not a number from 576 to 65535",
		edit("\n\n", "\nTable = vpn\n"):                        "the table's number",
		sample.WGQuick + "[Peer]\nPublicKey=" + sample.PeerKey: "same PublicKey as the one at line 5",
		"": "there is no [Peer]",
	} {
		_, err := ParseWGQuick([]byte(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), sample.PrivateKey[1:30])
	}
}

func TestAFilePastALimitIsRefusedUnderTheMemoryCap(t *testing.T) {
	hosts := sample.Each(70_000, func(i int) string { return fmt.Sprintf("1.%d.%d.%d,", i>>16, i>>8&255, i&255) })
	for want, text := range map[string]string{
		"limit of 4096 peers":      sample.WGQuick + strings.Repeat("[Peer]\n", 100_000),
		"limit of 64 addresses":    edit("10.207.0.2/16", hosts),
		"limit of 16384 ranges":    edit("10.207.0.0/16", hosts),
		"is this a wg-quick file?": strings.Repeat("junk\n", 200_000),
		"limit of 1 MiB":           strings.Repeat("#", textfile.MaxSize+1),
	} {
		var err error
		assert.Less(t, sample.Allocated(func() { _, err = ParseWGQuick([]byte(text)) }), uint64(sample.MemoryCap), want)
		assert.ErrorContains(t, err, want)
	}
}

func TestTenTimesThePeersTakeAboutTenTimesTheMemory(t *testing.T) {
	cost := func(size int) uint64 {
		text := sample.WGQuickOfSize(size)
		return sample.Allocated(func() { assert.Len(t, parse(t, text).Peers, 40*size+1) })
	}
	assert.Less(t, cost(100), 15*cost(10))
}

func TestAHostHasUpTo253Characters(t *testing.T) {
	longest := strings.Repeat("a.", 126) + "B"
	assert.Equal(t, strings.ToLower(longest)+":51820", parse(t, edit("203.0.113.7", longest)).Peers[0].Endpoint)

	_, err := ParseWGQuick([]byte(edit("203.0.113.7", longest+"b")))
	require.ErrorContains(t, err, "is not host:port")
}

func TestAValueIsRepeatedOnlyIfItCannotHoldMuchOfAKey(t *testing.T) {
	assert.Equal(t, `"x.`+sample.PrivateKey[:23]+`.x"`, quoteShort("x."+sample.PrivateKey[:23]+".x"))
	assert.Equal(t, "the value", quoteShort("x."+sample.PrivateKey[:24]+".x"))
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	mistakes := strings.NewReplacer(sample.PrivateKey, "x", ":51820", "", "10.207.0.2/16", "10.207.0.256")
	_, err := ParseWGQuick([]byte(mistakes.Replace(sample.WGQuick)))
	require.Error(t, err)
	assert.Len(t, strings.Split(err.Error(), "\n"), 3, err)
}

func TestPrintingAConfigShowsNoKey(t *testing.T) {
	config := parse(t, sample.WGQuick)
	text := ""
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		text += fmt.Sprintf(verb, *config)
	}
	assert.NotContains(t, text, sample.PrivateKey)
	assert.NotContains(t, text, sample.PresharedKey)
}

func TestSpacingCaseAndCommentsNeverMatter(t *testing.T) {
	want := parse(t, sample.WGQuick)
	rapid.Check(t, func(t *rapid.T) {
		space := func() string { return rapid.StringMatching(`[ \t\x{a0}]{0,2}`).Draw(t, "space") }
		var text strings.Builder
		for line := range strings.Lines(sample.WGQuick) {
			key, value, isPair := strings.Cut(strings.TrimSpace(line), " = ")
			spellings := rapid.SampledFrom([]string{key, strings.ToLower(key), strings.ToUpper(key)})
			text.WriteString(space() + spellings.Draw(t, "key") + space())
			if isPair {
				text.WriteString("=" + space() + value + space())
			}
			text.WriteString(rapid.StringMatching(`(#[ -~]{0,9})?(\n|\r\n){1,2}`).Draw(t, "end"))
		}
		assert.Equal(t, want, parse(t, text.String()))
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample.WGQuick))
	f.Add([]byte(edit("10.207.0.0/16", "0.0.0.0/1, 128.0.0.0/1, ::/0")))
	f.Add([]byte(edit("\n\n", "\nTable = off\nPostUp = ip route add 10.9.0.0/16 dev %i; wg set %i private-key /k\n")))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseWGQuick(data)
		if err != nil {
			assert.NotContains(t, err.Error(), sample.PrivateKey[:43])
			return
		}
		assert.True(t, config.Address().IsValid())
		for _, prefix := range config.Ranges() {
			assert.False(t, isDefault(prefix))
		}
		for _, route := range config.Routes() {
			assert.False(t, isDefault(route.To))
		}
	})
}
