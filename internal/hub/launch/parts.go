package launch

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Part is one of the operator's own cloud-init files.
type Part struct {
	Name string
	// entity is its MIME header and body.
	entity string
}

// ReadPart takes any file that cloud-init takes as user data, and gives it the type that cloud-init would.
func ReadPart(name string, data []byte) (Part, error) {
	data, packed, err := userdata.Unpack(data)
	if err != nil {
		return Part{}, err
	}
	text := strings.TrimLeftFunc(textfile.Clean(data), unicode.IsSpace)
	if err := checkPart(text); err != nil {
		return Part{}, err
	}
	is := userdata.TypeOf(text)
	switch {
	case userdata.IsMIME(text): // It brings its own header.
		entity, err := armour(text)
		return Part{name, entity}, err
	case !isASCII(text):
		// cloud-init garbles such characters in a part that is plain or gzipped.
		return Part{name, encoded(string(is)+"; charset=utf-8", []byte(text))}, nil
	case packed: // It may fit in no other way.
		var zipped bytes.Buffer
		writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestCompression) // The level is valid,
		_, _ = writer.Write([]byte(text))                               // and a buffer takes every write.
		_ = writer.Close()
		if entity := encoded("application/x-gzip", zipped.Bytes()); len(entity) < len(text) {
			return Part{name, entity}, nil
		}
	}
	return Part{name, plain(is, text)}, nil
}

func checkPart(text string) error {
	is := userdata.TypeOf(text)
	switch {
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8 text, which is all that cloud-init reads; save it as UTF-8")
	case userdata.IsMIME(text):
		if _, err := mail.ReadMessage(strings.NewReader(text + "\n")); err != nil {
			return errors.New("has a malformed MIME header; put an empty line after the header, and indent nothing")
		}
	case is == "":
		return errors.New("is not MIME, and starts with none of #cloud-config, #cloud-config-archive, " +
			"#cloud-config-jsonp, #!, #cloud-boothook, #include, #include-once, #part-handler and " +
			"## template: jinja, so cloud-init would ignore it; add the first line that says what it is")
	case is == userdata.Jinja && slices.Contains([]userdata.Type{userdata.Archive, userdata.Include,
		userdata.IncludeOnce, userdata.PartHandler}, userdata.Rendered(text)):
		return errors.New("is a template of something other than #cloud-config, a script or a boothook, " +
			"so cloud-init would ignore it; remove its first line and its Jinja")
	}
	return nil
}

func plain(is userdata.Type, text string) string {
	return fmt.Sprintf("Content-Type: %s; charset=utf-8\n\n%s", is, text)
}

func encoded(contentType string, data []byte) string {
	return fmt.Sprintf("Content-Type: %s\nContent-Transfer-Encoding: base64\n\n%s", contentType, base64Lines(data))
}

func base64Lines(data []byte) []byte {
	const lineLength = 76
	lines := slices.Collect(slices.Chunk([]byte(base64.StdEncoding.EncodeToString(data)), lineLength))
	return bytes.Join(lines, []byte("\n"))
}

// multipart gives our part a type of its own, so that cloud-init does not merge it with the operator's.
func multipart(ours string, parts []Part) string {
	entities := []string{plain(userdata.Own, ours)}
	for _, part := range parts {
		entities = append(entities, part.entity)
	}
	// A boundary that is a hash of the parts cannot occur in them, and is the same each time.
	boundary := fmt.Sprintf("wgjoin-%.8x", sha256.Sum256(fmt.Append(nil, entities)))
	header := fmt.Sprintf("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n\n", boundary)
	return header + joinParts(boundary, entities)
}
