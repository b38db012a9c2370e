package userdata

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"strings"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// IsMIME reports whether text starts with a MIME header.
func IsMIME(text string) bool {
	header, _, _ := strings.Cut(strings.TrimSpace(text), "\n\n")
	if TypeOf(header) != "" || hasTemplateHeading(header) {
		return false
	}

	rest := header
	for line := range strings.Lines(header) {
		if startsWithMIMEField(rest) {
			return true
		}
		rest = rest[len(line):]
	}
	return false
}

// startsWithMIMEField reports whether text starts with a header field that only MIME has. The field's value may be
// folded onto the next line.
func startsWithMIMEField(text string) bool {
	if hasPrefixFold(text, "mime-version:") {
		return true
	}
	value, found := cutPrefixFold(text, "content-type:")
	return found && hasPrefixFold(strings.TrimLeft(value, " \t\n\f\r"), "multipart/")
}

func (u *unwrapper) unwrapMessage(text string, at origin) error {
	message, err := mail.ReadMessage(strings.NewReader(text + "\n"))
	if err != nil {
		return errors.New("its MIME header is malformed; put an empty line after the header, and indent nothing")
	}
	at.depth++
	return u.unwrapEntity(textproto.MIMEHeader(message.Header), message.Body, at)
}

// unwrapEntity adds the parts in anything that has a header and a body: a MIME message, a MIME part or an archive
// entry.
func (u *unwrapper) unwrapEntity(header textproto.MIMEHeader, body io.Reader, at origin) error {
	u.entities++
	if u.entities > MaxParts || at.depth > MaxDepth {
		return errLimit
	}

	// A type that is missing or malformed is read as text.
	mediaType, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	at.declared = Type(mediaType)
	at.header = header
	if strings.HasPrefix(mediaType, "multipart/") {
		return u.unwrapMultipart(multipart.NewReader(body, params["boundary"]), at)
	}

	body = decodeTransferEncoding(header, body)
	switch {
	case at.declared == Script:
		// Some tools give this type to any file, so cloud-init goes by the first line.
		buffered := bufio.NewReader(body)
		if detected := peekType(buffered); detected == "" || detected.isScript() {
			return nil
		}
		body = buffered
	case at.declared.isScript():
		return nil
	}

	data, err := u.budget.readAll(body)
	if errors.Is(err, errLimit) {
		return err
	}
	// A part that ends early is no error, since cloud-init needs no closing boundary.
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		place := cmp.Or(at.place, "part 1")
		return fmt.Errorf("MIME %s cannot be decoded (%w); check its Content-Transfer-Encoding", place, err)
	}
	return u.unwrap(data, at)
}

func decodeTransferEncoding(header textproto.MIMEHeader, body io.Reader) io.Reader {
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		return base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		return quotedprintable.NewReader(body)
	default:
		return body
	}
}

// peekType returns the type of a body by its first bytes, without consuming them.
func peekType(body *bufio.Reader) Type {
	start, _ := body.Peek(body.Size()) // A body that is shorter than the buffer comes whole, with an error.
	return TypeOf(textfile.Clean(start))
}

func (u *unwrapper) unwrapMultipart(reader *multipart.Reader, at origin) error {
	for number := 1; ; number++ {
		part, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) && number > 1 {
			return nil
		}
		if err != nil {
			return errors.New("its MIME parts cannot be told apart; " +
				"check that each starts with --<boundary>, its headers and an empty line")
		}

		if err := u.unwrapEntity(part.Header, part, at.child(number)); err != nil {
			return err
		}
	}
}
