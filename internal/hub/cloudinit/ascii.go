package cloudinit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
)

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// messageInASCII returns a MIME file with each part that is not ASCII put in base64, since cloud-init would garble such
// a part.
func messageInASCII(text string) (string, error) {
	if isASCII(text) {
		return text, nil
	}

	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return "", explainUnreadableMIME(err)
	}
	entity, err := entityInASCII(textproto.MIMEHeader(message.Header), message.Body, 0)
	if err != nil {
		return "", explainUnreadableMIME(err)
	}
	return entity, nil
}

func explainUnreadableMIME(err error) error {
	return fmt.Errorf("has text that is not ASCII, and its MIME parts cannot be told apart (%w); "+
		"give them as files of their own", err)
}

// entityInASCII returns the header and body of an entity that is within depth multipart entities.
func entityInASCII(header textproto.MIMEHeader, content io.Reader, depth int) (string, error) {
	body, err := io.ReadAll(content)
	// A part that ends early is no error, since cloud-init needs no closing boundary.
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return "", err
	}
	if isASCII(string(body)) {
		return formatEntity(header, string(body)), nil
	}

	mediaType, params, _ := mime.ParseMediaType(cmp.Or(header.Get("Content-Type"), "text/plain"))
	if strings.HasPrefix(mediaType, "multipart/") {
		parts, err := partsInASCII(string(body), params["boundary"], depth+1)
		if err != nil {
			return "", err
		}
		return formatEntity(header, parts), nil
	}

	header.Set("Content-Type", mime.FormatMediaType(mediaType, map[string]string{"charset": "utf-8"}))
	header.Set("Content-Transfer-Encoding", "base64")
	return formatEntity(header, base64Lines(body)), nil
}

// partsInASCII returns the body of a multipart entity. It goes no further than a worker reads.
func partsInASCII(body, boundary string, depth int) (string, error) {
	var entities []string
	reader := multipart.NewReader(strings.NewReader(body), boundary)
	for {
		part, err := reader.NextPart()
		if errors.Is(err, io.EOF) && len(entities) > 0 {
			return multipartBody(boundary, entities), nil
		}
		if err != nil {
			return "", err
		}
		if depth > userdata.MaxDepth || len(entities) == userdata.MaxParts {
			return "", errors.New("they are too many")
		}

		entity, err := entityInASCII(part.Header, part, depth)
		if err != nil {
			return "", err
		}
		entities = append(entities, entity)
	}
}

func formatEntity(header textproto.MIMEHeader, body string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fmt.Fprintf(&text, "%s: %s\n", name, value)
		}
	}
	return text.String() + "\n" + body
}
