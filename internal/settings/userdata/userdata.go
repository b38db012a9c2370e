// Package userdata unwraps EC2 user data as cloud-init does: base64, gzip, MIME and archives, whole or by part.
// It returns the text that could hold settings, and reads the merge rules and Jinja tags in it.
// It fetches nothing and renders nothing.
package userdata

import (
	"bufio"
	"bytes"
	"cmp"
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
	// MaxParts counts MIME's parts and the entries of archives.
	MaxParts = 200
	// maxTotal bounds the bytes of all layers together.
	maxTotal = 2 << 20
)

var errLimit = fmt.Errorf("past a limit: it may unpack to %d MiB, in %d parts and %d layers; move the bulk out of it",
	maxTotal>>20, MaxParts, maxDepth)

// Document is a part that is no script.
type Document struct {
	Text string
	// Type is what cloud-init takes it for, once it is rendered. Bare YAML has its part's type, or none.
	Type Type
	// Place is such as "part 2", or "part 2.1" within that. It is empty for the whole user data.
	Place string
	// Header is that of its MIME part or archive entry.
	Header textproto.MIMEHeader
	// Shared says that it is #cloud-config or a part, so that its top level is not wgjoin's alone.
	Shared bool
	// Part says that it came out of MIME or an archive, where scripts may stand beside it.
	Part bool
	// Template says that cloud-init renders it with Jinja.
	Template bool
}

// Documents returns data's parts in order. Plain text is its own only part.
func Documents(data []byte) ([]Document, error) {
	u := unwrapper{budget: maxTotal}
	err := u.unwrap(data, origin{})
	return u.documents, err
}

// Unpack takes gzip and base64 off a file, and reports whether there was any.
func Unpack(data []byte) (plain []byte, packed bool, _ error) {
	u := unwrapper{budget: maxTotal}
	plain, depth, err := u.unpack(data, 0)
	return plain, depth > 0, err
}

// IsMIME reports whether text starts with a MIME header.
func IsMIME(text string) bool {
	head, _, _ := strings.Cut(strings.TrimSpace(text), "\n\n")
	return TypeOf(head) == "" && !cloudInit.MatchString(head) && mimeStart.MatchString(head)
}

type unwrapper struct {
	documents    []Document
	budget       int
	parts, marks int
}

// origin is what the layers around a text have said of it.
type origin struct {
	depth    int
	place    string
	declared Type
	// header is nil outside any part.
	header textproto.MIMEHeader
}

func (o origin) child(number int) origin {
	if o.place == "" {
		return origin{depth: o.depth + 1, place: fmt.Sprint("part ", number)}
	}
	return origin{depth: o.depth + 1, place: fmt.Sprint(o.place, ".", number)}
}

func (o origin) name(what string) string {
	if o.place == "" {
		return "the " + what
	}
	return "the " + what + " in " + o.place
}

var (
	otherScript = regexp.MustCompile(`(?i)^(#upstart-job|<powershell>|<script>)`)
	mimeStart   = regexp.MustCompile(`(?im)^(mime-version:|content-type:\s*multipart/)`)
	cloudInit   = regexp.MustCompile(`(?i)^(#cloud-config|## *template:)`)
	base64Form  = regexp.MustCompile(`^[A-Za-z0-9+/\n]{12,}=?\n?=?$`)
)

func (u *unwrapper) unpack(data []byte, depth int) (_ []byte, _ int, err error) {
	for ; depth <= maxDepth && err == nil; depth++ {
		if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
			data, err = u.gunzip(data)
			continue
		}
		text := strings.TrimSpace(textfile.Clean(data))
		if !base64Form.MatchString(text) {
			return data, depth, nil
		}
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return data, depth, nil // It is a word that looks like base64.
		}
		data = decoded
	}
	return nil, depth, cmp.Or(err, errLimit)
}

func (u *unwrapper) unwrap(data []byte, at origin) (err error) {
	data, at.depth, err = u.unpack(data, at.depth)
	if err != nil {
		return err
	}
	text := textfile.Clean(data)
	start := strings.TrimSpace(text)
	is := TypeOf(start)
	if is == Jinja {
		is = Rendered(start)
	}
	switch {
	case is.isScript() || otherScript.MatchString(start):
		return nil
	case IsMIME(start):
		if !utf8.ValidString(text) { // It has binary parts, whose line ends are data.
			start = strings.TrimLeft(string(data), "\ufeff \t\r\n")
		}
		err := u.message(start, at)
		limit := errors.Is(err, errLimit) || errors.Is(err, errArchiveMarks)
		if !limit && !strings.Contains(strings.ToLower(text), "wgjoin") {
			return nil // Somebody else's mistake must not keep a machine from joining.
		}
		return err
	case is == Archive || at.declared == Archive || is == "" && lateHeading.MatchString(start):
		return u.archive(text, at)
	}
	u.add(text, cmp.Or(is, at.declared), at)
	return nil
}

func (u *unwrapper) add(text string, is Type, at origin) {
	inPart := at.header != nil
	u.documents = append(u.documents, Document{
		Text: text, Type: is, Place: at.place, Header: at.header, Part: inPart,
		Shared:   inPart || is != "" || cloudInit.MatchString(strings.TrimSpace(text)),
		Template: at.declared == Jinja || TypeOf(text) == Jinja,
	})
}

func (u *unwrapper) message(text string, at origin) error {
	message, err := mail.ReadMessage(strings.NewReader(text + "\n"))
	if err != nil {
		return errors.New("its MIME header is malformed; put an empty line after the header, and indent nothing")
	}
	at.depth++
	return u.entity(textproto.MIMEHeader(message.Header), message.Body, at)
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
	u.budget -= len(data)
	if u.budget < 0 {
		return nil, errLimit
	}
	return data, err
}

func (u *unwrapper) entity(header textproto.MIMEHeader, body io.Reader, at origin) error {
	u.parts++
	if u.parts > MaxParts || at.depth > maxDepth {
		return errLimit
	}
	mediaType, params, _ := mime.ParseMediaType(header.Get("Content-Type")) // An unknown type is read as text.
	at.declared, at.header = Type(mediaType), header
	if at.declared.isScript() && at.declared != Script {
		return nil
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		return u.multipart(multipart.NewReader(body, params["boundary"]), at)
	}
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	if at.declared == Script { // Tools give this type to any file, so cloud-init goes by the first line.
		buffered := bufio.NewReader(body)
		start, _ := buffered.Peek(buffered.Size()) // A short part is all there.
		if is := TypeOf(textfile.Clean(start)); is == "" || is.isScript() {
			return nil
		}
		body = buffered
	}
	data, err := u.read(body)
	if errors.Is(err, errLimit) {
		return err
	}
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // cloud-init needs no closing boundary.
		return fmt.Errorf("MIME %s cannot be decoded (%w); check its Content-Transfer-Encoding",
			cmp.Or(at.place, "part 1"), err)
	}
	return u.unwrap(data, at)
}

func (u *unwrapper) multipart(reader *multipart.Reader, at origin) error {
	for number := 1; ; number++ {
		part, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) && number > 1 {
			return nil
		}
		if err != nil {
			return errors.New("its MIME parts cannot be told apart; " +
				"check that each starts with --<boundary>, its headers and an empty line")
		}
		if err := u.entity(part.Header, part, at.child(number)); err != nil {
			return err
		}
	}
}
