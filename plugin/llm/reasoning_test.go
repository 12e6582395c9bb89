package llm_test

import (
	"testing"
	"time"

	"rate-limiting-go/plugin/llm"
)

func took(total, silent int) llm.Timing {
	return llm.Timing{Total: time.Duration(total) * time.Second, Silent: time.Duration(silent) * time.Second}
}

func TestWhichCallsReasonUnseen(t *testing.T) {
	for members, want := range map[string]bool{
		`"model":"GPT-5-mini"`:                                           true,
		`"model":"openai/o3"`:                                            true,
		`"model":"gemini-2.5-pro"`:                                       true,
		`"model":"a","model":"b"`:                                        true,
		`"model":"o3","reasoning_effort":"none"`:                         true,
		`"reasoning_effort":"low"`:                                       true,
		`"thinking":{"type":"adaptive"}`:                                 true,
		`"reasoning":{"a":"none","effort":"high"}`:                       true,
		`"thinking":{"type":"enabled"},"thinking":null`:                  true,
		`"generationConfig":{"thinkingConfig":{"thinkingBudget":-1}}`:    true,
		`"additionalModelRequestFields":{"thinking":{"type":"enabled"}}`: true,

		`"model":"gpt-4o"`:                             false,
		`"model":"gpt-5-chat-latest"`:                  false,
		`"model":"grok-4-fast-non-reasoning"`:          false,
		`"model":"claude-sonnet-4-5"`:                  false,
		`"thinking":{"type":"disabled"}`:               false,
		`"reasoning":{"effort":"none","summary":null}`: false,
		`"messages":[{"reasoning":"So."}]`:             false,
	} {
		request := read("{" + members + "}")
		if got := request.WithReasoning(llm.Tokens{}, took(60, 60)).Output > 0; got != want {
			t.Errorf("%s: got %v", members, got)
		}
	}
}

func TestUnseenReasoningIsEstimatedFromItsTime(t *testing.T) {
	seen := llm.Tokens{Model: "o3-2025-04-16", Output: 100}
	for name, c := range map[string]struct {
		timing          llm.Timing
		maxOutput, want int64
	}{
		"a quick hang-up":        {took(2, 1), 0, 100},
		"silence, then text":     {took(12, 12), 0, 500},
		"a summary now and then": {took(62, 3), 0, 2400},
		"max_tokens":             {took(62, 60), 300, 300},
		"more than max_tokens":   {took(62, 60), 30, 100},
	} {
		request := llm.Request{Model: "an-alias", MaxOutput: c.maxOutput}
		if got := request.WithReasoning(seen, c.timing).Output; got != c.want {
			t.Errorf("%s: the output is %d, want %d", name, got, c.want)
		}
	}
}
