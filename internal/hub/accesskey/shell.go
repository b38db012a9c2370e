package accesskey

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScript bounds the shell parser, which recurses once for each bracket.
const maxScript = 8 << 10

// readShell reads the assignments of a shell script or an env file. It runs and expands nothing.
func readShell(text string) fields {
	if len(text) > maxScript {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}

	var found fields
	syntax.Walk(file, func(node syntax.Node) bool {
		if assign, ok := node.(*syntax.Assign); ok && assign.Name != nil && assign.Value != nil {
			place := fmt.Sprint("line ", assign.Pos().Line())
			found.add(halfNamed(assign.Name.Value), unquoted(assign.Value.Parts), place)
		}
		return true
	})
	return found
}

// unquoted joins a word's parts. An expansion becomes a $, which no key has.
func unquoted(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(part.Value, `\`, ""))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(unquoted(part.Parts))
		default:
			text.WriteString("$")
		}
	}
	return text.String()
}
