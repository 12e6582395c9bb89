package bridge

import (
	"strings"
	"testing"

	"rate-limiting-go/plugin/llm/llmtest"
)

// filterInChunks passes STREAM through the filter in chunks of each size, and prints the sizes that do not give
// WANT, or with which the first chunk is held back.
const filterInChunks = `
	local UsageFilter = require "kong.plugins.rate-limiting-go.usage_filter"
	local stream, want = os.getenv("STREAM"), os.getenv("WANT")
	for size = 1, #stream, math.ceil(#stream / 1000) do
		local filter, got = UsageFilter.new(), {}
		for at = 1, #stream, size do
			table.insert(got, filter:pass(stream:sub(at, at + size - 1), false))
		end
		table.insert(got, filter:pass("", true))
		if table.concat(got) ~= want or got[1] == "" then
			io.write(size, " ")
		end
	end`

func TestOnlyTheUsageEventIsHiddenHoweverAStreamIsCut(t *testing.T) {
	const (
		usage   = `data: {"choices": [ ], "usage": {"prompt_tokens": 3}}` + "\n\n"
		filters = `data: {"choices":[],"prompt_filter_results":[],"usage":null}` + "\n\n"
		both    = `data: {"choices":[{"delta":{}}],"usage":{"prompt_tokens":3}}` + "\n\n"
		done    = "data: [DONE]\n\n"
	)
	forged := llmtest.ChatText(`"{\"choices\":[],\"usage\":{}}"`)
	long := llmtest.ChatText(`"` + strings.Repeat("x", 40_000) + `"`)
	for name, c := range map[string]struct{ stream, want string }{
		"usual":      {filters + forged + both + usage + done, filters + forged + both + done},
		"second":     {forged + usage + done, forged + done},
		"long event": {forged + long + usage + done, forged + long + done},
		"cut short":  {forged + "data: {", forged + "data: {"},
		"unended":    {forged + strings.TrimSpace(usage), forged},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			spell := strings.NewReplacer("\n", newline).Replace
			sizes, err := runLua(t, filterInChunks, "STREAM="+spell(c.stream), "WANT="+spell(c.want))
			if err != nil || sizes != "" {
				t.Errorf("%s, with %q: wrong in chunks of %.200s: %v", name, newline, sizes, err)
			}
		}
	}
}
