package config

import (
	"slices"
	"strconv"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// OnReply says how the reply decides what a request costs. With neither CostHeader nor Tokens, a reply
// that counts costs the limit's Cost.
type OnReply struct {
	Reserve  int64    // charged at the request; may be 0
	Statuses []string // such as "401" or "2xx"; see Counts

	CostHeader string
	CostEntry  string // the name of an entry in a CostHeader such as "videos=2, images=1"; empty if it is a plain number

	Tokens *TokenWeights
}

// TokenWeights are what each token of an LLM's prompt and of its answer costs.
type TokenWeights struct {
	Input, Output float64
	Currency      string
}

// Counts reports whether a reply with this status costs anything.
func (o *OnReply) Counts(status int) bool {
	code := strconv.Itoa(status)
	return len(o.Statuses) == 0 || slices.ContainsFunc(o.Statuses, func(s string) bool {
		return s == code || s[0] == code[0] && s[1:] == "xx"
	})
}

var onReplyField = schema.Field{
	Name: "on_reply", Type: schema.Record, NeedsBridge: true,
	Doc:        "Lets the reply decide what a request costs in this limit, which must be `sliding`, `fixed` or `token_bucket`.",
	Invariants: []schema.Invariant{limitSettles, reserveFits},
	Fields: []schema.Field{
		{
			Name: "reserve", Type: schema.Integer, IfUnset: "a rule's `cost`, or 1", Must: must{schema.Between(0, limiter.MaxLimit)},
			Doc: "What a request is charged when it arrives. The reply then corrects the charge. It must fit in each window. " +
				"With 0, a request passes while any room is left.",
		},
		{
			Name: "statuses", Type: schema.Array, IfUnset: "all", Must: must{schema.Length(0, 64)},
			Elements: &schema.Field{Type: schema.String, Must: must{
				schema.Matches(`a status such as "401", or a class such as "2xx"`, "^[1-5][0-9][0-9]$", "^[1-5]xx$"),
			}},
			Doc: "The replies that count. Any other reply costs nothing.",
		},
		{
			Name: "cost_header", Type: schema.String,
			Must: append(slices.Clip(fields.HeaderName), schema.Avoids("a header name with no underscore, which nginx would read as a dash", "[_]")),
			Doc: "The response header in which the upstream states the cost, as a whole number. The client never sees it. " +
				"If it is missing or malformed, the request costs `reserve`.",
		},
		{
			Name: "cost_entry", Type: schema.String, Must: must{schema.Length(1, 256), schema.Avoids("a name with no comma or equals sign", "[,=]")},
			Doc: "The entry to read if `cost_header` holds a list. With `videos`, the header `videos=2, images=1` costs 2.",
		},
		{
			Name: "llm_tokens", Type: schema.Record,
			Doc: "Charges the tokens that an LLM's reply reports. `{}` charges 1 for each.",
			Fields: []schema.Field{
				tokenWeight("input", "What each token of the prompt costs."),
				tokenWeight("output", "What each token of the answer costs."),
			},
		},
	},
	Checks: []schema.Check{
		{If: "cost_entry", Then: "cost_header", Must: must{schema.Set}, Refusal: "cost_entry needs cost_header, the header that holds the entry"},
		{If: "cost_header", Then: "llm_tokens", Must: must{schema.Unset}, Refusal: "a limit takes cost_header or llm_tokens, not both: add a rule for the other"},
	},
}

func tokenWeight(name, doc string) schema.Field {
	return schema.Field{Name: name, Type: schema.Number, Default: 1, Must: must{schema.Between(0, 1e6)}, Doc: doc}
}

func resolveOnReply(v schema.Values, cost int64) *OnReply {
	o := &OnReply{Reserve: cost, Statuses: v.Strings("statuses"), CostHeader: v.String("cost_header"), CostEntry: v.String("cost_entry")}
	if v.Has("reserve") {
		o.Reserve = v.Int("reserve")
	}
	if weights := v.Record("llm_tokens"); v.Has("llm_tokens") {
		o.Tokens = &TokenWeights{Input: weights.Number("input"), Output: weights.Number("output")}
	}
	return o
}
