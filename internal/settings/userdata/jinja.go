package userdata

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Template is text with its Jinja tags found. Nothing is rendered: the variables are cloud-init's, and come later.
type Template struct {
	// Text lacks the comments, the statements, and any expression that fills a line. Each line keeps its number.
	Text string
	tags []tag
}

type tagKind uint8

const (
	// silent tags, such as comments and `set`, put nothing in the text and take nothing from it.
	silent tagKind = iota
	opens
	branches
	// lastBranch is `else`, with which one branch is always taken.
	lastBranch
	closes
	// prints stands for whole lines that only rendering would show.
	prints
	// fills stands for a piece of a line.
	fills
)

// tag is at a byte offset of Template.Text.
type tag struct {
	offset int32
	kind   tagKind
}

var (
	endRaw = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
)

func statementKind(statement string) (kind tagKind, word string) {
	word = strings.TrimLeft(statement, "-+ \t\n")
	if end := strings.IndexFunc(word, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' }); end >= 0 {
		word = word[:end]
	}
	switch word {
	case "if", "for", "macro", "call", "filter", "with", "block", "autoescape":
		return opens, word
	case "elif":
		return branches, word
	case "else":
		return lastBranch, word
	case "endif", "endfor", "endmacro", "endcall", "endfilter", "endwith", "endblock", "endautoescape", "endset":
		return closes, word
	case "include", "extends", "print":
		return prints, word
	case "set":
		if !strings.Contains(statement, "=") {
			return opens, word
		}
	}
	return silent, word
}

// ParseTemplate finds the tags in a part. If the part does not declare itself a template, only statements count,
// since {{ and {# are ordinary in YAML and in shell.
func ParseTemplate(text string, declared bool) Template {
	ends := map[string]string{"{%": "%}"}
	if declared {
		ends["{#"], ends["{{"] = "#}", "}}"
	}
	var t Template
	var out strings.Builder
	for {
		start := strings.IndexByte(text, '{')
		if start < 0 || start == len(text)-1 {
			t.Text = out.String() + text
			return t
		}
		out.WriteString(text[:start])
		opening := text[start : start+2]
		inside, rest, closed := strings.Cut(text[start+2:], ends[opening])
		if ends[opening] == "" || !closed {
			delete(ends, opening) // No later one is closed either, and each search would run to the end.
			out.WriteByte('{')
			text = text[start+1:]
			continue
		}
		kind, word, kept := silent, "", strings.Repeat("\n", strings.Count(inside, "\n"))
		switch opening {
		case "{%":
			kind, word = statementKind(inside)
		case "{{":
			kind = prints
			if !strings.HasSuffix(out.String(), "\n") || isKey(rest) {
				kind, kept = fills, text[start:len(text)-len(rest)]
			}
		}
		if kind != silent {
			t.tags = append(t.tags, tag{int32(out.Len()), kind})
		}
		out.WriteString(kept)
		text = rest
		if word == "raw" {
			literal := []int{len(text), len(text)}
			if end := endRaw.FindStringIndex(text); end != nil {
				literal = end
			}
			out.WriteString(text[:literal[0]])
			text = text[literal[0]:]
		}
	}
}

// isKey reports whether a colon follows in the line, as in `{{ name }}: value`.
func isKey(rest string) bool {
	const longestKey = 200
	line, _, _ := strings.Cut(rest[:min(len(rest), longestKey)], "\n")
	return strings.Contains(line, ":")
}

// HasBlocks reports whether any of the text is conditional or repeated.
func (t Template) HasBlocks() bool {
	return slices.ContainsFunc(t.tags, func(each tag) bool { return each.kind == opens })
}

// Reach says where Jinja bears on a top-level key. Each field is the first such line, or 0.
type Reach struct {
	// Block decides whether the key, or a line under it, is there at all.
	Block int
	// Value is an expression under the key.
	Value int
	// Lines is a tag anywhere that prints whole lines, which may be the key or its lines.
	Lines int
}

// Reach follows every branch at once, to see which tags bear on the top-level keys that are ours.
func (t Template) Reach(isOurs func(line string) bool) Reach {
	var w walk
	tags, offset := t.tags, 0
	pass := func(end int) {
		for ; len(tags) > 0 && int(tags[0].offset) <= end; tags = tags[1:] {
			w.see(tags[0].kind)
		}
	}
	for line := range strings.Lines(t.Text) {
		w.line++
		content := strings.TrimSpace(line)
		counts := content != "" && content[0] != '#'
		w.filled = false
		pass(offset + len(line) - len(strings.TrimLeft(line, " \t")))
		if counts && line[0] != ' ' && line[0] != '\t' {
			w.under, w.since = isOurs(line), 0
			if w.under && len(w.blocks) > 0 {
				w.since = w.blocks[len(w.blocks)-1].line
			}
		}
		ours := counts && w.under
		pass(offset + len(strings.TrimSuffix(line, "\n")))
		if ours && w.Block == 0 {
			w.Block = w.since
		}
		if ours && w.filled && w.Value == 0 {
			w.Value = w.line
		}
		offset += len(line)
	}
	pass(offset)
	return w.Reach
}

type walk struct {
	Reach
	line int
	// under says that on some branch, an indented line would now belong to the key.
	under bool
	// since is the line of the first tag that has come after the key.
	since  int
	filled bool
	blocks []block
}

// block remembers walk.under: as it was before the block, and whether any branch has ended with it.
type block struct {
	line                   int
	before, after, hasElse bool
}

func (w *walk) see(kind tagKind) {
	if kind == fills {
		w.filled = true
		return
	}
	if w.since == 0 {
		w.since = w.line
	}
	last := len(w.blocks) - 1
	switch {
	case kind == prints && w.Lines == 0:
		w.Lines = w.line
	case kind == opens:
		w.blocks = append(w.blocks, block{line: w.line, before: w.under})
	case last < 0:
	case kind == branches || kind == lastBranch:
		b := &w.blocks[last]
		b.after, b.hasElse, w.under = b.after || w.under, kind == lastBranch, b.before
	case kind == closes:
		b := w.blocks[last]
		w.under, w.blocks = w.under || b.after || b.before && !b.hasElse, w.blocks[:last]
	}
}
