package llm

import "bytes"

// tailSize is several times the length of any API's usage and of what follows it.
const tailSize = 4 << 10

// A tail holds the last bytes of a JSON body that has had a gap. After a gap nothing tells how deep
// in the JSON a byte lies, but the end of the body is at depth 0, and usage comes last.
type tail []byte

func (t *tail) add(p []byte) {
	p = p[max(len(p)-tailSize, 0):]
	kept := (*t)[max(len(*t)+len(p)-tailSize, 0):]
	*t = append(append((*t)[:0], kept...), p...)
}

// lastMembers returns the members of the body's last document that lie whole in the tail, and its
// closing brace. It reads backwards, so the tail must be the true end of the body.
func (t tail) lastMembers() []byte {
	t = bytes.TrimRight(t, "] \t\r\n") // the document may be the last of an array
	start, depth, inString := len(t), 0, false
	for i := len(t) - 1; i >= 0; i-- {
		switch c := t[i]; {
		case c == '"':
			backslashes := i - len(bytes.TrimRight(t[:i], `\`))
			if backslashes == i { // there may have been more of them
				return t[start:]
			}
			inString = inString == (backslashes%2 == 1)
		case inString:
		case c == '}' || c == ']':
			depth++
		case c == '{' && depth == 1:
			return t[i+1:]
		case c == '{' || c == '[':
			depth--
		case c == ',' && depth == 1:
			start = i + 1
		}
	}
	return t[start:]
}
