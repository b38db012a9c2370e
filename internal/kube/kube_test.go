package kube

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoNodes = `{"kind": "NodeList", "metadata": {"items": 1}, "items": [
	{"metadata": {"name": "a"}, "spec": {"podCIDRs": ["10.42.0.0/24"]}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}},
	{"metadata": {"name": "b"}, "status": {"addresses": [{"type": "InternalIP", "address": "10.207.0.2"}]}}]`

func decodeNodes(text string) ([]*Node, error) {
	return decodeItems(json.NewDecoder(strings.NewReader(text)), nodeObject.node)
}

func TestOnlyAWholeListPassesForOne(t *testing.T) {
	nodes, err := decodeNodes(twoNodes + "}")
	require.NoError(t, err)
	require.Len(t, nodes, 2)
	assert.Equal(t, []string{"a", "b"}, []string{nodes[0].Name, nodes[1].Name})
	for _, empty := range []string{`{"items": []}`, `{"items": null}`} {
		nodes, err := decodeNodes(empty)
		require.NoError(t, err)
		assert.Empty(t, nodes)
	}
	for length := range len(twoNodes) {
		_, err := decodeNodes(twoNodes[:length])
		require.Error(t, err, twoNodes[:length])
	}
	for _, other := range []string{`{}`, `null`, `{"items": 5}`, `{"items": {}}`, `["items", []]`, `<html>`} {
		_, err := decodeNodes(other)
		require.ErrorIs(t, err, errNoList, other)
	}
}

func FuzzReplies(f *testing.F) {
	f.Add([]byte(twoNodes + "}"))
	f.Add([]byte("-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		assert.Len(t, HashCA(data), 64)
		_, _ = decodeNodes(string(data)) // It must not panic.
		var whole map[string]json.RawMessage
		items, err := decodeItems(json.NewDecoder(bytes.NewReader(data)), func(item json.RawMessage) json.RawMessage { return item })
		if once := bytes.Count(data, []byte(`"items"`)) == 1 && !bytes.Contains(data, []byte(`\`)); once && json.Unmarshal(data, &whole) == nil {
			var want []json.RawMessage
			assert.Equal(t, json.Unmarshal(whole["items"], &want) == nil, err == nil)
			assert.Len(t, items, len(want))
		}
	})
}
