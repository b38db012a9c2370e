package image

import (
	"testing"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestARecordOfFormat1OpensWhole(t *testing.T) {
	const format1 = "../../testdata/format-1"
	sample.AssertWhole(t, sample.Read(t, format1+recordFile), readRecord(format1))
}
