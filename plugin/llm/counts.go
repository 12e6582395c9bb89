package llm

import (
	"math"
	"strconv"
)

// counts are numbers as a provider reports them, each at the index of its role.
type counts struct {
	values  [countRoles]int64
	seen    [countRoles]bool
	items   int64 // how many have an itemInputCount
	invalid bool  // one was not a whole number from 0 to MaxCount
}

// set takes in a JSON number. A null is no count.
func (c *counts) set(r role, number string) {
	if number == "" || number == "null" {
		return
	}
	n, err := strconv.ParseFloat(number, 64) // some servers write 12 as 12.0
	if r == audioHint || r == reasoningHint {
		n = math.Ceil(n)
	}
	if err != nil || n < 0 || n > MaxCount || n != math.Trunc(n) {
		c.invalid = true
		return
	}
	if r == itemInputCount {
		n = min(n+float64(c.values[r]), MaxCount)
		c.items++
	}
	c.values[r] = int64(n)
	c.seen[r] = true
}

func (c *counts) isEmpty() bool { return c.seen == [countRoles]bool{} && !c.invalid }

// update takes in the counts of a later event. Every API's counts are running totals, so they replace the
// earlier ones. But an event that reports no input at all, as zeros or otherwise, says nothing about it.
func (c *counts) update(later *counts) {
	hasInput := later.tokens().Prompt() > 0
	for r, seen := range later.seen {
		if seen && (hasInput || later.values[r] > 0) {
			c.values[r] = later.values[r]
		}
		c.seen[r] = c.seen[r] || seen
	}
	c.items += later.items
	c.invalid = c.invalid || later.invalid
}

// tokens sorts the counts into those that have a price.
func (c *counts) tokens() Tokens {
	v := &c.values
	t := Tokens{
		CachedInput: max(v[cacheReadPart], v[cacheReadApart]),
		CacheWrite:  max(v[cacheWritePart], v[cacheWriteApart]),
		Output:      v[outputCount] + v[thoughtCount],
	}
	prompt := v[promptCount]
	if prompt > 0 {
		t.CachedInput = max(t.CachedInput, v[cacheReadOfChat])
	} else {
		prompt = v[inputCount] + v[toolInputCount] + v[itemInputCount] + v[cacheReadApart] + v[cacheWriteApart]
	}

	unexplained := max(v[totalCount]-prompt-t.Output, 0)
	cacheIsApart := t.CachedInput+t.CacheWrite == unexplained && v[reasoningHint] != unexplained
	if prompt == 0 || cacheIsApart || v[audioHint] > 0 && v[reasoningHint] == 0 {
		prompt += unexplained
	} else {
		t.Output += unexplained
	}

	t.CachedInput = min(t.CachedInput, prompt)
	t.CacheWrite = min(t.CacheWrite, prompt-t.CachedInput)
	t.Input = prompt - t.CachedInput - t.CacheWrite
	return t
}
