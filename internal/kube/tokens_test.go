package kube

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/wgjoin/wgjoin/internal/secret"
)

func TestOnlyTheFirstTokenOfAnIDIsCreated(t *testing.T) {
	var stored *corev1.Secret
	tokens := answering(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodGet && stored == nil:
			w.WriteHeader(http.StatusNotFound)
			return
		case r.Method == http.MethodPost && stored != nil:
			w.WriteHeader(http.StatusConflict)
			return
		case r.Method == http.MethodPost:
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&stored))
			stored.UID = "first"
		}
		assert.NoError(t, json.NewEncoder(w).Encode(stored))
	}).Tokens()
	want := &Token{Text: secret.New("abcdef.one"), Expires: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), UID: "first"}

	token, err := tokens.Get(t.Context(), "abcdef")
	require.NoError(t, err)
	assert.Nil(t, token)

	token, err = tokens.Create(t.Context(), want.Text, "home", want.Expires)
	require.NoError(t, err)
	assert.Equal(t, want, token)
	assert.Equal(t, "bootstrap-token-abcdef", stored.Name)

	token, err = tokens.Create(t.Context(), secret.New("abcdef.two"), "home", want.Expires)
	require.NoError(t, err)
	assert.Nil(t, token)

	token, err = tokens.Get(t.Context(), "abcdef")
	require.NoError(t, err)
	assert.Equal(t, want, token)
}
