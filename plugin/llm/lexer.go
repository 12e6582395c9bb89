package llm

import (
	"encoding/json"
	"strings"
)

// maxDepth is how deep the JSON that is walked may be nested.
const maxDepth = 500

// maxScalar is the length of the longest number that is taken for one.
const maxScalar = 64

// A lexer reads JSON that may stop anywhere. It copies nothing, and passes over a string at the speed of
// [strings.IndexByte], where a decoder would validate each byte. It does not mind a missing or extra comma.
type lexer struct {
	text   string
	at     int
	depth  int
	broken bool // the text stopped in a value, or is no JSON; nothing more is read
}

func (l *lexer) fail() {
	l.at = len(l.text)
	l.broken = true
}

// peek returns the first byte of what comes next, or 0 at the end.
func (l *lexer) peek() byte {
	for ; l.at < len(l.text); l.at++ {
		if c := l.text[l.at]; c > ' ' {
			return c
		}
	}
	return 0
}

// enter passes the bracket that opens an object or an array. Call [lexer.more] until it reports false.
func (l *lexer) enter() {
	l.at++
	l.depth++
	if l.depth > maxDepth {
		l.fail()
	}
}

// more reports whether the object or array has another entry, and passes its end if not.
func (l *lexer) more() bool {
	if l.peek() == ',' {
		l.at++
	}
	switch l.peek() {
	case '}', ']':
		l.at++
		l.depth--
		return false
	case 0:
		l.fail()
		return false
	}
	return true
}

// key reads the name of a member, and the colon after it.
func (l *lexer) key() string {
	if l.peek() != '"' {
		l.fail()
		return ""
	}
	name := l.quoted()
	if l.peek() != ':' {
		l.fail()
		return ""
	}
	l.at++
	return name
}

// quoted reads the string that comes next, or as much of it as there is. Its escapes stay as they are.
func (l *lexer) quoted() string {
	start := l.at + 1
	for end := start; ; end++ {
		distance := strings.IndexByte(l.text[end:], '"')
		if distance < 0 {
			l.fail()
			return l.text[start:]
		}
		end += distance
		if l.text[end-1] != '\\' || !isEscaped(l.text, end) {
			l.at = end + 1
			return l.text[start:end]
		}
	}
}

// isEscaped reports whether an odd number of backslashes stands before text[at].
func isEscaped(text string, at int) bool {
	first := at
	for first > 0 && text[first-1] == '\\' {
		first--
	}
	return (at-first)%2 == 1
}

// scalar reads a number, true, false or null. One that the text stops in may lack digits, and reads as "".
func (l *lexer) scalar() string {
	start := l.at
	for l.at < len(l.text) && inScalar[l.text[l.at]] {
		l.at++
	}
	if l.at == start || l.at == len(l.text) || l.at-start > maxScalar {
		l.fail()
		return ""
	}
	return l.text[start:l.at]
}

var (
	inScalar    = byteSet("0123456789+-.eE" + "true" + "false" + "null")
	isStructure = byteSet(`"{}[]`)
)

func byteSet(members string) (set [256]bool) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

// skip passes over the value that comes next.
func (l *lexer) skip() {
	if !isStructure[l.peek()] {
		l.scalar()
		return
	}
	for depth := 0; l.at < len(l.text); {
		c := l.text[l.at]
		switch {
		case !isStructure[c]:
			l.at++
			continue
		case c == '"':
			l.quoted()
		case c == '{' || c == '[':
			l.at++
			depth++
		default:
			l.at++
			depth--
		}
		if depth <= 0 {
			return
		}
	}
	l.fail()
}

// unescape returns the text that the content of a JSON string stands for.
func unescape(content string) string {
	if !strings.Contains(content, `\`) {
		return content
	}
	var text string
	if json.Unmarshal([]byte(`"`+content+`"`), &text) != nil {
		return content
	}
	return text
}
