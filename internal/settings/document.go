package settings

import (
	"errors"
	"fmt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
)

const (
	// maxItems limits the items of a list.
	maxItems = 500
	// maxValueSize limits one value or item, except the text of a wg-quick file.
	maxValueSize = 4096
	// maxMessages is more problems, or more warnings, than anybody will read.
	maxMessages = 500
)

// Document is a parsed config file or parsed user data.
type Document struct {
	Layer    Layer
	Problems fault.Problems
	// Shared says that the document is user data with parts for other programs too.
	Shared bool
	// Alone says that the document has a wgjoin: section and nothing else, so that it asks nothing of cloud-init.
	Alone bool
	// Warnings name each setting that is dropped, and each place where settings may be hidden.
	Warnings []string
	// Unread are the places where settings may be hidden, such as an #include. They are the likely cause if no setting
	// names a cluster.
	Unread fault.Problems
}

// parseOptions are the ways in which a config file is read differently from user data.
type parseOptions struct {
	// source names the document in messages.
	source string
	// dir is the folder that relative paths start from.
	dir string
	// allowBare allows settings at the top level, without a wgjoin: key above them.
	allowBare bool
}

// ParseUserData reads a worker's settings under a top-level wgjoin: key, and ignores everything else.
func ParseUserData(data []byte) Document {
	return OfWorker().parse(data, parseOptions{source: "user data", dir: "/"})
}

// ParseFile reads a config file. The file may have any form that user data has, or have its settings at the top level.
// source names the file in messages, and relative paths in the file start from dir.
func (t Table) ParseFile(data []byte, source, dir string) Document {
	return t.parse(data, parseOptions{source: source, dir: dir, allowBare: true})
}

// parse takes three steps for each part of the data: a partParser finds its YAML, a sectionReader reads the settings in
// that YAML, and the combiner merges those with the settings of the other parts.
func (t Table) parse(data []byte, options parseOptions) Document {
	messages := &diagnostics{}
	parts, err := userdata.Parts(data)
	messages.problems.Add(options.source, "", err)

	document := Document{Layer: Layer{}, Shared: len(parts) == 0}
	sections := &combiner{messages: messages}
	for _, part := range parts {
		source := options.source
		if part.Place != "" {
			source += ", " + part.Place
		}
		allowBare := options.allowBare && !part.Shared

		parser := partParser{table: t, part: part, source: source, allowBare: allowBare, messages: messages}
		content := parser.parse()

		reader := sectionReader{table: t, source: source, allowBare: allowBare, messages: messages}
		for _, top := range content.documents {
			if settings, found := reader.read(top); found {
				sections.add(settings, sectionOrigin{part: part, source: source, top: top, ruleErr: content.ruleErr})
			}
		}

		document.Shared = document.Shared || part.Shared
		document.Alone = content.isOnlySection() && !part.Nested
	}

	for name, each := range sections.result() {
		each.Dir = options.dir
		document.Layer[name] = each.Value
	}
	document.Problems = messages.problems
	document.Warnings = messages.warnings
	document.Unread = messages.unread
	return document
}

// diagnostics collects what the parsing of one Document has to tell the operator.
type diagnostics struct {
	problems fault.Problems
	warnings []string
	unread   fault.Problems
}

// warn adds a warning about a field, which is at source. The field may be a whole source, and source is then empty.
func (d *diagnostics) warn(field, source, message string) {
	if len(d.warnings) < maxMessages {
		warning := fault.Problem{Field: field, Source: source, Message: message}
		d.warnings = append(d.warnings, warning.String())
	}
}

// warnUnread warns of a place where settings may be hidden from wgjoin.
func (d *diagnostics) warnUnread(source, message string) {
	d.unread.Add(source, "", errors.New(message))
	d.warn(source, "", message)
}

func (d *diagnostics) tooManyProblems() bool {
	return len(d.problems) >= maxMessages
}

// atLine names a line of a source in messages.
func atLine(source string, line int) string {
	return fmt.Sprintf("%s, line %d", source, line)
}
