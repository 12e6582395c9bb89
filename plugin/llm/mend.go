package llm

// A level is an object or array that begins before a tail does.
type level struct {
	closer byte
	comma  int // the place of its first comma in the tail, or 0
}

// mend returns the part of a tail whose place in the JSON is certain, as documents that can be read
// forwards. The tail may begin anywhere, and must end where a document does.
//
// Read from its beginning, a tail cannot be trusted: it may begin in a string, or in a tool call's
// arguments, and a model writes both. Read from its end, each quote and bracket is what it seems.
//
// An event of OpenAI's Responses repeats the whole answer in "response", so that key may be cut off.
// With inEvent, an object that lies directly in the event is taken for it.
func mend(tail string, inEvent bool) string {
	var open []level
	whole := len(tail) // where the documents begin that are whole
	for at := len(tail) - 1; at > 0; at-- {
		switch c := tail[at]; {
		case c == '"':
			at = openingQuote(tail, at)
		case c == '}' || c == ']':
			open = append(open, level{closer: c})
		case len(open) == 0:
		case c == ',':
			open[len(open)-1].comma = at
		case c == '{' || c == '[':
			open = open[:len(open)-1]
			if len(open) == 0 {
				whole = at
			}
		}
	}

	switch inObject := len(open) > 1 && open[1].closer == '}' && open[1].comma > 0; {
	case inObject && open[0].closer == ']':
		return "{" + tail[open[1].comma:]
	case inObject && inEvent:
		return `{"response":{` + tail[open[1].comma:]
	case len(open) == 0 || open[0].comma == 0:
		return tail[whole:]
	case open[0].closer == ']':
		return tail[open[0].comma:]
	}
	return "{" + tail[open[0].comma:]
}

// openingQuote returns where the string begins that ends at tail[end], or 0 if that is not certain.
func openingQuote(tail string, end int) int {
	for at := end - 1; at > 0; at-- {
		if tail[at] == '"' && tail[at-1] != '\\' { // no backslash stands before an opening quote
			return at
		}
	}
	return 0
}
