package kongfile

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A Position is a place in a text. Both parts count from 1, and the column counts characters. A column of 0
// is not known.
type Position struct{ Line, Column int }

// PositionIn returns where the file has a character of a scalar's value. The two differ by quotes, escapes,
// indentation and folded lines. The result is the scalar's own line if the file does not spell the value out,
// as with a template or base64.
func (f *File) PositionIn(scalar *yaml.Node, inValue Position) Position {
	scalar = cmp.Or(scalar.Alias, scalar)
	start, found := f.source.startOf(scalar)
	if !found || f.hasTemplate(scalar) {
		return Position{Line: scalar.Line}
	}
	text := f.source.text
	cursor := cursor{text: scalar.Value, line: 1, column: 1}
	before := scalar.Value[:cursor.seek(inValue.Line, inValue.Column)]
	at := skipWritten(text, skipGap(text, skipProperties(text, start, scalar)), scalar, before)

	position := Position{Line: scalar.Line + strings.Count(text[start:at], "\n")}
	const widest = 16 << 10 // of a line that anybody reads. JSON may have megabytes on one
	from := max(at-widest, 0)
	if line := from + lineStart(text[from:], at-from); line > from || from == 0 {
		position.Column = 1 + utf8.RuneCountInString(f.Restore(text[line:at]))
	}
	return position
}

// skipWritten returns the offset of what follows before, which begins the value of the scalar at the given
// offset. White space is folded in many ways, so it goes by the other characters alone.
func skipWritten(text string, at int, scalar *yaml.Node, before string) int {
	switch {
	case scalar.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		at++
	case scalar.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		at = lineEnd(text, at)
	}
	toSkip, all := countVisible(before), countVisible(scalar.Value)
	for skipped := 0; skipped < all && at < len(text); {
		size, visible := nextWritten(text[at:], scalar.Style)
		if visible && skipped == toSkip {
			break
		}
		if visible {
			skipped++
		}
		at += size
	}
	return min(at, len(text))
}

func countVisible(text string) (n int) {
	for _, char := range text {
		if isVisible(char) {
			n++
		}
	}
	return n
}

func isVisible(char rune) bool { return char >= utf8.RuneSelf || !isSpace(byte(char)) }

// escapeSizes are the lengths of the escapes that have a character's number.
var escapeSizes = map[byte]int{'x': len(`\xXX`), 'u': len(`\uXXXX`), 'U': len(`\UXXXXXXXX`)}

// nextWritten returns how many bytes spell the next character of a scalar, and whether that is visible.
func nextWritten(text string, style yaml.Style) (size int, visible bool) {
	if style&yaml.SingleQuotedStyle != 0 && strings.HasPrefix(text, "''") {
		return len("''"), true
	}
	if style&yaml.DoubleQuotedStyle == 0 || len(text) < 2 || text[0] != '\\' {
		char, size := utf8.DecodeRuneInString(text)
		return size, isVisible(char)
	}
	size, numbered := escapeSizes[text[1]]
	if !numbered {
		return 2, !strings.ContainsAny(text[1:2], "nrt \t\r\n")
	}
	number, _ := strconv.ParseInt(text[2:min(size, len(text))], 16, 32) // the parser has accepted it
	if utf16.IsSurrogate(rune(number)) {                                // JSON writes such a character as two
		size *= 2
	}
	return size, isVisible(rune(number))
}

// startOf returns the offset of a scalar in the source's text, unless only an encoded string holds it.
func (s *source) startOf(scalar *yaml.Node) (int, bool) {
	if s.starts == nil {
		s.starts = map[*yaml.Node]int{}
		s.noteStarts(s.starts, 0)
		for _, e := range s.embedded {
			if e.text == s.text[e.start:e.end] {
				e.noteStarts(s.starts, e.start)
			}
		}
	}
	start, found := s.starts[scalar]
	return start, found
}

func (s *source) noteStarts(starts map[*yaml.Node]int, offset int) {
	var visit func(written *syntax)
	visit = func(written *syntax) {
		if written.node.Kind == yaml.ScalarNode {
			starts[written.node] = offset + int(written.start)
		}
		for i := range written.children {
			visit(&written.children[i])
		}
	}
	for i := range s.documents {
		visit(&s.documents[i].syntax)
	}
}
