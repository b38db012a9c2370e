package settings

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

var (
	sectionLine = regexp.MustCompile(`(?im)^[ \t]*["']?wgjoin["']?[ \t]*:`)
	sectionTop  = regexp.MustCompile(`(?im)^["']?wgjoin["']?[ \t]*:`)
	anyTop      = regexp.MustCompile(`^([^%$<].*:(\s|$)|\.\.\.)`)
)

// opens reports whether a line begins with one of these keys, in any case and any quotes.
func opens(line string, keys ...string) bool {
	key, _, found := strings.Cut(line, ":")
	return found && slices.Contains(keys, strings.ToLower(strings.Trim(strings.TrimRight(key, " \t"), `"'`)))
}

func opensSection(line string) bool { return opens(line, sectionKey) }
func opensRule(line string) bool    { return opens(line, "merge_how", "merge_type") }

// parsed is the YAML of one part, or as much of it as is wgjoin's.
type parsed struct {
	documents []*yaml.Node
	whole     bool
	// ruleErr says why the part's merge rule cannot be known.
	ruleErr error
}

func (p parsed) alone() bool {
	return p.whole && len(p.documents) == 1 && len(p.documents[0].Content) == 2 && findSection(p.documents[0]) != nil
}

func (r *reader) parsePart(part userdata.Document, bareAllowed bool) parsed {
	if !bareAllowed && !part.Template && !strings.Contains(strings.ToLower(part.Text), sectionKey) {
		return parsed{}
	}
	var documents []*yaml.Node
	var err error
	if !part.Template {
		documents, err = textfile.ParseYAML(part.Text)
		if err == nil {
			return parsed{documents: documents, whole: true}
		}
	}
	template := userdata.ParseTemplate(part.Text, part.Template)
	reach := template.Reach(opensSection)
	switch {
	case reach.Block > 0:
		r.refuseBlock(fmt.Sprintf("%s, line %d", r.source, reach.Block))
		return parsed{}
	case bareAllowed && template.Text != part.Text:
		r.refuseBlock(r.source)
		return parsed{}
	case bareAllowed:
		r.Problems.Add(r.source, "", err)
		return parsed{}
	}
	r.warnOfJinja(part, template, reach)
	if !strings.Contains(strings.ToLower(template.Text), sectionKey) {
		return parsed{}
	}
	var ruleErr error
	if reach := template.Reach(opensRule); reach.Block > 0 || reach.Value > 0 {
		ruleErr = errors.New("depends on Jinja, which wgjoin does not render; write it out, outside any block")
	}
	if part.Template {
		text := template.Text
		if template.HasBlocks() { // Without tags it has every branch at once, and an alias could name the wrong one.
			text = part.Text
		}
		documents, err = textfile.ParseYAML(text)
		if err == nil {
			return parsed{documents: documents, whole: text == part.Text, ruleErr: ruleErr}
		}
	}
	found := r.parseOurKeys(template, err)
	found.ruleErr = cmp.Or(ruleErr, found.ruleErr)
	return found
}

// refuseBlock reports a whole source, so that nobody is told to add the settings that it hides.
func (r *reader) refuseBlock(place string) {
	r.Problems.Add(place, "", errors.New("a Jinja block stands in or around the settings, and wgjoin does not "+
		"render Jinja, so some would be lost or chosen wrongly; write wgjoin: without blocks, "+
		"or have the template run `wgjoin up` with them as flags"))
}

func (r *reader) warnOfJinja(part userdata.Document, template userdata.Template, reach userdata.Reach) {
	const cause = "wgjoin does not render Jinja, "
	if reach.Value > 0 {
		r.unread(fmt.Sprintf(cause+"so the {{...}} in line %d stays unfilled; "+
			"write the value out, or have the template give it to `wgjoin up` as a flag", reach.Value))
	}
	if reach.Lines > 0 {
		r.unread(fmt.Sprintf(cause+"and settings may be in what line %d prints; "+
			"if they are, write them out under wgjoin:", reach.Lines))
	}
	if sectionTop.MatchString(part.Text) && !sectionTop.MatchString(template.Text) {
		r.unread("wgjoin: stands in a Jinja comment or tag, and is not read; move it out")
	}
}

// parseOurKeys reads a part whose other keys need not be YAML, since cloud-init fills in templates first.
// The error is the one that the whole part gave.
func (r *reader) parseOurKeys(template userdata.Template, err error) (found parsed) {
	text, cut := linesOf(opensSection, template.Text)
	switch {
	case cut > 0:
		r.Problems.Add(fmt.Sprintf("%s, line %d", r.source, cut), "", errors.New("is no YAML, and cuts the wgjoin: "+
			"section short; indent it, or if it belongs to a template, fill that in first"))
		return found
	case !sectionTop.MatchString(text):
		r.explainUnusual(template, err)
		return found
	}
	found.documents, err = textfile.ParseYAML(text)
	r.Problems.Add(r.source, "", err)
	r.warnOfNeighbours(template.Text)
	if text, _ := linesOf(opensRule, template.Text); strings.Contains(strings.ToLower(text), "merge_") {
		var rules []*yaml.Node
		rules, found.ruleErr = textfile.ParseYAML(text)
		if len(rules) == 1 && len(found.documents) == 1 {
			found.documents[0].Content = append(found.documents[0].Content, rules[0].Content...)
		}
	}
	return found
}

// warnOfNeighbours is checkNeighbours for text that is no YAML, where a key cannot be told for certain.
func (r *reader) warnOfNeighbours(text string) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		key, _, isKey := strings.Cut(line, ":")
		if _, known := r.table.lookup(Name(strings.ToLower(key))); isKey && known {
			place := fmt.Sprintf("%s, line %d", r.source, number)
			r.warn(fault.Problem{Field: key, Source: place, Message: errBeside.Error()})
		}
	}
}

// explainUnusual is for a part that is no YAML, and in which no line starts with wgjoin:.
// It may still hold settings, as JSON or indented as a whole.
func (r *reader) explainUnusual(template userdata.Template, err error) {
	if template.HasBlocks() {
		if documents, err := textfile.ParseYAML(template.Text); err == nil {
			if slices.ContainsFunc(documents, func(top *yaml.Node) bool { return findSection(top) != nil }) {
				r.refuseBlock(r.source)
			}
			return
		}
	}
	if sectionLine.MatchString(template.Text) {
		r.Problems.Add(r.source, "", err)
	}
}

// linesOf empties every line but those of the top-level keys that are ours, and so keeps the line numbers.
// If a line that is no key stands between the indented lines of one, cut is its number.
func linesOf(isOurs func(line string) bool, text string) (_ string, cut int) {
	var kept strings.Builder
	under, stray, number := false, 0, 0
	for line := range strings.Lines(text) {
		number++
		keep := under
		content := strings.TrimSpace(line)
		switch {
		case content == "" || content[0] == '#':
		case line[0] == ' ' || line[0] == '\t':
			if under && stray > 0 {
				return "", stray
			}
		case content == "---" || strings.HasPrefix(content, "--- #"):
			under, keep = false, true
		case strings.ContainsRune("-]}", rune(line[0])): // YAML lets these stand in the first column.
		case isOurs(line) || anyTop.MatchString(line):
			under, stray = isOurs(line), 0
			keep = under
		default:
			keep, stray = false, number
		}
		if !keep {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String(), 0
}
