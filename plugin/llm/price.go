package llm

import (
	"cmp"
	"math"
	"math/bits"
	"strings"
)

// A Weight is what one token costs, in billionths of a limit's unit.
type Weight uint64

// One is the weight of a token that costs one unit.
const One Weight = 1_000_000_000

// WeightOf returns the weight of a token that costs so many units. A number up to a million with up to nine
// decimals is taken exactly, and no positive one becomes 0.
func WeightOf(units float64) Weight {
	if units <= 0 {
		return 0
	}
	return max(Weight(math.Round(units*float64(One))), 1)
}

// A Price has a weight for each of the counts in [Tokens].
type Price struct {
	Input, CachedInput, CacheWrite, Output Weight
}

// A ModelPrice is the price of the models whose names match a pattern, in which * stands for any text.
type ModelPrice struct {
	Match string // in lower case
	Price
}

// Prices say what each model's tokens cost.
type Prices struct {
	Models  []ModelPrice // the first that matches applies
	Default Price
}

// AnyModel stands for the model of a request that names several, or cannot be read. It has the highest price
// of each kind, since the upstream may choose any.
const AnyModel = "*"

// Of returns a model's price.
func (p *Prices) Of(model string) Price {
	if model == AnyModel {
		return p.Highest()
	}
	model = strings.ToLower(model)
	for i := range p.Models {
		if model != "" && matches(p.Models[i].Match, model) {
			return p.Models[i].Price
		}
	}
	return p.Default
}

// Highest returns the highest weight of each kind.
func (p *Prices) Highest() Price {
	highest := p.Default
	for _, m := range p.Models {
		highest = Price{
			Input:       max(highest.Input, m.Input),
			CachedInput: max(highest.CachedInput, m.CachedInput),
			CacheWrite:  max(highest.CacheWrite, m.CacheWrite),
			Output:      max(highest.Output, m.Output),
		}
	}
	return highest
}

// matches is not [path.Match], whose * stops at the slash in a name such as "openai/gpt-4o".
func matches(pattern, name string) bool {
	literal, pattern, hasStar := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, literal)
	if !ok || !hasStar {
		return ok && name == ""
	}
	for ok {
		literal, pattern, hasStar = strings.Cut(pattern, "*")
		if !hasStar {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}

// Cost returns what a call costs in whole units, rounded up once. model is for the passes that name none.
// A cost that an int64 cannot hold is the largest that it can.
func (p *Prices) Cost(model string, passes ...Tokens) int64 {
	sum := wide{low: uint64(One - 1)}
	for _, t := range passes {
		price := p.Of(cmp.Or(t.Model, model))
		sum.add(t.Input, price.Input)
		sum.add(t.CachedInput, price.CachedInput)
		sum.add(t.CacheWrite, price.CacheWrite)
		sum.add(t.Output, price.Output)
	}
	if sum.high >= uint64(One) {
		return math.MaxInt64
	}
	units, _ := bits.Div64(sum.high, sum.low, uint64(One))
	return int64(min(units, math.MaxInt64))
}

// A wide is a sum of 128 bits.
type wide struct{ high, low uint64 }

func (w *wide) add(tokens int64, weight Weight) {
	high, low := bits.Mul64(uint64(tokens), uint64(weight))
	low, carry := bits.Add64(w.low, low, 0)
	*w = wide{high: w.high + high + carry, low: low}
}
