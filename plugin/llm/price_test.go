package llm_test

import (
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"rate-limiting-go/plugin/llm"
)

func TestAModelHasTheFirstPriceThatMatches(t *testing.T) {
	prices := llm.Prices{Default: llm.Price{Input: 9, Output: 1}, Models: []llm.ModelPrice{
		{Match: "gpt-4o-mini*", Price: llm.Price{Input: 1}},
		{Match: "gpt-4o", Price: llm.Price{Input: 2, Output: 7}},
		{Match: "*claude-*-4*4", Price: llm.Price{Input: 3}},
	}}
	for model, want := range map[string]llm.Weight{
		"gpt-4o-mini": 1, "GPT-4o-mini-2024": 1, "gpt-4o": 2, "gpt-4o-2024": 9, "my-gpt-4o": 9, "": 9,
		"us/anthropic.claude-opus-4-4": 3, "claude-opus-4": 9,
	} {
		if got := prices.Of(model).Input; got != want {
			t.Errorf("%q has the weight %d, want %d", model, got, want)
		}
	}
	if got := prices.Of(llm.AnyModel); got != (llm.Price{Input: 9, Output: 7}) {
		t.Errorf("an unclear model has the price %+v", got)
	}
}

func TestACostIsExactAndRoundedUpOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var weights [4]llm.Weight
		var counts [4]int64
		exact := big.NewInt(int64(llm.One - 1))
		for i := range weights {
			billionths := rapid.Int64Range(0, 1e15).Draw(t, "weight")
			weights[i] = llm.WeightOf(float64(billionths) / 1e9)
			counts[i] = rapid.Int64Range(0, llm.MaxCount).Draw(t, "count")
			exact.Add(exact, new(big.Int).Mul(big.NewInt(billionths), big.NewInt(counts[i])))
		}
		prices := llm.Prices{
			Default: llm.Price{Input: weights[0], CachedInput: weights[1], CacheWrite: weights[2], Output: weights[3]},
		}
		got := prices.Cost("",
			llm.Tokens{Input: counts[0], CachedInput: counts[1]}, llm.Tokens{CacheWrite: counts[2], Output: counts[3]})
		if want := exact.Div(exact, big.NewInt(int64(llm.One))).Int64(); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestAHugeCostDoesNotWrapAround(t *testing.T) {
	prices := llm.Prices{Default: llm.Price{Input: math.MaxUint64}}
	if got := prices.Cost("", llm.Tokens{Input: math.MaxInt64}); got != math.MaxInt64 {
		t.Errorf("got %d", got)
	}
}
