// Package llm reads how many tokens an LLM's reply used, while the reply passes by in chunks.
//
// It knows the replies of OpenAI (chat and Responses), Anthropic, Gemini and Ollama, whole or
// streamed, and the whole replies of Amazon Bedrock. It keeps at most 4 KiB of a body, so a reply of any
// length takes the same memory.
//
// A count is believed only at the exact place in the JSON where an API puts it. Whatever a model
// writes is inside a string or at another place, so it cannot pass for usage.
package llm

import "strings"

// MaxCount is the largest count that is believed. No reply uses a billion tokens.
const MaxCount = 1_000_000_000

// bytesPerToken is the usual length of a token of English text.
const bytesPerToken = 4

// preamble holds the bytes that may come before a body's content: a byte order mark and white space.
const preamble = "\uFEFF \t\r\n"

// Tokens is what a reply used.
type Tokens struct {
	Input  int64 // the prompt, with its cached part
	Output int64 // what the model wrote, with its reasoning

	// Final is true if these are the counts that the reply reported at its end. It is false if the
	// reply had none, was cut short, or had a count that is not a whole number from 0 to
	// [MaxCount]. Input is then what had been reported so far, and Output is an estimate from the
	// reply's bytes, at least 1.
	Final bool
}

// A Reader finds the usage in one reply. It is not safe for concurrent use.
type Reader struct {
	framing framing
	events  eventStream
	json    scanner
	decoder *decoder // nil unless the body is compressed
	tail    tail

	labelledSSE bool  // Content-Type says so; the first byte decides, unless it was lost
	inHeaders   bool  // the headers gave the usage, so the body does not matter
	received    int64 // bytes that were read, as they came
	decoded     int64 // the same bytes, decompressed
	unread      int64 // bytes that were lost or could not be read
}

// A framing says how a body holds its JSON.
type framing uint8

const (
	undecided  framing = iota // only white space so far
	plainJSON                 // an object, an array of objects or an object on each line
	brokenJSON                // the same after a gap, when only its tail can be read
	sse                       // server-sent events
	opaque                    // not in a way that can be read
)

// Headers names the response headers that [NewReader] asks for, in lower case.
var Headers = []string{"content-type", "content-encoding", bedrockInput, bedrockOutput, bedrockCacheRead, bedrockCacheWrite}

// NewReader returns a Reader for a reply. header returns the value of one of [Headers], or "" if
// the reply lacks it. The caller must call [Reader.Close].
func NewReader(header func(name string) string) *Reader {
	r := new(Reader)
	mediaType, _, _ := strings.Cut(header("content-type"), ";")
	mediaType = strings.ToLower(strings.TrimSpace(mediaType))
	r.labelledSSE = mediaType == eventStreamType
	r.inHeaders = r.json.report.readHeaders(header)
	switch coding := strings.ToLower(strings.TrimSpace(header("content-encoding"))); {
	case r.inHeaders || !mayHoldUsage(mediaType):
		r.framing = opaque
	case coding != "" && coding != "identity":
		r.decoder = newDecoder(coding, r.scan)
	}
	return r
}

// mayHoldUsage is false for a type such as text/plain, where a model may have written every byte.
func mayHoldUsage(mediaType string) bool {
	return mediaType == "" || mediaType == eventStreamType || strings.Contains(mediaType, "json")
}

// Feed reads the next chunk of the body, which may end anywhere. It does not keep chunk.
func (r *Reader) Feed(chunk []byte) {
	switch {
	case r.framing == opaque:
		r.unread += int64(len(chunk))
	case r.framing == brokenJSON:
		r.unread += int64(len(chunk))
		r.tail.add(chunk)
	case r.decoder == nil:
		r.received += int64(len(chunk))
		r.scan(chunk)
	case r.decoder.feed(chunk):
		r.received += int64(len(chunk))
	default:
		r.Skip(int64(len(chunk)))
	}
}

// Skip notes that the next n bytes of the body were lost. Usage that comes at the end of the body
// is still found, unless the body is compressed.
func (r *Reader) Skip(n int64) {
	if n <= 0 {
		return
	}
	r.unread += n
	if r.inHeaders {
		return
	}
	if r.decoder != nil {
		r.decoder.close()
	}
	r.json.restart()
	r.json.report.interrupt()
	switch {
	case r.decoder != nil || r.framing == opaque:
		r.framing = opaque
	case r.framing == sse || r.framing == undecided && r.labelledSSE:
		r.framing = sse
		r.events.skipEvent()
	default:
		r.framing, r.tail = brokenJSON, r.tail[:0]
	}
}

// End notes that the body has come to its proper end: neither side hung up early.
func (r *Reader) End() {
	if members := r.tail.lastMembers(); len(members) > 0 {
		r.json.whole = true
		r.json.scan([]byte{'{'})
		r.json.scan(members)
	}
}

// scan reads the next bytes of the decompressed body.
func (r *Reader) scan(p []byte) {
	r.decoded += int64(len(p))
	if r.framing == undecided {
		for len(p) > 0 && strings.IndexByte(preamble, p[0]) >= 0 {
			p = p[1:]
		}
		if len(p) == 0 {
			return
		}
		r.framing = sse
		if p[0] == '{' || p[0] == '[' {
			r.framing, r.json.whole = plainJSON, true
		}
	}
	if r.framing == sse {
		r.events.scan(p, &r.json)
	} else {
		r.json.scan(p)
	}
}

// Close ends the reply, whether or not all of it came, and returns what it used.
func (r *Reader) Close() Tokens {
	if r.decoder != nil {
		r.decoder.close()
	}
	r.json.restart()
	report := &r.json.report
	t := Tokens{Input: report.input(), Output: report.output(), Final: report.final()}
	if !t.Final {
		t.Output = max(t.Output, min(r.estimate(), MaxCount), 1)
	}
	return t
}

// estimate guesses the output tokens. A stream wraps each token in some 200 bytes of JSON, so only
// the model's text counts if it can be told apart. Unread bytes count at the rate of the others.
func (r *Reader) estimate() int64 {
	report := &r.json.report
	if report.textTokens == 0 && (report.stage == unreported || r.unread > 0) {
		return tokensIn(r.decoded + r.unread)
	}
	return report.textTokens + int64(float64(r.unread)*float64(report.textTokens)/float64(max(r.received, 1)))
}

func tokensIn(size int64) int64 { return (size + bytesPerToken - 1) / bytesPerToken }
