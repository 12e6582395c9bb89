package llm

import (
	"math"
	"strconv"
)

// counts holds the counts that have been seen, each at the index of its place.
type counts struct {
	values  [numCounts]int64
	seen    [numCounts]bool
	invalid bool // one was not a whole number from 0 to MaxCount
}

func (c *counts) set(count place, number string) {
	n, err := strconv.ParseFloat(number, 64) // some servers write 12 as 12.0
	if err != nil || n < 0 || n > MaxCount || n != math.Trunc(n) {
		c.invalid = true
		return
	}
	c.values[count], c.seen[count] = int64(n), true
}

func (c *counts) empty() bool { return c.seen == [numCounts]bool{} && !c.invalid }

func (c *counts) input() int64 {
	if c.seen[promptCount] { // a proxy that translates Anthropic's replies repeats the cached part beside it
		return c.values[promptCount]
	}
	return c.values[inputCount] + c.values[cacheReadCount] + c.values[cacheWriteCount] + c.values[toolInputCount]
}

func (c *counts) output() int64 { return c.values[outputCount] + c.values[thoughtCount] }

// findings are what one document says.
type findings struct {
	counts
	opening    bool  // the counts are those that open an Anthropic stream
	unfinished int   // choices with no finish reason
	textBytes  int64 // how much the model wrote
}

// A stage says how far a reply's counts can be trusted.
type stage uint8

const (
	unreported stage = iota
	outdated         // the model has written more since they were reported
	running          // they are up to date, but the model is still writing
	finished
)

// A report is what a reply's documents have said so far.
type report struct {
	counts
	stage      stage
	gap        bool  // a part of the reply was lost
	textTokens int64 // an estimate of what the model has written
}

// add takes in a complete document. Every API's counts are totals, so later ones replace earlier ones.
func (r *report) add(f *findings) {
	r.addText(f.textBytes)
	if f.empty() {
		return
	}
	for count, seen := range f.seen {
		if seen {
			r.values[count], r.seen[count] = f.values[count], true
		}
	}
	r.invalid = r.invalid || f.invalid
	switch {
	case f.opening:
		r.stage = outdated
	case f.unfinished > 0:
		r.stage = running
	default:
		r.stage = finished
	}
}

func (r *report) addText(size int64) {
	if size > 0 {
		r.textTokens += tokensIn(size)
		r.stage = min(r.stage, outdated)
	}
}

// end notes that the reply has said that it is over.
func (r *report) end() {
	if r.stage == running {
		r.stage = finished
	}
}

// interrupt notes that a part of the reply was lost.
func (r *report) interrupt() { r.gap, r.stage = true, min(r.stage, outdated) }

// final reports whether the counts are the reply's last word. Anthropic may give the input only
// in its first event, which a gap can hide.
func (r *report) final() bool {
	return r.stage == finished && !r.invalid && (!r.gap || r.input() > 0)
}

// readHeaders reports whether the headers give the whole usage, and takes it in if they do.
func (r *report) readHeaders(header func(name string) string) bool {
	var f findings
	for _, h := range countHeaders {
		if value := header(h.name); value != "" {
			f.set(h.count, value)
		}
	}
	if f.invalid || !f.seen[inputCount] {
		return false
	}
	r.add(&f)
	return true
}
