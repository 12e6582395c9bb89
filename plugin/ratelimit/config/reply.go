package config

import (
	"net/http"
	"slices"
	"strconv"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// OnReply says how the reply decides what a request costs. With neither CostHeader nor Tokens, a reply
// that counts costs the request's usual cost.
type OnReply struct {
	// Reserve is charged at the request if HasReserve is true, and may be 0. Otherwise the request reserves
	// its usual cost or, with Tokens, what it may come to.
	Reserve    int64
	HasReserve bool

	Statuses []string // such as "401" or "2xx"; empty if all count

	CostHeader string
	CostEntry  string // the name of an entry in a CostHeader such as "videos=2, images=1"; empty for a plain number

	Tokens *LLMTokens
}

// Names reports whether a status is among Statuses. A WebSocket's 101 is a success, so "2xx" names it.
func (o *OnReply) Names(status int) bool {
	code := strconv.Itoa(status)
	return slices.ContainsFunc(o.Statuses, func(s string) bool {
		return s == code || s == code[:1]+"xx" || s == "2xx" && status == http.StatusSwitchingProtocols
	})
}

var onReplyField = schema.Field{
	Name: "on_reply", Type: schema.Record, NeedsBridge: true,
	Doc: "Lets the reply decide what a request costs in this limit, " +
		"which must be `sliding`, `fixed` or `token_bucket`.",
	Invariants: []schema.Invariant{limitSettles, reserveFits},
	Fields: []schema.Field{
		{
			Name: "reserve", Type: schema.Integer, Must: must{schema.Between(0, limiter.MaxLimit)},
			IfUnset: "`cost`; with `llm_tokens`, the prompt and its `max_tokens`",
			Doc: "What a request is charged when it arrives. The reply then corrects the charge. " +
				"It must fit in each window. With 0, a request passes while any room is left.",
		},
		{
			Name: "statuses", Type: schema.Array, Must: must{schema.Length(0, 64)},
			IfUnset: "all but Kong's own refusals",
			Elements: &schema.Field{Type: schema.String, Must: must{
				schema.Matches(`a status such as "401", or a class such as "2xx"`, "^[1-5][0-9][0-9]$", "^[1-5]xx$"),
			}},
			Doc: "The replies that count. Any other reply costs nothing.",
		},
		{
			Name: "cost_header", Type: schema.String,
			Must: append(slices.Clip(fields.HeaderName),
				schema.Avoids("a header name with no underscore, which nginx would read as a dash", "[_]")),
			Doc: "The response header in which the upstream states the cost, as a whole number. " +
				"The client never sees it. If it is missing or malformed, the request costs `reserve`.",
		},
		{
			Name: "cost_entry", Type: schema.String,
			Must: must{schema.Length(1, 256), schema.Avoids("a name with no comma or equals sign", "[,=]")},
			Doc: "The entry to read if `cost_header` holds a list. " +
				"With `videos`, the header `videos=2, images=1` costs 2.",
		},
		llmTokensField,
	},
	Checks: []schema.Check{
		{
			If: "cost_entry", Then: "cost_header", Must: must{schema.Set},
			Refusal: "cost_entry needs cost_header, the header that holds the entry",
		},
		{
			If: "cost_header", Then: "llm_tokens", Must: must{schema.Unset},
			Refusal: "a limit takes cost_header or llm_tokens, not both: add a rule for the other",
		},
	},
}

func resolveOnReply(v schema.Values) *OnReply {
	o := &OnReply{
		Reserve:    v.Int("reserve"),
		HasReserve: v.Has("reserve"),
		Statuses:   v.Strings("statuses"),
		CostHeader: v.String("cost_header"),
		CostEntry:  v.String("cost_entry"),
	}
	if v.Has("llm_tokens") {
		o.Tokens = resolveLLMTokens(v.Record("llm_tokens"))
	}
	return o
}
