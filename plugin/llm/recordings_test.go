package llm_test

import (
	"testing"

	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/llm/llmtest"
)

// The least that a front end keeps of a reply.
const (
	headSize = 4 << 10
	tailSize = 16 << 10
)

// endsOf returns a complete reply of which only so many bytes at each end were kept.
func endsOf(header map[string]string, body string, head, tail int) llm.Reply {
	head = min(head, len(body))
	return llm.Reply{
		Header:   func(name string) string { return header[name] },
		Head:     body[:head],
		Tail:     body[max(head, len(body)-tail):],
		Length:   int64(len(body)),
		Complete: true,
	}
}

// sum adds up the passes of a call.
func sum(usage llm.Usage) (input, output int64) {
	for _, pass := range usage.Passes {
		input += pass.Prompt()
		output += pass.Output
	}
	return input, output
}

func TestEveryRecordingIsReadExactly(t *testing.T) {
	for _, r := range llmtest.Recordings(t) {
		for _, head := range []int{headSize, len(r.Body)} {
			usage := endsOf(r.Header, r.Body, head, tailSize).Usage(llm.Request{})
			if input, output := sum(usage); usage.Finding != llm.Reported || input+output != r.Tokens {
				t.Errorf("%s with a head of %d: %+v, want %d tokens", r.Name, head, usage, r.Tokens)
			}
		}
	}
}
