package setup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestAJournalOfFormat1OpensWhole(t *testing.T) {
	const path = "../../../testdata/format-1" + repairDir + "/vps.json"
	saved, _, err := disk.ReadVersioned[journal](path, repairVersion, "")
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, path), saved)
}
