package autoscaler

import (
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScript bounds the shell parser, which recurses once for each bracket.
const maxScript = 8 << 10

// readShell reads the assignments of a shell script or an env file. It runs and expands nothing.
func readShell(text string) (found fields) {
	if len(text) > maxScript {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if assign, ok := node.(*syntax.Assign); ok && assign.Name != nil && assign.Value != nil {
			place := fmt.Sprintf("line %d", assign.Pos().Line())
			found.add(halfNamed(assign.Name.Value), unquoted(assign.Value.Parts), place)
		}
		return true
	})
	return found
}

// unquoted joins a word's parts. An expansion becomes a $, which no key has.
func unquoted(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += strings.ReplaceAll(part.Value, `\`, "")
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += unquoted(part.Parts)
		default:
			text += "$"
		}
	}
	return text
}

var (
	namedValue = regexp.MustCompile(`(?i)((?:access[ _-]*key[ _-]*id)|(?:secret[ _-]*access|aws_?secret)[ _-]*key)` +
		`["']?[ \t]*[=:][ \t]*["']?([^\s"',;&|\\)\]}` + "`" + `]+)`)
	comment = regexp.MustCompile(`#|(^|\s);`)
)

// readNamed finds a name and its value on one line, whatever is around them. That covers the notations
// that have no library here: PowerShell, cmd, tfvars, a command's arguments, and lines cut from a larger file.
func readNamed(text string) (found fields) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if len(found) > maxFields {
			break
		}
		if !mentionsKey(line) {
			continue
		}
		if at := comment.FindStringIndex(line); at != nil {
			line = line[:at[0]]
		}
		for _, match := range namedValue.FindAllStringSubmatch(line, maxFields+1) {
			found.add(halfNamed(match[1]), strings.TrimSuffix(match[2], "."), fmt.Sprint("line ", number))
		}
	}
	return found
}
