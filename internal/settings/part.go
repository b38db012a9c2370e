package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

var (
	errJinjaBlock = errors.New("a Jinja block stands in or around the settings, and wgjoin does not " +
		"render Jinja, so some would be lost or chosen wrongly; write wgjoin: without blocks, " +
		"or have the template run `wgjoin up` with them as flags")
	errJinjaRule = errors.New("depends on Jinja, which wgjoin does not render; write it out, outside any block")
	errStrayLine = errors.New("is no YAML, and cuts the wgjoin: section short; " +
		"indent it, or if it belongs to a template, fill that in first")
)

// partYAML is the YAML of one part, or as much of that YAML as is wgjoin's.
type partYAML struct {
	// documents has the top node of each YAML document.
	documents []*yaml.Node
	// complete says that nothing of the part was left out.
	complete bool
	// ruleErr says why the part's merge rule cannot be known.
	ruleErr error
}

// isOnlySection reports whether the part has the key wgjoin, and no other.
func (y partYAML) isOnlySection() bool {
	if !y.complete || len(y.documents) != 1 {
		return false
	}
	top := y.documents[0]
	return len(top.Content) == 2 && hasSection(top)
}

// partParser finds the YAML in one part of user data. The part need not be YAML as a whole: it may be a template, or
// have another program's mistakes in it.
type partParser struct {
	table Table
	part  userdata.Part
	// source names the part in messages.
	source string
	// allowBare says that the whole part is wgjoin's, so that any mistake in it is a problem.
	allowBare bool
	messages  *diagnostics
}

func (p partParser) parse() partYAML {
	switch p.part.Type {
	case userdata.Include, userdata.IncludeOnce:
		p.warnOfInclude()
		return partYAML{}
	case userdata.JSONPatch:
		p.warnOfPatch()
		return partYAML{}
	}

	content := p.parseText()
	p.warnOfArchiveWithoutHeading(content)
	return content
}

// warnOfInclude warns if an #include names a URL. A URL may be signed, so the warning does not repeat it.
func (p partParser) warnOfInclude() {
	for line := range strings.Lines(p.part.Text) {
		if namesURL(line) {
			p.messages.warnUnread(p.source, "wgjoin does not fetch #include, and settings may be there; "+
				"put the wgjoin: section in the user data itself, as a MIME part beside the #include")
			return
		}
	}
}

// namesURL reports whether a line of an #include part has more than the heading and a comment.
func namesURL(line string) bool {
	for word := range strings.FieldsSeq(line) {
		isHeading := strings.EqualFold(word, "#include") || strings.EqualFold(word, "#include-once")
		if !isHeading {
			return !strings.HasPrefix(word, "#")
		}
	}
	return false
}

// patchOfSection matches a JSON Patch operation on /wgjoin, or on the whole document.
var patchOfSection = regexp.MustCompile(`(?i)"(path|from)"\s*:\s*"(\\?/wgjoin\b|")`)

func (p partParser) warnOfPatch() {
	if patchOfSection.MatchString(p.part.Text) {
		p.messages.warnUnread(p.source, "wgjoin does not apply #cloud-config-jsonp, and this one may change its "+
			"settings; write them under wgjoin: in a #cloud-config part")
	}
}

func (p partParser) warnOfArchiveWithoutHeading(content partYAML) {
	isList := len(content.documents) == 1 && content.documents[0].Kind == yaml.SequenceNode
	if !p.allowBare && isList && userdata.HasSectionAtAnyIndent(p.part.Text) {
		p.messages.warnUnread(p.source, "is a list, so the wgjoin: in it is not read; "+
			"if it is an archive, make #cloud-config-archive its first line")
	}
}

func (p partParser) parseText() partYAML {
	if p.part.Template {
		return p.parseTemplate()
	}
	if !p.allowBare && !userdata.MentionsSection(p.part.Text) {
		return partYAML{}
	}

	documents, err := textfile.ParseYAML(p.part.Text)
	if err != nil {
		return p.parseInvalidYAML(err)
	}
	return partYAML{documents: documents, complete: true}
}

// parseTemplate reads a part that declares itself a Jinja template.
func (p partParser) parseTemplate() partYAML {
	template := userdata.ParseTemplate(p.part.Text, true)
	if !p.checkJinja(template) || !userdata.MentionsSection(template.Text) {
		return partYAML{}
	}

	text := template.Text
	if template.HasBlocks() {
		// Without its tags the text has every branch at once, and an alias could name the wrong branch's anchor.
		text = p.part.Text
	}
	documents, err := textfile.ParseYAML(text)
	if err != nil {
		return p.parseOwnKeys(template, err)
	}
	return partYAML{documents: documents, complete: text == p.part.Text, ruleErr: checkRuleIsLiteral(template)}
}

// parseInvalidYAML reads a part that the YAML parser has refused with syntaxErr. The cause may be Jinja, though the
// part does not declare itself a template.
func (p partParser) parseInvalidYAML(syntaxErr error) partYAML {
	template := userdata.ParseTemplate(p.part.Text, false)
	if p.allowBare {
		p.refuseInvalidFile(template, syntaxErr)
		return partYAML{}
	}
	if !p.checkJinja(template) || !userdata.MentionsSection(template.Text) {
		return partYAML{}
	}
	return p.parseOwnKeys(template, syntaxErr)
}

// refuseInvalidFile reports why a file that is all wgjoin's cannot be read.
func (p partParser) refuseInvalidFile(template userdata.Template, syntaxErr error) {
	blockLine := template.InfluenceOn(userdata.StartsSection).BlockLine
	switch {
	case blockLine > 0:
		p.refuse(atLine(p.source, blockLine), errJinjaBlock)
	case template.Text != p.part.Text:
		p.refuse(p.source, errJinjaBlock)
	default:
		p.refuse(p.source, syntaxErr)
	}
}

// refuse reports a problem with a whole source and not with a setting, so that nobody is told to add the settings that
// the problem hides.
func (p partParser) refuse(place string, err error) {
	p.messages.problems.Add(place, "", err)
}

// checkJinja reports whether the section can be read without rendering the template. It refuses a block in or around
// the section, and warns of other tags that may hide settings.
func (p partParser) checkJinja(template userdata.Template) bool {
	influence := template.InfluenceOn(userdata.StartsSection)
	if influence.BlockLine > 0 {
		p.refuse(atLine(p.source, influence.BlockLine), errJinjaBlock)
		return false
	}

	if influence.ValueLine > 0 {
		p.messages.warnUnread(p.source, fmt.Sprintf("wgjoin does not render Jinja, so the {{...}} in line %d stays "+
			"unfilled; write the value out, or have the template give it to `wgjoin up` as a flag",
			influence.ValueLine))
	}
	if influence.PrintLine > 0 {
		p.messages.warnUnread(p.source, fmt.Sprintf("wgjoin does not render Jinja, and settings may be in what line "+
			"%d prints; if they are, write them out under wgjoin:", influence.PrintLine))
	}
	if userdata.HasSection(p.part.Text) && !userdata.HasSection(template.Text) {
		p.messages.warnUnread(p.source, "wgjoin: stands in a Jinja comment or tag, and is not read; move it out")
	}
	return true
}

// checkRuleIsLiteral fails if Jinja decides the part's merge rule.
func checkRuleIsLiteral(template userdata.Template) error {
	influence := template.InfluenceOn(userdata.StartsRule)
	if influence.BlockLine > 0 || influence.ValueLine > 0 {
		return errJinjaRule
	}
	return nil
}

// parseOwnKeys reads only the section and the merge rule of a part that has failed as a whole with syntaxErr. The other
// keys need not be YAML yet, since cloud-init fills templates in first.
func (p partParser) parseOwnKeys(template userdata.Template, syntaxErr error) partYAML {
	sectionText, strayLine := isolateKey(template.Text, userdata.StartsSection)
	if strayLine > 0 {
		p.refuse(atLine(p.source, strayLine), errStrayLine)
		return partYAML{}
	}
	if !userdata.HasSection(sectionText) {
		p.refuseHiddenSection(template, syntaxErr)
		return partYAML{}
	}

	documents, err := textfile.ParseYAML(sectionText)
	if err != nil {
		p.refuse(p.source, err)
	}
	p.warnOfUnindentedSettings(template.Text)

	rules, ruleErr := parseRuleKeys(template.Text)
	if len(rules) == 1 && len(documents) == 1 {
		documents[0].Content = append(documents[0].Content, rules[0].Content...)
	}
	if err := checkRuleIsLiteral(template); err != nil {
		ruleErr = err
	}
	return partYAML{documents: documents, ruleErr: ruleErr}
}

// parseRuleKeys parses only the keys that hold a part's merge rule.
func parseRuleKeys(text string) ([]*yaml.Node, error) {
	ruleText, _ := isolateKey(text, userdata.StartsRule)
	if !strings.Contains(strings.ToLower(ruleText), "merge_") {
		return nil, nil
	}
	return textfile.ParseYAML(ruleText)
}

// warnOfUnindentedSettings looks for settings that stand beside the section. They get only a warning, since a key
// cannot be told for certain in text that is not YAML.
func (p partParser) warnOfUnindentedSettings(text string) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		key, _, hasColon := strings.Cut(line, ":")
		if !hasColon {
			continue
		}
		if _, known := p.table.lookup(Name(strings.ToLower(key))); known {
			p.messages.warn(key, atLine(p.source, number), errBesideSection.Error())
		}
	}
}

// refuseHiddenSection is for a part that is not YAML, and in which no line starts with wgjoin:. The part may still hold
// a section, as JSON or indented as a whole.
func (p partParser) refuseHiddenSection(template userdata.Template, syntaxErr error) {
	if template.HasBlocks() {
		documents, err := textfile.ParseYAML(template.Text)
		if err == nil {
			if slices.ContainsFunc(documents, hasSection) {
				p.refuse(p.source, errJinjaBlock)
			}
			return
		}
	}
	if userdata.HasSectionAtAnyIndent(template.Text) {
		p.refuse(p.source, syntaxErr)
	}
}
