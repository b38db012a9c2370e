package launch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	mimemultipart "mime/multipart"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
)

// maxNesting is as deep as a worker reads.
const maxNesting = 10

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// armour returns a MIME file with each part that is not ASCII in base64, since cloud-init would garble that.
func armour(text string) (string, error) {
	if isASCII(text) {
		return text, nil
	}
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err == nil {
		text, err = armourEntity(textproto.MIMEHeader(message.Header), message.Body, 0)
	}
	if err != nil {
		return "", fmt.Errorf("has text that is not ASCII, and its MIME parts cannot be told apart (%w); "+
			"give them as files of their own", err)
	}
	return text, nil
}

func armourEntity(header textproto.MIMEHeader, content io.Reader, depth int) (string, error) {
	body, err := io.ReadAll(content)
	mediaType, params, _ := mime.ParseMediaType(cmp.Or(header.Get("Content-Type"), "text/plain"))
	switch {
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF): // cloud-init needs no closing boundary.
		return "", err
	case isASCII(string(body)):
	case strings.HasPrefix(mediaType, "multipart/"):
		body, err = armourParts(body, params["boundary"], depth+1)
		if err != nil {
			return "", err
		}
	default:
		header.Set("Content-Type", mime.FormatMediaType(mediaType, map[string]string{"charset": "utf-8"}))
		header.Set("Content-Transfer-Encoding", "base64")
		body = base64Lines(body)
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fmt.Fprintf(&text, "%s: %s\n", name, value)
		}
	}
	return text.String() + "\n" + string(body), nil
}

func armourParts(body []byte, boundary string, depth int) ([]byte, error) {
	var entities []string
	for parts := mimemultipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := parts.NextPart()
		switch {
		case errors.Is(err, io.EOF) && len(entities) > 0:
			return []byte(joinParts(boundary, entities)), nil
		case err != nil:
			return nil, err
		case depth > maxNesting || len(entities) == userdata.MaxParts:
			return nil, errors.New("they are too many")
		}
		entity, err := armourEntity(part.Header, part, depth)
		if err != nil {
			return nil, err
		}
		entities = append(entities, entity)
	}
}

func joinParts(boundary string, entities []string) string {
	var text strings.Builder
	for _, entity := range entities {
		fmt.Fprintf(&text, "--%s\n%s\n", boundary, entity)
	}
	return text.String() + "--" + boundary + "--\n"
}
