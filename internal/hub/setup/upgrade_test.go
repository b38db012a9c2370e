package setup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

func TestAServerGoesForwardByOneMinorAndLeavesNoWorkerTooFarBehind(t *testing.T) {
	for _, c := range []struct{ to, worker, refusal string }{
		{"v1.34.4+k3s1", "v1.31.0+k3s1", ""},
		{"v1.35.0+k3s1", "v1.32.0+k3s1", ""},
		{"v1.35.0+k3s1", "v1.31.9+k3s1", "w runs v1.31.9+k3s1"},
		{"v1.36.0+k3s1", "v1.34.3+k3s1", "may skip no minor version"},
		{"v1.34.3+k3s1", "v1.34.3+k3s1", "cannot go back"},
	} {
		to, err := k3sinstall.ParseVersion(c.to)
		require.NoError(t, err)
		if err := checkUpgrade("v1.34.3+k3s2", to, []*kube.Node{{Name: "w", Version: c.worker}}); c.refusal == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
}
