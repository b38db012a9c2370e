package protocol

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

func TestAHubsAddressHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"VPS.example.com": "vps.example.com:51820", "https://vps:443/": "vps:443",
		"2001:db8::1": "[2001:db8::1]:51820", "[2001:DB8::1]:1": "[2001:db8::1]:1",
		"vps:0": "", "vps:x": "", "a b": "", "203.0.113": "", "0.0.0.0": "", "": "",
	} {
		got, err := ParseAddress(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestAHostNameHasAtMost253Characters(t *testing.T) {
	_, err := ParseHost(strings.Repeat("a", 253))
	require.NoError(t, err)
	_, err = ParseHost(strings.Repeat("a", 254))
	require.Error(t, err)
}

func TestAFingerprintHasExactly64Digits(t *testing.T) {
	for digits, valid := range map[int]bool{63: false, 64: true, 65: false} {
		_, err := ParseFingerprint("SHA256:" + strings.Repeat("A", digits))
		assert.Equal(t, valid, err == nil, "%d digits", digits)
	}
}

func TestAnInviteIsFoundHoweverItWasPasted(t *testing.T) {
	invite := NewInvite()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{invite.Text.Reveal(), strings.ToUpper(invite.Text.Reveal())}).Draw(t, "case")
		before := rapid.StringMatching(`(echo |"| |\n)?`).Draw(t, "before")
		after := rapid.StringMatching(`( \| sudo|"|\r\n)?`).Draw(t, "after")
		parsed, err := ParseInvite(before + text + after)
		require.NoError(t, err)
		assert.Equal(t, invite, parsed)
		_, err = ParseInvite(text[:rapid.IntRange(0, len(text)-1).Draw(t, "cut")])
		require.Error(t, err)
	})
	_, err := ParseInvite(invite.Text.Reveal() + "\n" + NewInvite().Text.Reveal())
	require.ErrorContains(t, err, "several invites")
	_, err = ParseInvite(invite.Text.Reveal() + "a")
	require.ErrorContains(t, err, "is not an invite")
	assert.NotContains(t, fmt.Sprint(invite, NewKeys()), invite.Text.Reveal()[13:])
}

func FuzzParse(f *testing.F) {
	f.Add("[::1]:51820")
	f.Add(NewInvite().Text.Reveal())
	f.Add(string(NewKeys().Fingerprint()))
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParseAddress(text); err == nil {
			again, _ := ParseAddress(address)
			assert.Equal(t, address, again)
		}
		if fingerprint, err := ParseFingerprint(text); err == nil {
			assert.Regexp(t, `^sha256:[0-9a-f]{64}$`, fingerprint)
		}
		if invite, err := ParseInvite(text); err == nil {
			again, _ := ParseInvite(invite.Text.Reveal())
			assert.Equal(t, invite, again)
		}
	})
}
