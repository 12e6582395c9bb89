package llm

import "bytes"

const (
	maxDepth = 5  // body, document, choices, choice, delta: no place lies deeper
	maxToken = 32 // longer than any key or count that matters
)

// A scanner follows the structure of JSON that comes in pieces, and fills a report. It does not
// validate. encoding/json cannot do this job, because it holds each string whole in memory.
type scanner struct {
	report report
	whole  bool // the JSON is the body itself, so the end of a document ends the reply

	position
	found findings // in the current document
}

// A position is where a scanner stands in the JSON.
type position struct {
	open    [maxDepth]container // the containers around it whose contents matter
	depth   int
	skipped int   // containers open inside those; their contents are all at the place next
	next    place // of the value that is being read, or comes next
	wantKey bool

	inString bool
	escaped  bool           // the last byte was a backslash that escapes the next
	token    [maxToken]byte // the start of the key or count that is being read
	tokenLen int            // its length so far, which may be more than maxToken
}

type container struct {
	place   place
	isArray bool
}

// restart drops an incomplete document, apart from its text.
func (s *scanner) restart() {
	s.report.addText(s.found.textBytes)
	s.position, s.found = position{}, findings{}
}

func (s *scanner) scan(p []byte) {
	i := 0
	if s.inString {
		i = s.scanString(p)
	}
	for i < len(p) {
		c := p[i]
		i++
		switch c {
		case '"':
			i += s.scanString(p[i:])
		case ':', ' ', '\n', '\r', '\t':
		case ',':
			if s.skipped == 0 && s.depth > 0 {
				s.endCount()
				s.wantKey = !s.open[s.depth-1].isArray
			}
		case '{', '[':
			s.enter(c == '[')
		case '}', ']':
			s.leave()
		default:
			if s.atCount() {
				s.keep(p[i-1 : i])
			}
		}
	}
}

func (s *scanner) atCount() bool { return s.next.isCount() && s.depth > 0 && !s.wantKey }

// scanString reads on in a string, and returns how many bytes of p that took.
func (s *scanner) scanString(p []byte) int {
	n := s.closingQuote(p)
	s.inString = n == len(p)
	switch {
	case s.depth == 0:
	case s.wantKey:
		s.scanKey(p[:n])
	case s.next.isText():
		s.found.textBytes += int64(n)
	case s.next.isCount():
		s.found.invalid = true
	case s.next == finishReason && n > 0:
		s.found.unfinished--
		s.next = ignored
	}
	return min(n+1, len(p))
}

// closingQuote returns the index of the quote that ends the current string, or len(p).
func (s *scanner) closingQuote(p []byte) int {
	for from := 0; from < len(p); {
		if s.escaped {
			s.escaped = false
			from++
		}
		end := len(p)
		if i := bytes.IndexByte(p[from:], '"'); i >= 0 {
			end = from + i
		}
		for i := end; i > from && p[i-1] == '\\'; i-- {
			s.escaped = !s.escaped
		}
		if !s.escaped {
			return end
		}
		from = end
	}
	return len(p)
}

func (s *scanner) scanKey(key []byte) {
	if s.inString || s.tokenLen > 0 { // a chunk ends inside the key
		if s.keep(key); s.inString {
			return
		}
		key = s.takeToken()
	}
	s.next, s.wantKey = s.open[s.depth-1].place.member(key), false
}

func (s *scanner) keep(p []byte) {
	copy(s.token[min(s.tokenLen, maxToken):], p)
	s.tokenLen = min(s.tokenLen+len(p), maxToken+1)
}

// takeToken returns the bytes that were kept, or none if they were too many.
func (s *scanner) takeToken() []byte {
	n := s.tokenLen
	if s.tokenLen = 0; n > maxToken {
		return nil
	}
	return s.token[:n]
}

// endCount takes in the count that has just ended, if one has.
func (s *scanner) endCount() {
	if s.tokenLen == 0 {
		return
	}
	if number := s.takeToken(); string(number) != "null" {
		s.found.set(s.next, string(number))
	}
}

func (s *scanner) enter(isArray bool) {
	if s.skipped > 0 {
		s.skipped++
		return
	}
	s.tokenLen = 0
	at := s.next
	switch {
	case s.depth == 0 && isArray:
		at = body
	case s.depth == 0:
		at = document
	case s.wantKey:
		at = ignored
	}

	switch {
	case isArray && at.element() != ignored:
		s.next = at.element()
	case !isArray && at.hasMembers():
		s.next, s.wantKey = ignored, true
		s.found.opening = s.found.opening || at == firstUsage
		if at == choice {
			s.found.unfinished++
		}
	default:
		s.found.invalid = s.found.invalid || at.isCount()
		s.skipped, s.wantKey = 1, false
		if at != text {
			s.next = ignored
		}
		return
	}
	s.open[s.depth] = container{at, isArray}
	s.depth++
}

func (s *scanner) leave() {
	switch {
	case s.skipped > 0:
		s.skipped--
	case s.depth > 0:
		s.endCount()
		s.depth--
		if s.open[s.depth].place == document {
			s.report.add(&s.found)
			s.found = findings{}
		}
		// An array closes Gemini's JSON stream. OpenAI's last event, [DONE], reads as one too.
		if s.depth == 0 && (s.whole || s.open[0].isArray) {
			s.report.end()
		}
	}
	if s.skipped == 0 && s.depth > 0 {
		s.next, s.wantKey = ignored, false
		if around := s.open[s.depth-1]; around.isArray {
			s.next = around.place.element()
		}
	}
}
