package textfile

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInputIsReadUpToTheLimit(t *testing.T) {
	data, err := ReadAll(strings.NewReader(strings.Repeat("a", MaxSize)))
	require.NoError(t, err)
	assert.Len(t, data, MaxSize)

	_, err = ReadAll(strings.NewReader(strings.Repeat("a", MaxSize+1)))
	require.ErrorIs(t, err, ErrTooLarge)
}

func TestErrorsLeaveThePathOut(t *testing.T) {
	dir := t.TempDir()
	_, err := Read(dir + "/hunter2")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.EqualError(t, err, "no such file or directory")

	_, err = Read(dir)
	require.EqualError(t, err, "is a directory")
}

func TestCleanUndoesWhatEditorsDo(t *testing.T) {
	for name, data := range map[string]string{
		"nothing":              "a é\nb\n",
		"CRLF":                 "a é\r\nb\r\n",
		"CRLF made twice":      "a é\r\r\nb\r\r\n",
		"CR":                   "a é\rb\r",
		"a no-break space":     "a\u00a0é\nb\n",
		"byte order marks":     "\ufeff\ufeffa é\nb\n",
		"UTF-16":               "\xff\xfea\x00 \x00\xe9\x00\r\x00\n\x00b\x00\n\x00",
		"UTF-16 in big-endian": "\xfe\xff\x00a\x00 \x00\xe9\x00\n\x00b\x00\n",
	} {
		assert.Equal(t, "a é\nb\n", Clean([]byte(data)), name)
	}
}

func TestCleanLeavesBinaryDataAlone(t *testing.T) {
	const data = "\x1f\x8b\xff\x00\xa0"
	assert.Equal(t, data, Clean([]byte(data)))
}

func TestPlaceholdersAreToldFromRealValues(t *testing.T) {
	for _, value := range []string{
		"${token}", "a=${b}", "{{ token }}", "<your token>", "https://<host>:6443", "$TOKEN", "CHANGE_ME", "replaceme",
		"YOUR_TOKEN_HERE",
	} {
		require.ErrorIs(t, CheckFilled(value), ErrUnfilled, value)
	}
	for _, value := range []string{
		"", "K10abc::server:pa$SWORD", "$lower", "{a}", "memory.available<100Mi,nodefs>5", "a<b>", "change-me-not",
	} {
		require.NoError(t, CheckFilled(value), value)
	}
}
