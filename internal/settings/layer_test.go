package settings

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStrongerSourceReplacesAListAndAFileTwin(t *testing.T) {
	environment := FromEnvironment(func(name string) string {
		return map[string]string{
			"K3S_URL": "k3s's", "WGJOIN_SERVER": "ours", "K3S_NODE_NAME": "n", "K3S_TOKEN_FILE": "/t",
			"WGJOIN_NODE_LABEL": "c=3, d=4 e=5", "WGJOIN_KUBELET_ARG": "x=1,2 y=3", "WGJOIN_CLOUD": " ",
		}[name]
	})
	file := parseWorkerFile("token: t\ncloud: aws\nnode-label: [a=1]\nnode-taint: []").Layer
	userData := ParseUserData([]byte("wgjoin: {node-taint: 'a:NoSchedule', cloud: none, wg-mtu: 1300}")).Layer
	merged := Merge(environment, file, userData)
	assert.Equal(t, values{
		Server: {"ours"}, NodeName: {"n"}, TokenFile: {"/t"}, NodeLabel: {"c=3", "d=4", "e=5"},
		KubeletArg: {"x=1,2", "y=3"}, Cloud: {"aws"}, NodeTaint: nil, WGMTU: {"1300"},
	}, valuesOf(merged))
	assert.Equal(t, "wg0", merged.Get(WGInterface).Text())
}

func TestFilesAreReadBesideTheirConfigAndStdinOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/token", []byte("\ufeffsecret\r\n"), 0o600))
	layer := OfWorker().ParseFile([]byte("token-file: token"), "f", dir).Layer
	assert.Empty(t, layer.ReadFiles(nil))
	assert.Equal(t, values{Token: {"secret\n"}}, valuesOf(layer))

	layer = Layer{}
	layer.Set(TokenFile, "", "-")
	layer.Set(WGConfig, "", "-")
	require.ErrorContains(t, layer.ReadFiles(&Stdin{Reader: strings.NewReader("secret")}).Err(),
		"wg-config: standard input is taken")

	layer.Set(TokenFile, "", "K10abc::server:hunter2")
	delete(layer, Token)
	assert.NotContains(t, layer.ReadFiles(nil).Error(), "hunter2")
}
