package config

import (
	"cmp"
	"strings"

	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/schema"
)

// LLMTokens says how a limit charges the calls to a language model.
type LLMTokens struct {
	llm.Prices
	Currency       string // if set, the limit counts millionths of it
	AskForUsage    bool
	AllowWebSocket bool
}

// maxModels bounds the price list, which travels with each request.
const maxModels = 256

var llmTokensField = schema.Field{
	Name: "llm_tokens", Type: schema.Record,
	Doc: "Charges the tokens that a call to an LLM uses. `{}` charges 1 for each.",
	Fields: []schema.Field{
		{
			Name: "currency", Type: schema.String, IfUnset: "the limit counts no money",
			Must: must{schema.Matches("a code of three capitals, such as USD", "^[A-Z][A-Z][A-Z]$")},
			Doc: "Makes the costs below prices for a million tokens. The limit is then in millionths of this " +
				"currency.",
		},
		weightField("input", "the highest in `models`, or 1", "of the prompt"),
		weightField("cached_input", "`input`", "that the provider reads from its cache"),
		weightField("cache_write", "`input`", "that the provider writes to its cache"),
		weightField("output", "the highest in `models`, or 1", "of the answer or of reasoning"),
		{
			Name: "models", Type: schema.Array, Must: must{schema.Length(0, maxModels)},
			Doc: "Costs by model. The first entry that matches applies, or else the costs above. The model is the " +
				"one that the reply names, or else the request.",
			Elements: &schema.Field{Type: schema.Record, Fields: []schema.Field{
				{
					Name: "match", Type: schema.String, Required: true, Must: must{schema.Length(1, 256)},
					Doc: "The model's name, in either case. `*` stands for any text.",
				},
				weightField("input", "that of `llm_tokens`", "of the prompt"),
				weightField("cached_input", "its `input`", "that the provider reads from its cache"),
				weightField("cache_write", "its `input`", "that the provider writes to its cache"),
				weightField("output", "that of `llm_tokens`", "of the answer or of reasoning"),
			}},
		},
		{
			Name: "ask_for_usage", Type: schema.Boolean, IfUnset: "false",
			Doc: "Adds `stream_options.include_usage` to a streamed OpenAI request, so that it is charged exactly. " +
				"A client that did not ask for usage does not get it. Some upstreams refuse that field.",
		},
		{
			Name: "allow_websocket", Type: schema.Boolean, IfUnset: "false",
			Doc: "Lets a WebSocket session through, at the cost of `reserve`. Otherwise it gets 426, since its " +
				"tokens cannot be counted.",
		},
	},
}

func weightField(name, ifUnset, whichTokens string) schema.Field {
	return schema.Field{
		Name: name, Type: schema.Number, IfUnset: ifUnset, Must: must{schema.Between(0, 1e6)},
		Doc: "What each token " + whichTokens + " costs.",
	}
}

func resolveLLMTokens(v schema.Values) *LLMTokens {
	models := v.Records("models")
	// A model that nobody has priced must not be the cheap one.
	highest := func(name string) llm.Weight {
		var weight llm.Weight
		for _, model := range models {
			weight = max(weight, llm.WeightOf(model.Number(name)))
		}
		return cmp.Or(weight, llm.One)
	}
	input, output := highest("input"), highest("output")
	tokens := &LLMTokens{
		Currency:       v.String("currency"),
		AskForUsage:    v.Bool("ask_for_usage"),
		AllowWebSocket: v.Bool("allow_websocket"),
	}
	tokens.Default = resolvePrice(v, llm.Price{Input: input, CachedInput: input, CacheWrite: input, Output: output})
	for _, model := range models {
		tokens.Models = append(tokens.Models, llm.ModelPrice{
			Match: strings.ToLower(model.String("match")),
			Price: resolvePrice(model, tokens.Default),
		})
	}
	return tokens
}

// resolvePrice returns price with the weights that v sets. An input sets those of the cache too.
func resolvePrice(v schema.Values, price llm.Price) llm.Price {
	set := func(name string, weights ...*llm.Weight) {
		for _, weight := range weights {
			if v.Has(name) {
				*weight = llm.WeightOf(v.Number(name))
			}
		}
	}
	set("input", &price.Input, &price.CachedInput, &price.CacheWrite)
	set("cached_input", &price.CachedInput)
	set("cache_write", &price.CacheWrite)
	set("output", &price.Output)
	return price
}
