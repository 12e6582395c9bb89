package llm_test

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"testing"

	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/llm/llmtest"
)

func FuzzChunksMakeNoDifference(f *testing.F) {
	for _, reply := range llmtest.Replies {
		f.Add(reply.Body(), uint8(6))
	}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		whole, split := read(nil, body), read(nil, slices.Collect(slices.Chunk(body, int(size)+1))...)
		if whole != split || whole.Input < 0 || whole.Output < 0 || !whole.Final && whole.Output == 0 {
			t.Errorf("whole: %+v, split: %+v", whole, split)
		}
		r := open(nil)
		r.Skip(1)
		r.Feed(body)
		r.End()
		if got := r.Close(); !got.Final && got.Output < 1 {
			t.Errorf("after a gap: %+v", got)
		}
	})
}

// FuzzAgainstEncodingJSON compares the reader with a plain walk over the decoded document.
func FuzzAgainstEncodingJSON(f *testing.F) {
	for _, reply := range llmtest.Replies {
		f.Add(reply.Body())
	}
	f.Add([]byte(`{"response":{"usage":{"input_tokens":3,"output_tokens":[-1]}},"message":{"usage":{"output_tokens":2}}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		var document map[string]any
		if json.Unmarshal(input, &document) != nil {
			return
		}
		body, _ := json.MarshalIndent(document, "", " ") // each key once, in order
		got, want := read(nil, body), walk(document)
		if !want.Final && got.Output >= want.Output {
			want.Output = got.Output
		}
		if got != want {
			t.Errorf("got %+v, want %+v for %s", got, want, body)
		}
	})
}

var countNames = map[string]string{
	"prompt_tokens": "prompt", "input_tokens": "in", "inputTokens": "in", "promptTokenCount": "in",
	"cache_read_input_tokens": "read", "cacheReadInputTokens": "read",
	"cache_creation_input_tokens": "write", "cacheWriteInputTokens": "write", "toolUsePromptTokenCount": "tool",
	"completion_tokens": "out", "output_tokens": "out", "outputTokens": "out", "candidatesTokenCount": "out", "thoughtsTokenCount": "thought",
}

func walk(document map[string]any) llm.Tokens {
	counts, trusted := map[string]int64{}, true
	note := func(name string, value any) {
		if n, ok := value.(float64); ok && n >= 0 && n <= llm.MaxCount && n == math.Trunc(n) {
			counts[name] = int64(n)
		} else if value != nil {
			trusted = false
		}
	}
	noteAll := func(value any) bool {
		object, ok := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if name := countNames[key]; name != "" {
				note(name, object[key])
			}
		}
		return ok
	}
	note("out", document["eval_count"])
	if message, _ := document["message"].(map[string]any); noteAll(message["usage"]) {
		trusted = false
	}
	note("in", document["prompt_eval_count"])
	response, _ := document["response"].(map[string]any)
	noteAll(response["usage"])
	noteAll(document["usage"])
	noteAll(document["usageMetadata"])

	input, ok := counts["prompt"]
	if !ok {
		input = counts["in"] + counts["read"] + counts["write"] + counts["tool"]
	}
	return llm.Tokens{Input: input, Output: counts["out"] + counts["thought"], Final: trusted && len(counts) > 0}
}
