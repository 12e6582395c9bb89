package kongfile

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A layout writes new nodes in the manner of the text around them.
type layout struct {
	newline      string
	step         int  // how far a mapping is indented below its key
	compactLists bool // a list's dashes stand in the column of its key
	json         bool
}

var lineBreak = regexp.MustCompile(`\r\n|\r|\n`)

// layoutOf follows the first example of each choice that the source has.
func layoutOf(s *source) layout {
	l := layout{newline: "\n", step: 2, json: s.isJSON}
	if found := lineBreak.FindString(s.text); found != "" {
		l.newline = found
	}
	column := func(at int32) int { return int(at) - lineStart(s.text, int(at)) }
	var sawMapping, sawList bool
	var search func(parent *syntax)
	search = func(parent *syntax) {
		for i := 0; i < len(parent.children) && (!sawMapping || !sawList); i++ {
			child := &parent.children[i]
			if !isBlock(child.node) || len(child.children) == 0 || isFlow(parent.node) {
				continue
			}
			if first := child.children[0]; IsMapping(parent.node) && IsMapping(child.node) && !sawMapping {
				sawMapping = true
				l.step = max(column(first.start)-column(parent.children[0].start), 1)
			} else if IsMapping(parent.node) && !IsMapping(child.node) && !sawList {
				sawList = true
				l.compactLists = column(first.lead)-len("-") == column(parent.children[0].start)
			}
			search(child)
		}
	}
	for i := range s.documents {
		search(&s.documents[i].syntax)
	}
	return l
}

// isBlock reports whether n is a collection that is written with an entry on each line.
func isBlock(n *yaml.Node) bool {
	return (n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode) && !isFlow(n)
}

// indented returns the lines, each after a line break and in the given column.
func (l layout) indented(lines []string, column int) string {
	if len(lines) == 0 {
		return ""
	}
	separator := l.newline + strings.Repeat(" ", column)
	return separator + strings.Join(lines, separator)
}

// block returns the lines of a collection's entries.
func (l layout) block(n *yaml.Node) (lines []string) {
	if l.json {
		return []string{l.flow(n)}
	}
	for nodes := range slices.Chunk(n.Content, width(n)) {
		lead := "-"
		if len(nodes) == 2 {
			lead = l.scalar(nodes[0]) + ":"
		}
		value := l.blockValue(nodes[len(nodes)-1], len(nodes) == 1)
		lines = append(append(lines, lead+value[0]), value[1:]...)
	}
	return lines
}

// blockValue returns what follows a colon or a dash: the rest of that line, and then further lines.
func (l layout) blockValue(n *yaml.Node, isItem bool) []string {
	if !isBlock(n) || len(n.Content) == 0 {
		return []string{" " + l.flow(n)}
	}
	indent := l.step
	if isItem {
		indent = len("- ")
	} else if n.Kind == yaml.SequenceNode && l.compactLists {
		indent = 0
	}
	lines := l.block(n)
	for i := range lines {
		lines[i] = strings.Repeat(" ", indent) + lines[i]
	}
	switch {
	case n.Anchor != "":
		return append([]string{" &" + n.Anchor}, lines...)
	case isItem:
		lines[0] = lines[0][len("-"):]
		return lines
	}
	return append([]string{""}, lines...)
}

// flow returns n on one line.
func (l layout) flow(n *yaml.Node) (text string) {
	if n.Anchor != "" {
		text = "&" + n.Anchor + " "
	}
	switch n.Kind {
	case yaml.AliasNode:
		return "*" + n.Value
	case yaml.MappingNode:
		return text + "{" + strings.Join(l.flowEntries(n), ", ") + "}"
	case yaml.SequenceNode:
		return text + "[" + strings.Join(l.flowEntries(n), ", ") + "]"
	}
	return text + l.scalar(n)
}

func (l layout) flowEntries(n *yaml.Node) (entries []string) {
	for nodes := range slices.Chunk(n.Content, width(n)) {
		text := l.flow(nodes[len(nodes)-1])
		if len(nodes) == 2 {
			text = l.scalar(nodes[0]) + ": " + text
		}
		entries = append(entries, text)
	}
	return entries
}

// scalar writes a scalar so that it reads the same between brackets and outside them.
func (l layout) scalar(n *yaml.Node) string {
	switch bare := n.Style == 0; {
	case n.Tag == "!!null":
		return "null"
	case n.Tag != "!!str" && (bare || n.Style == yaml.TaggedStyle):
		return n.Value
	case bare && l.json && n.Line > 0 && strings.Contains(n.Value, placeholderPrefix):
		return n.Value
	case bare && !l.json && !strings.ContainsAny(n.Value, ",:[]{}#?\n"):
		return n.Value
	case n.Style == yaml.SingleQuotedStyle && !strings.Contains(n.Value, "\n"):
		return "'" + strings.ReplaceAll(n.Value, "'", "''") + "'"
	}
	return quote(n.Value)
}

// quote returns a string that is valid in both JSON and YAML.
func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // which cannot fail for a string
	return strings.TrimSuffix(quoted.String(), "\n")
}
