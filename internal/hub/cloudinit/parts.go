package cloudinit

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/mail"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Part is one of the operator's own cloud-init files.
type Part struct {
	// Name names the file in messages.
	Name string
	// entity is the part's MIME header and body.
	entity string
}

// ReadPart takes any file that cloud-init takes as user data, and gives it the type that cloud-init would.
func ReadPart(name string, data []byte) (Part, error) {
	data, wasPacked, err := userdata.Unpack(data)
	if err != nil {
		return Part{}, err
	}
	text := strings.TrimLeftFunc(textfile.Clean(data), unicode.IsSpace)
	if err := checkUsable(text); err != nil {
		return Part{}, err
	}

	entity, err := entityOf(text, wasPacked)
	if err != nil {
		return Part{}, err
	}
	return Part{Name: name, entity: entity}, nil
}

// checkUsable fails for a file that cloud-init could not read, or would ignore.
func checkUsable(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("is not UTF-8 text, which is all that cloud-init reads; save it as UTF-8")
	}
	if userdata.IsMIME(text) {
		if _, err := mail.ReadMessage(strings.NewReader(text + "\n")); err != nil {
			return errors.New("has a malformed MIME header; put an empty line after the header, and indent nothing")
		}
		return nil
	}

	partType := userdata.TypeOf(text)
	if partType == "" {
		return errors.New("is not MIME, and starts with none of #cloud-config, #cloud-config-archive, " +
			"#cloud-config-jsonp, #!, #cloud-boothook, #include, #include-once, #part-handler and " +
			"## template: jinja, so cloud-init would ignore it; add the first line that says what it is")
	}
	if partType == userdata.Jinja && !canBeTemplate(userdata.RenderedType(text)) {
		return errors.New("is a template of something other than #cloud-config, a script or a boothook, " +
			"so cloud-init would ignore it; remove its first line and its Jinja")
	}
	return nil
}

// canBeTemplate is false for the types that cloud-init handles before it renders any template.
func canBeTemplate(partType userdata.Type) bool {
	switch partType {
	case userdata.Archive, userdata.Include, userdata.IncludeOnce, userdata.PartHandler:
		return false
	default:
		return true
	}
}

// entityOf returns a file as a MIME entity that is all ASCII. cloud-init garbles other characters in a part that is
// plain or gzipped.
func entityOf(text string, wasPacked bool) (string, error) {
	if userdata.IsMIME(text) {
		return messageInASCII(text) // The file brings its own header.
	}

	partType := userdata.TypeOf(text)
	if !isASCII(text) {
		return base64Entity(string(partType)+"; charset=utf-8", []byte(text)), nil
	}
	if !wasPacked {
		return plainEntity(partType, text), nil
	}

	// The operator has packed the file, perhaps because it fits in no other way.
	zipped, err := compress(text)
	if err != nil {
		return "", err
	}
	if entity := base64Entity("application/x-gzip", zipped); len(entity) < len(text) {
		return entity, nil
	}
	return plainEntity(partType, text), nil
}

func compress(text string) ([]byte, error) {
	var zipped bytes.Buffer
	writer, err := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	if _, err := writer.Write([]byte(text)); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return zipped.Bytes(), nil
}
