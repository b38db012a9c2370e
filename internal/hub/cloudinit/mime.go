package cloudinit

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
)

// multipartMessage returns MIME user data with wgjoin's section as its first part. That part has a type of its own, so
// that cloud-init does not merge it with the operator's parts.
func multipartMessage(section string, parts []Part) string {
	entities := []string{plainEntity(userdata.Own, section)}
	for _, part := range parts {
		entities = append(entities, part.entity)
	}

	// A boundary that is a hash of the parts cannot occur in them, and is the same each time.
	boundary := fmt.Sprintf("wgjoin-%.8x", sha256.Sum256(fmt.Append(nil, entities)))
	header := fmt.Sprintf("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n\n", boundary)
	return header + multipartBody(boundary, entities)
}

func multipartBody(boundary string, entities []string) string {
	var body strings.Builder
	for _, entity := range entities {
		fmt.Fprintf(&body, "--%s\n%s\n", boundary, entity)
	}
	fmt.Fprintf(&body, "--%s--\n", boundary)
	return body.String()
}

func plainEntity(partType userdata.Type, text string) string {
	return fmt.Sprintf("Content-Type: %s; charset=utf-8\n\n%s", partType, text)
}

func base64Entity(contentType string, data []byte) string {
	return fmt.Sprintf("Content-Type: %s\nContent-Transfer-Encoding: base64\n\n%s", contentType, base64Lines(data))
}

// base64Lines encodes data in lines of the length that MIME allows.
func base64Lines(data []byte) string {
	const lineLength = 76
	encoded := base64.StdEncoding.AppendEncode(nil, data)
	lines := slices.Collect(slices.Chunk(encoded, lineLength))
	return string(bytes.Join(lines, []byte("\n")))
}
