package llm

import (
	"cmp"
	"strings"
	"time"
)

// Timing is how long the upstream worked on a call. Kong measures it, so a late report does not lengthen it.
type Timing struct {
	Total  time.Duration // until the reply ended or the client left
	Silent time.Duration // a part of that in which the upstream sent nothing
}

// Nine in ten recorded calls that reasoned wrote at least reasoningRate tokens in each second after startUp.
const (
	reasoningRate = 40
	startUp       = 2 * time.Second
)

// reasoners say which models reason unasked, and show at most a summary of it. The first row that matches applies.
var reasoners = []struct {
	names   string // patterns, separated by spaces
	reasons bool
}{
	{"*non-reasoning* *-chat* *-image* *-tts*", false},
	{"o1* o3* o4* */o1* */o3* */o4* *gpt-5* *codex*", true},
	{"*gemini-2.5* *gemini-3* *gemini-*-latest", true},
	{"*grok-3-mini* *grok-4* *grok-code*", true},
	{"*sonnet-5* *opus-5*", true},
}

func reasonsUnasked(model string) bool {
	model = strings.ToLower(model)
	for _, row := range reasoners {
		for pattern := range strings.FieldsSeq(row.names) {
			if matches(pattern, model) {
				return row.reasons
			}
		}
	}
	return model == AnyModel
}

// WithReasoning adds the reasoning that a model hides to the estimate of what it was seen to read and write.
//
// Reasoning that is not shown still takes time. Such a model has written at its rate all along, and what it wrote
// in silence is not among the tokens that were seen. A setting that turns reasoning off is not believed, since an
// upstream may ignore it.
func (r *Request) WithReasoning(seen Tokens, took Timing) Tokens {
	if !r.Reasons && !reasonsUnasked(cmp.Or(seen.Model, r.Model)) {
		return seen
	}
	output := max(writtenIn(took.Total), seen.Output+writtenIn(took.Silent))
	seen.Output = max(seen.Output, min(output, cmp.Or(r.MaxOutput, MaxCount)))
	return seen
}

func writtenIn(d time.Duration) int64 { return max(d-startUp, 0).Milliseconds() * reasoningRate / 1000 }
