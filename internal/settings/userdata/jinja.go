package userdata

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Template is a text and the places of its Jinja tags. Nothing is rendered: the variables are cloud-init's, and
// cloud-init has not run yet.
type Template struct {
	// Text lacks the comments, the statements, and any expression that stands for whole lines. Each line keeps its
	// number.
	Text string
	tags []tag
}

// tag is a Jinja tag that affects the rendered text. A template may have very many, so its fields are small.
type tag struct {
	// offset is the tag's place in Template.Text, in bytes.
	offset int32
	kind   tagKind
}

type tagKind uint8

const (
	// noEffect is a tag, such as a comment or `set a = 1`, that neither adds text nor removes any.
	noEffect tagKind = iota
	// blockStart is `if`, `for` and their like.
	blockStart
	// elifBranch starts another branch of a block.
	elifBranch
	// elseBranch starts a block's last branch, so that one of its branches is always taken.
	elseBranch
	blockEnd
	// printsLines stands for whole lines, which only rendering would show.
	printsLines
	// printsValue stands for a piece of a line.
	printsValue
)

// The delimiters that open Jinja's three kinds of tag.
const (
	openStatement  = "{%"
	openExpression = "{{"
	openComment    = "{#"
)

// ParseTemplate finds the Jinja tags in a part. If the part does not declare itself a template, only statements count,
// since {{ and {# are ordinary in YAML and in shell.
func ParseTemplate(text string, declared bool) Template {
	s := tagScanner{rest: text, closers: map[string]string{openStatement: "%}"}}
	if declared {
		s.closers[openExpression] = "}}"
		s.closers[openComment] = "#}"
	}

	for {
		start := strings.IndexByte(s.rest, '{')
		if start < 0 || start == len(s.rest)-1 {
			break
		}
		s.keep(start)
		s.scanTag()
	}
	s.keep(len(s.rest))
	return Template{Text: s.kept.String(), tags: s.tags}
}

// HasBlocks reports whether any of the text is conditional or repeated.
func (t Template) HasBlocks() bool {
	return slices.ContainsFunc(t.tags, func(each tag) bool { return each.kind == blockStart })
}

// tagScanner copies a template's text from rest to kept, and leaves the tags out.
type tagScanner struct {
	rest string
	kept strings.Builder
	tags []tag
	// closers maps each opening delimiter that still counts to its closing delimiter.
	closers map[string]string
}

// keep moves the next n bytes to the result.
func (s *tagScanner) keep(n int) {
	s.kept.WriteString(s.rest[:n])
	s.rest = s.rest[n:]
}

// drop skips the next n bytes, but keeps their line breaks.
func (s *tagScanner) drop(n int) {
	lineBreaks := strings.Count(s.rest[:n], "\n")
	s.kept.WriteString(strings.Repeat("\n", lineBreaks))
	s.rest = s.rest[n:]
}

// record notes a tag at the current place.
func (s *tagScanner) record(kind tagKind) {
	if kind != noEffect {
		s.tags = append(s.tags, tag{offset: int32(s.kept.Len()), kind: kind})
	}
}

// scanTag consumes the tag at the start of rest, or only the brace if no tag starts there.
func (s *tagScanner) scanTag() {
	opener := s.rest[:2]
	closer, isOpener := s.closers[opener]
	if !isOpener {
		s.keep(1)
		return
	}

	inside, after, closed := strings.Cut(s.rest[len(opener):], closer)
	if !closed {
		// No later tag of this kind is closed either, and each search for its end would run to the end of the text.
		delete(s.closers, opener)
		s.keep(1)
		return
	}

	length := len(s.rest) - len(after)
	switch opener {
	case openComment:
		s.drop(length)
	case openExpression:
		s.scanExpression(length)
	case openStatement:
		s.scanStatement(inside, length)
	}
}

// scanExpression drops an expression that stands for whole lines. It keeps an expression within a line, so that a
// setting that holds one is refused as unfilled.
func (s *tagScanner) scanExpression(length int) {
	startsLine := strings.HasSuffix(s.kept.String(), "\n")
	if startsLine && !colonFollows(s.rest[length:]) {
		s.record(printsLines)
		s.drop(length)
		return
	}
	s.record(printsValue)
	s.keep(length)
}

// colonFollows reports whether the first line of text has a colon, as it has after the tag in `{{ name }}: value`.
func colonFollows(text string) bool {
	const longestKey = 200
	line, _, _ := strings.Cut(text[:min(len(text), longestKey)], "\n")
	return strings.Contains(line, ":")
}

var endRaw = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)

func (s *tagScanner) scanStatement(statement string, length int) {
	s.record(statementKind(statement))
	s.drop(length)
	if keyword(statement) != "raw" {
		return
	}

	// Everything up to endraw is literal text.
	if end := endRaw.FindStringIndex(s.rest); end != nil {
		s.keep(end[0])
	} else {
		s.keep(len(s.rest))
	}
}

// keyword returns a statement's first word, such as "if" for "- if a -".
func keyword(statement string) string {
	word := strings.TrimLeft(statement, "-+ \t\n")
	end := strings.IndexFunc(word, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' })
	if end < 0 {
		return word
	}
	return word[:end]
}

func statementKind(statement string) tagKind {
	switch keyword(statement) {
	case "if", "for", "macro", "call", "filter", "with", "block", "autoescape":
		return blockStart
	case "elif":
		return elifBranch
	case "else":
		return elseBranch
	case "endif", "endfor", "endmacro", "endcall", "endfilter", "endwith", "endblock", "endautoescape", "endset":
		return blockEnd
	case "include", "extends", "print":
		return printsLines
	case "set":
		// Without a value of its own, set captures the text up to endset.
		if !strings.Contains(statement, "=") {
			return blockStart
		}
	}
	return noEffect
}
