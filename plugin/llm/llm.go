// Package llm says how many tokens a call to a language model used, and what they cost.
//
// [ReadRequest] estimates a prompt, and [Reply.Usage] finds the counts in the two ends of a reply. A count
// is believed only at the exact place in the JSON where an API puts it. Whatever a model writes is inside a
// string or at another place, so it cannot pass for usage. Nothing here keeps a prompt or an answer.
package llm

// MaxCount is the largest count that is believed. No call uses a billion tokens.
const MaxCount = 1_000_000_000

// maxModel is the length of the longest model name that is believed.
const maxModel = 256

// Tokens are what one model read and wrote. No token is in two of the counts.
type Tokens struct {
	Model       string // empty if the reply names none
	Input       int64  // the part of the prompt that no cache was involved in
	CachedInput int64  // the part that was read from a cache
	CacheWrite  int64  // the part that was put in a cache
	Output      int64  // what the model wrote, with its reasoning
}

// Prompt returns the size of the whole prompt.
func (t Tokens) Prompt() int64 { return t.Input + t.CachedInput + t.CacheWrite }

// A Finding says how much a reply tells of its call's tokens.
type Finding uint8

// The findings.
const (
	Unknown    Finding = iota // nothing in it is recognised: it is audio, say, or a job that has only started
	Reported                  // it has the provider's own counts
	Estimated                 // it has a model's text but no final counts, or it was cut off
	TokenCount                // it answers how long a prompt is, so no model ran
)

// Usage is what a reply tells of its call's tokens.
type Usage struct {
	Finding Finding

	// Passes has an entry for each time that a model ran. That is once, unless the provider also
	// compacted the conversation or asked a second model. An estimate has one, and it is empty unless
	// the counts are Reported or Estimated.
	Passes []Tokens
}
