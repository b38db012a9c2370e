// Package userdata unwraps EC2 user data as cloud-init does: base64, gzip and
// MIME, whole or by part. It returns the text that could hold settings.
package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	maxDepth = 10
	maxParts = 200
	// maxTotal bounds the bytes of all layers together.
	maxTotal = 2 << 20
)

var errLimit = fmt.Errorf("past a limit: it may unpack to %d MiB, in %d parts and %d layers; move the bulk out of it",
	maxTotal>>20, maxParts, maxDepth)

// Document is a part that is no script.
type Document struct {
	Text string
	// Shared says that it is #cloud-config or a MIME part, so that its top level is not wgjoin's alone.
	Shared bool
	// Part says that it came out of MIME, where scripts may stand beside it.
	Part bool
}

// Documents returns data's parts in order. Plain text is its own only part.
func Documents(data []byte) ([]Document, error) {
	u := unwrapper{budget: maxTotal}
	err := u.unwrap(data, 0, false)
	return u.documents, err
}

type unwrapper struct {
	documents []Document
	budget    int
	parts     int
}

var (
	script = regexp.MustCompile(
		`(?i)^(#!|#cloud-boothook|#include|#part-handler|#upstart-job|<powershell>|<script>)`)
	scriptType = regexp.MustCompile(`^text/(x-shellscript.*|cloud-boothook|x-include.*|part-handler|upstart-job)$`)
	mimeStart  = regexp.MustCompile(`(?im)^(mime-version:|content-type:\s*multipart/)`)
	cloudInit  = regexp.MustCompile(`(?i)^(#cloud-config|## *template:)`)
	base64Form = regexp.MustCompile(`^[A-Za-z0-9+/\n]{12,}=?\n?=?$`)
)

func (u *unwrapper) unwrap(data []byte, depth int, inPart bool) error {
	if depth > maxDepth {
		return errLimit
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		plain, err := u.gunzip(data)
		if err != nil {
			return err
		}
		return u.unwrap(plain, depth+1, inPart)
	}
	text := textfile.Clean(data)
	start := strings.TrimSpace(text)
	head, _, _ := strings.Cut(start, "\n\n")
	switch {
	case script.MatchString(start):
		return nil
	case !cloudInit.MatchString(start) && mimeStart.MatchString(head):
		if !utf8.ValidString(text) { // It has binary parts, whose line ends are data.
			start = strings.TrimLeft(string(data), "\ufeff \t\r\n")
		}
		err := u.message(start, depth)
		if !errors.Is(err, errLimit) && !strings.Contains(strings.ToLower(text), "wgjoin") {
			return nil // Somebody else's mistake must not keep a machine from joining.
		}
		return err
	case base64Form.MatchString(start):
		if decoded, err := base64.StdEncoding.DecodeString(start); err == nil {
			return u.unwrap(decoded, depth+1, inPart)
		}
	}
	shared := inPart || cloudInit.MatchString(start)
	u.documents = append(u.documents, Document{Text: text, Shared: shared, Part: inPart})
	return nil
}

func (u *unwrapper) message(text string, depth int) error {
	message, err := mail.ReadMessage(strings.NewReader(text + "\n"))
	if err != nil {
		return errors.New("its MIME header is malformed; put an empty line after the header, and indent nothing")
	}
	return u.entity(textproto.MIMEHeader(message.Header), message.Body, depth+1)
}

func (u *unwrapper) gunzip(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		reader.Multistream(false) // Tools add a newline after the archive.
		data, err = u.read(reader)
	}
	if err != nil && !errors.Is(err, errLimit) {
		return nil, fmt.Errorf("it starts as gzip but does not unpack (%w); "+
			"pass it as binary or base64, not as text", err)
	}
	return data, err
}

func (u *unwrapper) read(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(u.budget)+1))
	if u.budget -= len(data); u.budget < 0 {
		return nil, errLimit
	}
	return data, err
}

func (u *unwrapper) entity(header textproto.MIMEHeader, body io.Reader, depth int) error {
	if u.parts++; u.parts > maxParts || depth > maxDepth {
		return errLimit
	}
	mediaType, params, _ := mime.ParseMediaType(header.Get("Content-Type")) // An unknown type is read as text.
	if scriptType.MatchString(mediaType) {
		return nil
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		return u.multipart(multipart.NewReader(body, params["boundary"]), depth)
	}
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	data, err := u.read(body)
	if errors.Is(err, errLimit) {
		return err
	} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // cloud-init needs no closing boundary.
		return fmt.Errorf("MIME part %d cannot be decoded (%w); check its Content-Transfer-Encoding", u.parts-1, err)
	}
	return u.unwrap(data, depth, true)
}

func (u *unwrapper) multipart(reader *multipart.Reader, depth int) error {
	for first := true; ; first = false {
		part, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) && !first {
			return nil
		} else if err != nil {
			return errors.New("its MIME parts cannot be told apart; " +
				"check that each starts with --<boundary>, its headers and an empty line")
		}
		if err := u.entity(part.Header, part, depth+1); err != nil {
			return err
		}
	}
}
