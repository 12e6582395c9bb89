package llm

import "strings"

// A Reply is the two ends of a reply's body. Usage stands at one of them, so the middle is not needed.
type Reply struct {
	// Header returns the value of one of [Headers], or "" if the reply lacks it.
	Header func(name string) string

	Head     string // the first bytes; of a compressed body, nothing else can be read
	Tail     string // the last of the bytes that follow Head
	Length   int64  // of the body as far as it came, with the bytes between Head and Tail
	Complete bool   // neither side hung up early
}

// Headers returns the names of the response headers that [Reply.Usage] reads, in lower case.
func Headers() []string {
	names := []string{"content-type", "content-encoding"}
	for _, header := range countHeaders {
		names = append(names, header.name)
	}
	return names
}

// maxMeasurement is the length of the longest reply that may hold a token count and nothing else.
const maxMeasurement = 1024

// Usage returns what the call used. The request stands in for what the reply does not report.
func (r Reply) Usage(request Request) Usage {
	if short, ok := r.shortened(); ok {
		if usage := short.read(request); usage.Finding == Reported {
			return usage
		}
	}
	return r.read(request)
}

// shortEnd is how many bytes at each end of an event stream are tried first.
const shortEnd = 768

// shortened returns a stream of server-sent events with only its first and last few. They nearly always have
// the counts, and only an estimate needs the others.
func (r Reply) shortened() (Reply, bool) {
	if !strings.HasPrefix(r.Header("content-type"), eventStreamType) || r.Header("content-encoding") != "" {
		return r, false
	}
	headEnd := strings.Index(r.Head[min(shortEnd, len(r.Head)):], "\n\n")
	if headEnd < 0 {
		return r, false
	}
	rest := r.Head[shortEnd+headEnd:]
	r.Head = r.Head[:shortEnd+headEnd]
	if r.Length == int64(len(r.Head)+len(rest)+len(r.Tail)) && len(r.Tail) < 4*shortEnd {
		r.Tail = rest + r.Tail
	}
	tailStart := strings.LastIndex(r.Tail[:max(len(r.Tail)-shortEnd, 0)], "\n\n")
	r.Tail = r.Tail[max(tailStart, 0):]
	return r, tailStart > 0
}

func (r Reply) read(request Request) Usage {
	var t tally
	isReadable := r.decode() && r.readInto(&t)
	if r.readHeaders(&t) {
		return Usage{Finding: Reported, Passes: t.reported()}
	}

	tokens := t.counts.tokens()
	written := r.extrapolate(&t)
	hasCounts := !t.counts.isEmpty()
	lacksInput := t.isCut ||
		r.gap() > 0 && (tokens.Prompt() == 0 || 0 < t.counts.items && t.counts.items < request.Items)
	lacksOutput := written > 0 && tokens.Output == 0 && (!r.Complete || tokens.Prompt() == 0)
	switch {
	case !isReadable, t.isPending && r.Complete && tokens == Tokens{}:
		return Usage{Finding: Unknown}
	case hasCounts && t.isCurrent && !t.counts.invalid && !lacksInput && !lacksOutput:
		return Usage{Finding: Reported, Passes: t.reported()}
	case hasCounts, t.hasAnswer, written > 0, !r.Complete:
		if tokens.Prompt() == 0 || lacksInput {
			tokens.Input += max(request.Prompt-tokens.Prompt(), 0)
		}
		tokens.Output = min(max(tokens.Output, written), MaxCount)
		tokens.Model = strings.Clone(t.model)
		return Usage{Finding: Estimated, Passes: []Tokens{tokens}}
	case t.isMeasurement && r.Length <= maxMeasurement:
		return Usage{Finding: TokenCount}
	}
	return Usage{Finding: Unknown}
}

// gap returns how many bytes lie between the head and the tail.
func (r *Reply) gap() int64 { return r.Length - int64(len(r.Head)+len(r.Tail)) }

// beforeGap returns the body from its beginning, as far as no byte is missing.
func (r *Reply) beforeGap() string {
	if r.gap() > 0 {
		return r.Head
	}
	return r.Head + r.Tail
}

// readInto reads the body, and reports whether it is of a type that can be read.
func (r *Reply) readInto(t *tally) bool {
	head := strings.TrimPrefix(r.beforeGap(), "\uFEFF")
	framing := framingOf(r.Header("content-type"), head)
	if framing == nil {
		return false
	}
	framing.readHead(t, head)
	if r.gap() > 0 {
		t.isCurrent = false // the model may have written more in the gap
		framing.readTail(t, r.Tail, r.Complete)
	}
	t.endEvent()
	return true
}

// readHeaders reports whether the headers have the counts, and puts them in the place of the body's if so.
func (r *Reply) readHeaders(t *tally) bool {
	var c counts
	for _, header := range countHeaders {
		c.set(header.role, r.Header(header.name))
	}
	if c.invalid || !c.seen[inputCount] {
		return false
	}
	t.counts = c
	return true
}

// extrapolate estimates the tokens of the model's text. The gap in a stream is taken to be as full of text
// as the two ends. That in a single document is so only if the head stops in the text.
func (r *Reply) extrapolate(t *tally) int64 {
	known := len(r.Head) + len(r.Tail)
	switch {
	case r.gap() <= 0, t.events < 2 && !t.cutInText:
		return t.written()
	case t.events < 2:
		known = len(r.Head)
	}
	return int64(min(float64(t.written())*float64(r.Length)/float64(max(known, 1)), MaxCount))
}
