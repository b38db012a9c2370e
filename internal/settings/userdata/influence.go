package userdata

import "strings"

// Influence says where a template's tags affect one top-level key. Each field is the number of the first such line, or
// 0 if there is none.
type Influence struct {
	// BlockLine has a tag that decides whether the key, or a line under the key, is there at all.
	BlockLine int
	// ValueLine has an expression under the key.
	ValueLine int
	// PrintLine has a tag that prints whole lines. The tag may be anywhere, since those lines may hold the key.
	PrintLine int
}

// InfluenceOn finds the tags that affect the top-level key whose line startsKey recognises. It follows all branches of
// every block at once.
func (t Template) InfluenceOn(startsKey func(line string) bool) Influence {
	tracker := influenceTracker{startsKey: startsKey, pending: t.tags}
	offset := 0
	for line := range strings.Lines(t.Text) {
		tracker.visitLine(line, offset)
		offset += len(line)
	}
	tracker.visitTagsUpTo(offset)
	return tracker.found
}

// influenceTracker goes through a template's lines and tags in order.
type influenceTracker struct {
	startsKey func(line string) bool
	found     Influence

	// pending are the tags that have not been visited yet.
	pending []tag
	// openBlocks are the blocks around the current place, the innermost last.
	openBlocks []openBlock
	lineNumber int
	// lineHasValue says that the current line has an expression.
	lineHasValue bool
	// underKey says that, on at least one branch, an indented line would now belong to the key.
	underKey bool
	// decidingLine is the line of the tag on which the lines under the latest top-level key depend, or 0. That tag
	// starts a block around the key, or is the first tag after the key.
	decidingLine int
}

// openBlock is a block whose end has not been visited yet.
type openBlock struct {
	line int
	// underKeyBefore is influenceTracker.underKey as it was at the start of the block.
	underKeyBefore bool
	// underKeyAfter says that one of the block's earlier branches ended under the key.
	underKeyAfter bool
	hasElse       bool
}

// visitLine takes a line, and the offset at which the line starts in the template's text.
func (t *influenceTracker) visitLine(line string, offset int) {
	t.lineNumber++
	t.lineHasValue = false

	// The tags before a line's content decide whether that content is there.
	indent := len(line) - len(strings.TrimLeft(line, " \t"))
	t.visitTagsUpTo(offset + indent)

	content := strings.TrimSpace(line)
	hasContent := content != "" && !strings.HasPrefix(content, "#")
	if hasContent && indent == 0 {
		t.visitTopLevelLine(line)
	}
	belongsToKey := hasContent && t.underKey

	t.visitTagsUpTo(offset + len(strings.TrimSuffix(line, "\n")))
	if !belongsToKey {
		return
	}
	if t.found.BlockLine == 0 {
		t.found.BlockLine = t.decidingLine
	}
	if t.found.ValueLine == 0 && t.lineHasValue {
		t.found.ValueLine = t.lineNumber
	}
}

func (t *influenceTracker) visitTopLevelLine(line string) {
	t.underKey = t.startsKey(line)
	t.decidingLine = 0
	if t.underKey && len(t.openBlocks) > 0 {
		t.decidingLine = t.openBlocks[len(t.openBlocks)-1].line
	}
}

func (t *influenceTracker) visitTagsUpTo(offset int) {
	for len(t.pending) > 0 && int(t.pending[0].offset) <= offset {
		t.visitTag(t.pending[0].kind)
		t.pending = t.pending[1:]
	}
}

func (t *influenceTracker) visitTag(kind tagKind) {
	if kind == printsValue {
		t.lineHasValue = true
		return
	}
	if t.decidingLine == 0 {
		t.decidingLine = t.lineNumber
	}

	switch kind {
	case printsLines:
		if t.found.PrintLine == 0 {
			t.found.PrintLine = t.lineNumber
		}
	case blockStart:
		t.openBlocks = append(t.openBlocks, openBlock{line: t.lineNumber, underKeyBefore: t.underKey})
	case elifBranch, elseBranch:
		t.startBranch(kind)
	case blockEnd:
		t.endBlock()
	}
}

// startBranch goes back to the state at the start of the innermost block, since only one of its branches is rendered.
func (t *influenceTracker) startBranch(kind tagKind) {
	if len(t.openBlocks) == 0 {
		return
	}
	block := &t.openBlocks[len(t.openBlocks)-1]
	block.underKeyAfter = block.underKeyAfter || t.underKey
	block.hasElse = kind == elseBranch
	t.underKey = block.underKeyBefore
}

// endBlock joins the branches of the innermost block. A block without else may be skipped whole.
func (t *influenceTracker) endBlock() {
	if len(t.openBlocks) == 0 {
		return
	}
	block := t.openBlocks[len(t.openBlocks)-1]
	t.openBlocks = t.openBlocks[:len(t.openBlocks)-1]

	underKeyIfSkipped := block.underKeyBefore && !block.hasElse
	t.underKey = t.underKey || block.underKeyAfter || underKeyIfSkipped
}
