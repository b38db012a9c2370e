package settings

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

// values is a Layer without its sources.
type values = map[Name][]string

const (
	archiveHeading = "#cloud-config-archive\n"
	jinjaHeading   = "## template: jinja\n#cloud-config\n"

	// ours is a section that gives ourValues.
	ours = "wgjoin:\n  server: https://10.207.0.1:6443\n  node-label: [a=1, b=2]\n"
)

var ourValues = values{Server: {"https://10.207.0.1:6443"}, NodeLabel: {"a=1", "b=2"}}

func valuesOf(layer Layer) values {
	result := values{}
	for name, value := range layer {
		result[name] = value.Items
	}
	return result
}

// validValues returns the values of a document that must have no problem.
func validValues(t require.TestingT, document Document) values {
	require.NoError(t, document.Problems.Err())
	return valuesOf(document.Layer)
}

func parseWorkerFile(text string) Document {
	return OfWorker().ParseFile([]byte(text), "f", "")
}

// layerOf returns a layer with one setting.
func layerOf(name Name, items ...string) Layer {
	layer := Layer{}
	layer.Set(name, "flag", items...)
	return layer
}

func inBase64(text string) string {
	return base64.StdEncoding.EncodeToString([]byte(text))
}

// blockScalar returns text as the YAML value of an archive's entry.
func blockScalar(text string) string {
	return "|\n    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}

// typedPart returns a MIME part.
func typedPart(mediaType, text string) string {
	return "Content-Type: " + mediaType + "\n\n" + text
}
