// Package userdata unwraps EC2 user data as cloud-init does: base64, gzip, MIME and archives, whole or by part.
// It returns the text that could hold settings, and reads the merge rules and Jinja tags in that text.
// It fetches nothing and renders nothing.
package userdata

import (
	"errors"
	"fmt"
	"net/textproto"
	"strings"
	"unicode/utf8"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	// MaxDepth limits the layers of MIME, archives, gzip and base64 around any text.
	MaxDepth = 10
	// MaxParts limits the MIME parts and archive entries together.
	MaxParts = 200
	// maxTotalBytes limits the bytes of all layers together.
	maxTotalBytes = 2 << 20
)

var errLimit = fmt.Errorf("past a limit: it may unpack to %d MiB, in %d parts and %d layers; move the bulk out of it",
	maxTotalBytes>>20, MaxParts, MaxDepth)

// Part is a piece of user data that could hold settings: anything but a script.
type Part struct {
	Text string
	// Type is what cloud-init takes the text for, once any template is rendered. Bare YAML has the type that its
	// header declares, or none.
	Type Type
	// Place names the part in messages, such as "part 2", or "part 2.1" for the first within that. It is empty for the
	// whole user data.
	Place string
	// Header is the header of the MIME part or archive entry.
	Header textproto.MIMEHeader
	// Nested says that the text came out of MIME or an archive, where scripts may stand beside it.
	Nested bool
	// Shared says that cloud-init may read the text too, so that its top-level keys are not wgjoin's alone.
	Shared bool
	// Template says that cloud-init renders the text with Jinja.
	Template bool
}

// Parts returns the parts of user data in order. Plain text is a single part. With an error, Parts also returns the
// parts that came before the fault.
func Parts(data []byte) ([]Part, error) {
	u := unwrapper{budget: newBudget()}
	err := u.unwrap(data, origin{})
	return u.parts, err
}

// unwrapper descends through the layers of one user data, and counts them against the limits.
type unwrapper struct {
	parts  []Part
	budget *budget
	// entities counts the MIME parts and archive entries so far, scripts included.
	entities int
	// archiveMarks counts the YAML marks of the archives so far.
	archiveMarks int
}

// origin is what the layers around a text say about that text.
type origin struct {
	depth int
	place string
	// declared is the type in the nearest header.
	declared Type
	// header is nil outside any MIME part or archive entry.
	header textproto.MIMEHeader
}

// child returns the origin of a MIME part or archive entry. Their numbers start at 1.
func (o origin) child(number int) origin {
	place := fmt.Sprintf("part %d", number)
	if o.place != "" {
		place = fmt.Sprintf("%s.%d", o.place, number)
	}
	return origin{depth: o.depth + 1, place: place}
}

// unwrap adds the parts that data holds, whichever form it has.
func (u *unwrapper) unwrap(data []byte, at origin) error {
	data, depth, err := u.budget.unpack(data, at.depth)
	if err != nil {
		return err
	}
	at.depth = depth

	text := textfile.Clean(data)
	trimmed := strings.TrimSpace(text)
	detected := TypeOf(trimmed)
	if detected == Jinja {
		detected = RenderedType(trimmed)
	}

	switch {
	case detected.isScript() || isForeignScript(trimmed):
		return nil
	case IsMIME(trimmed):
		return u.unwrapMIME(data, text, at)
	case detected == Archive || at.declared == Archive:
		return u.unwrapArchive(text, at)
	case detected == "" && hasLateArchiveHeading(trimmed):
		return u.unwrapArchive(text, at)
	case detected == "":
		u.addPart(text, at.declared, at)
	default:
		u.addPart(text, detected, at)
	}
	return nil
}

// unwrapMIME takes a MIME message both as raw data and as cleaned text. It ignores a malformed message that does not
// mention wgjoin: a mistake in another program's user data must not keep a machine from joining.
func (u *unwrapper) unwrapMIME(data []byte, text string, at origin) error {
	message := strings.TrimSpace(text)
	if !utf8.ValidString(text) {
		// The message has binary parts, which the cleaning of line endings has damaged.
		message = strings.TrimLeft(string(data), "\ufeff \t\r\n")
	}

	err := u.unwrapMessage(message, at)
	if errors.Is(err, errLimit) || errors.Is(err, errArchiveMarks) {
		return err
	}
	if err != nil && MentionsSection(text) {
		return err
	}
	return nil
}

func (u *unwrapper) addPart(text string, partType Type, at origin) {
	nested := at.header != nil
	u.parts = append(u.parts, Part{
		Text:     text,
		Type:     partType,
		Place:    at.place,
		Header:   at.header,
		Nested:   nested,
		Shared:   nested || partType != "" || hasTemplateHeading(strings.TrimSpace(text)),
		Template: at.declared == Jinja || TypeOf(text) == Jinja,
	})
}
