package identity

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Bounds on JSON.
const (
	maxDepth   = 10_000  // of nested arrays and objects, as in encoding/json
	maxDecoded = 100_000 // values that [DecodeJSON] builds
)

// A scanner passes once over JSON, and copies nothing. Decoding it instead would lose all but one of a
// repeated key's values, and would allocate for every value that pads a body.
//
// After a mistake it has failed, and has no text left. What a string holds is never a mistake.
type scanner struct {
	rest   string
	depth  int
	failed bool
}

func (s *scanner) fail() {
	s.failed = true
	s.rest = ""
}

// peek skips white space, and returns the first byte of the next token, or 0 at the end.
func (s *scanner) peek() byte {
	for i := range len(s.rest) {
		if c := s.rest[i]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			s.rest = s.rest[i:]
			return c
		}
	}
	s.rest = ""
	return 0
}

// expect passes over the byte c.
func (s *scanner) expect(c byte) {
	if s.peek() != c {
		s.fail()
		return
	}
	s.rest = s.rest[1:]
}

// each passes over an array or an object. It calls entry to pass over each value, with the key as it is
// written, or "" in an array.
func (s *scanner) each(entry func(quotedKey string)) {
	isObject := s.rest[0] == '{'
	closer := byte(']')
	if isObject {
		closer = '}'
	}
	s.rest = s.rest[1:]
	s.depth++
	if s.depth > maxDepth {
		s.fail()
	}
	for first := true; !s.failed && s.peek() != closer; first = false {
		if !first {
			s.expect(',')
		}
		key := ""
		if isObject {
			key = s.quoted()
			s.expect(':')
		}
		if !s.failed {
			entry(key)
		}
	}
	s.expect(closer)
	s.depth--
}

// skip passes over any value, and returns it as it is written.
func (s *scanner) skip() string {
	first := s.peek()
	start := s.rest
	switch first {
	case '{', '[':
		s.each(func(string) { s.skip() })
	case '"':
		s.quoted()
	default:
		s.literal()
	}
	return start[:len(start)-len(s.rest)]
}

// quoted passes over a string, and returns it with its quotes.
func (s *scanner) quoted() string {
	if s.peek() != '"' {
		s.fail()
		return ""
	}
	for end := 1; ; {
		n := strings.IndexByte(s.rest[end:], '"')
		if n < 0 {
			s.fail()
			return ""
		}
		end += n + 1
		backslashes := 0
		for s.rest[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			text := s.rest[:end]
			s.rest = s.rest[end:]
			return text
		}
	}
}

// literal passes over true, false, null, or anything that is spelled with the characters of a number.
func (s *scanner) literal() {
	length := 0
	for length < len(s.rest) && inNumber(s.rest[length]) {
		length++
	}
	if length > 0 {
		s.rest = s.rest[length:]
		return
	}
	for _, word := range [...]string{"true", "false", "null"} {
		if rest, found := strings.CutPrefix(s.rest, word); found {
			s.rest = rest
			return
		}
	}
	s.fail()
}

func inNumber(c byte) bool {
	return '0' <= c && c <= '9' || c == '-' || c == '+' || c == '.' || c == 'e' || c == 'E'
}

// find passes over a value, and calls found with each value that the dotted path leads to, as it is
// written. On the way an array stands for each of its entries, and with flatten also at the end.
func (s *scanner) find(path string, flatten bool, found func(written string)) {
	switch first := s.peek(); {
	case first == '[' && (path != "" || flatten):
		s.each(func(string) { s.find(path, flatten, found) })
	case first == '{' && path != "":
		s.each(func(key string) {
			if below, leads := descend(path, unquote(key)); leads {
				s.find(below, flatten, found)
			} else {
				s.skip()
			}
		})
	default:
		written := s.skip()
		if path == "" && !s.failed {
			found(written)
		}
	}
}

// DecodeJSON returns the value that text starts with, as encoding/json would with numbers left as
// [json.Number]. It refuses one that is made of more than 100,000 values.
func DecodeJSON(text string) (any, error) {
	d := decoder{scanner: scanner{rest: text}}
	value := d.value()
	switch {
	case d.values > maxDecoded:
		return nil, ErrBodyTooLarge
	case d.failed:
		return nil, ErrBodyMalformed
	}
	return value, nil
}

type decoder struct {
	scanner
	values int
}

func (d *decoder) value() any {
	d.values++
	if d.values > maxDecoded {
		d.fail()
	}
	switch d.peek() {
	case '{':
		members := map[string]any{}
		d.each(func(key string) { members[unquote(key)] = d.value() })
		return members
	case '[':
		entries := []any{}
		d.each(func(string) { entries = append(entries, d.value()) })
		return entries
	}
	switch written := d.skip(); {
	case d.failed, written == "null":
		return nil
	case written[0] == '"':
		return unquote(written)
	case written == "true", written == "false":
		return written == "true"
	default:
		return json.Number(written)
	}
}

// unquote returns the text of a string. Like lenient parsers, it reads an unknown escape as its letter.
func unquote(quoted string) string {
	rest := quoted[1 : len(quoted)-1]
	if !strings.Contains(rest, `\`) {
		return rest
	}
	var text strings.Builder
	text.Grow(len(rest))
	for {
		plain, escaped, found := strings.Cut(rest, `\`)
		text.WriteString(plain)
		if !found {
			return text.String()
		}
		r, length := readEscape(escaped)
		text.WriteRune(r)
		rest = escaped[length:]
	}
}

// readEscape returns the character that text spells after a backslash, and how many bytes spell it.
func readEscape(text string) (r rune, length int) {
	const unitLength = len("u0000")
	if i := strings.IndexByte("bfnrt", text[0]); i >= 0 {
		return rune("\b\f\n\r\t"[i]), 1
	}
	first, ok := readUnit(text)
	if !ok {
		return utf8.DecodeRuneInString(text)
	}
	if next, escaped := strings.CutPrefix(text[unitLength:], `\`); escaped && utf16.IsSurrogate(first) {
		second, _ := readUnit(next)
		if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
			return pair, 2*unitLength + 1
		}
	}
	return first, unitLength
}

// readUnit reads the uXXXX that text starts with.
func readUnit(text string) (unit rune, ok bool) {
	if len(text) < 5 || text[0] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(text[1:5], 16, 16)
	return rune(n), err == nil
}

// textOf returns a scalar as text, so that 7, 7.0, 0.7e1 and "7" are one value. An object has none.
func textOf(written string) string {
	switch {
	case written[0] == '"':
		return unquote(written)
	case written[0] == '{', written == "null":
		return ""
	case strings.ContainsAny(written, ".eE") || written == "-0":
		if n, err := strconv.ParseFloat(written, 64); err == nil {
			return strconv.FormatFloat(n+0, 'f', -1, 64) // adding zero turns -0 into 0
		}
	}
	return written
}
