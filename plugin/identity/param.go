package identity

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"

	"rate-limiting-go/plugin/facts"
)

// Bounds on a header or a parameter that identifies a request.
const (
	maxValues      = 4  // different values
	maxOccurrences = 64 // values, alike or not
)

// A search collects the distinct values of one parameter, and stops at one more than maxValues.
//
// The client chooses how to spell a parameter, and nobody knows how the upstream reads it. So that no
// spelling wins a fresh counter, a search finds every value that a common framework might read, in one
// canonical form. Names match in any case. It takes time in proportion to its input.
type search struct {
	name     string
	foldCase bool

	values             []string
	occurrences, bytes int   // of the parameter so far
	err                error // set once a bound is passed
}

// counts notes one occurrence of the parameter, and reports whether it is worth decoding.
func (s *search) counts(written string) bool {
	s.occurrences++
	s.bytes += len(written)
	switch {
	case s.occurrences > maxOccurrences:
		s.err = ErrAmbiguous
	case s.bytes > maxFieldBytes:
		s.err = ErrBodyTooLarge
	}
	return s.err == nil && len(s.values) <= maxValues
}

func (s *search) keep(decoded string) {
	value := Canonical(decoded, s.foldCase)
	if value != "" && !slices.Contains(s.values, value) {
		s.values = append(s.values, value)
	}
}

// Canonical returns a decoded value in Unicode's composed form, without the spaces around it, and in
// lower case if foldCase is set. A value that is not UTF-8 is read as Latin-1.
func Canonical(value string, foldCase bool) string {
	if !utf8.ValidString(value) {
		value, _ = charmap.ISO8859_1.NewDecoder().String(value) // every byte is a character
	}
	if foldCase {
		value = strings.ToLower(value)
	}
	return trim(norm.NFC.String(value))
}

// trim removes the white space and control characters around text.
func trim(text string) string { return strings.TrimFunc(text, isBlank) }

func isBlank(r rune) bool { return r <= ' ' || unicode.IsSpace(r) }

// queryValues returns the values of a parameter in a query string. The name user.email finds user[email]
// too, and id finds id[] and id[0].
func queryValues(query, name string) ([]string, error) {
	s := search{name: name}
	s.form(query)
	return s.values, s.err
}

// QueryValue returns the value of a query parameter, or "". It is an error if there are different ones.
func (r *Request) QueryValue(name string) (string, error) {
	return only(queryValues(r.Get(facts.Query), name))
}

func only(values []string, err error) (string, error) {
	switch {
	case err != nil, len(values) == 0:
		return "", err
	case len(values) > 1:
		return "", ErrAmbiguous
	}
	return values[0], nil
}

// form searches a query or a URL-encoded body. Some frameworks end a field at a semicolon, and some do not.
func (s *search) form(text string) {
	if strings.Count(text, "&")+strings.Count(text, ";") > maxFormFields {
		s.err = ErrBodyTooLarge
		return
	}
	for field := range strings.SplitSeq(text, "&") {
		s.formField(field)
		if strings.Contains(field, ";") {
			for part := range strings.SplitSeq(field, ";") {
				s.formField(part)
			}
		}
	}
}

func (s *search) formField(field string) {
	key, value, ok := strings.Cut(field, "=")
	if ok && len(key) > maxFieldBytes {
		s.err = ErrBodyTooLarge
	}
	if !ok || s.err != nil || !s.isFormKey(decodeForm(key)) {
		return
	}
	if s.counts(value) {
		s.keep(decodeForm(value))
	}
}

func decodeForm(text string) string { return unescape(strings.ReplaceAll(text, "+", " ")) }

func (s *search) isFormKey(key string) bool {
	key = strings.TrimSpace(key)
	if strings.EqualFold(key, s.name) || !strings.Contains(key, "[") {
		return strings.EqualFold(key, s.name)
	}
	rest := s.name
	for step := range strings.FieldsFuncSeq(key, func(r rune) bool { return r == '[' || r == ']' }) {
		if below, ok := descend(rest, step); ok {
			rest = below
		} else if isIndex := strings.Trim(step, "0123456789") == ""; !isIndex {
			return false
		}
	}
	return rest == ""
}

// descend returns what is left of a dotted path below key, which may have dots itself. It reports false
// if the path does not lead through key.
func descend(path, key string) (below string, ok bool) {
	for end := range len(path) + 1 {
		if end > 0 && (end == len(path) || path[end] == '.') && strings.EqualFold(path[:end], key) {
			return path[min(end+1, len(path)):], true
		}
	}
	return "", false
}

// cookieValues returns the values of a cookie in a Cookie header.
func cookieValues(header, name string) ([]string, error) {
	s := search{name: name}
	for cookie := range strings.SplitSeq(header, ";") {
		key, value, _ := strings.Cut(cookie, "=")
		if !strings.EqualFold(unescape(strings.TrimSpace(key)), name) {
			continue
		}
		if s.counts(value) {
			s.keep(unescape(strings.Trim(value, " \t\"")))
		}
	}
	return s.values, s.err
}

// captureValue returns the value of a capture in a route's path, without any ;parameters after it.
func captureValue(text string) string {
	text, _, _ = strings.Cut(text, ";")
	return Canonical(unescape(strings.Trim(text, "/")), false)
}

// unescape decodes each %XX in text. Unlike [net/url], it leaves a malformed escape as it is and goes
// on, as most frameworks do.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) && isHex(text[i+1]) && isHex(text[i+2]) {
			n, _ := strconv.ParseUint(text[i+1:i+3], 16, 8)
			c = byte(n)
			i += 2
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

func isHex(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }
