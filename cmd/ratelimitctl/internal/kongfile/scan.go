package kongfile

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The YAML parser says where each node starts, but not where it ends. These functions find the ends
// in text that it has accepted.

// A cursor turns the parser's lines and columns into offsets. It only moves forward.
type cursor struct {
	text             string
	at, line, column int
}

func (c *cursor) seek(line, column int) int {
	for c.at < len(c.text) && (c.line < line || c.line == line && c.column < column) {
		char, size := utf8.DecodeRuneInString(c.text[c.at:])
		c.at += size
		c.column++
		if char == '\n' || char == '\r' && !hasAt(c.text, c.at, '\n') || char == '\u0085' || char == '\u2028' ||
			char == '\u2029' {
			c.line++
			c.column = 1
		}
	}
	return c.at
}

func hasAt(text string, at int, char byte) bool { return at < len(text) && text[at] == char }

func isSpace(char byte) bool { return char == ' ' || char == '\t' || char == '\n' || char == '\r' }

// skipGap skips white space and comments.
func skipGap(text string, at int) int {
	for at < len(text) {
		switch {
		case text[at] == '#':
			at = lineEnd(text, at)
		case isSpace(text[at]):
			at++
		default:
			return at
		}
	}
	return at
}

// skipPast returns the offset past an indicator such as a colon if that comes next, and otherwise at.
func skipPast(text string, at int, indicator byte) int {
	if next := skipGap(text, at); hasAt(text, next, indicator) {
		return next + 1
	}
	return at
}

// skipProperties skips the anchor and the tag of n, in either order.
func skipProperties(text string, at int, n *yaml.Node) int {
	anchored, tagged := n.Anchor != "", n.Style&yaml.TaggedStyle != 0
	for anchored || tagged {
		at = skipGap(text, at)
		if anchored && hasAt(text, at, '&') {
			at = at + len("&") + len(n.Anchor)
			anchored = false
			continue
		}
		for at < len(text) && !isSpace(text[at]) {
			at++
		}
		anchored = anchored && tagged
		tagged = false
	}
	return at
}

// scalarEnd returns the end of the scalar n, whose text or opening quote is at the given offset.
func scalarEnd(text string, at int, n *yaml.Node) int {
	switch {
	case n.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		return quoteEnd(text, at)
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return lineEnd(text, skipValue(text, lineEnd(text, at), n.Value))
	case strings.HasPrefix(text[at:], n.Value):
		return at + len(n.Value)
	}
	return skipValue(text, at, n.Value)
}

func quoteEnd(text string, at int) int {
	for i := at + 1; i < len(text); i++ {
		switch quote := text[at]; {
		case quote == '"' && text[i] == '\\', quote == '\'' && text[i] == quote && hasAt(text, i+1, quote):
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return len(text)
}

// skipValue skips an unquoted value, which differs from its text only in white space.
func skipValue(text string, at int, value string) int {
	for i := range len(value) {
		if !isSpace(value[i]) {
			at += strings.IndexByte(text[at:], value[i]) + 1
		}
	}
	return at
}

// lineEnd returns the offset of the next line break, or of the end of the text.
func lineEnd(text string, at int) int {
	if i := strings.IndexAny(text[at:], "\r\n"); i >= 0 {
		return at + i
	}
	return len(text)
}

func lineStart(text string, at int) int { return strings.LastIndexAny(text[:at], "\r\n") + 1 }

// indentBefore returns the white space before an offset, and whether nothing else is before it on its line.
func indentBefore(text string, at int) (indent string, startsLine bool) {
	before := strings.TrimRight(text[:at], " \t")
	return text[len(before):at], strings.HasSuffix(before, "\n") || strings.HasSuffix(before, "\r")
}

// appendComments appends the comments in text[from:to], which holds nodes and what lies between them.
func appendComments(comments []string, text string, from, to int, nodes []syntax) []string {
	inGap := func(end int) {
		for from < end {
			i := strings.IndexByte(text[from:end], '#')
			if i < 0 {
				return
			}
			next := lineEnd(text, from+i)
			comments = append(comments, text[from+i:next])
			from = next
		}
	}
	for _, s := range nodes {
		inGap(int(s.start))
		if s.node.Kind == yaml.MappingNode || s.node.Kind == yaml.SequenceNode {
			comments = appendComments(comments, text, int(s.start), int(s.end), s.children)
		}
		from = int(s.end)
	}
	inGap(to)
	return comments
}
