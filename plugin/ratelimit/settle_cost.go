package ratelimit

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/llm"
)

// A Basis says where a settlement's cost comes from, as metrics name it.
type Basis string

// The bases.
const (
	Free      Basis = "free"       // the reply does not count, or no model ran
	Fixed     Basis = "fixed"      // it counts, and the request has its usual cost
	Reported  Basis = "reported"   // by cost_header, or by the LLM
	Estimated Basis = "estimated"  // an LLM's reply had no final usage
	Reserve   Basis = "reserve"    // the reply named no usable cost
	Computed  Basis = "expression" // expressions.reply_cost changed it
	NoReply   Basis = "no_reply"   // the client left first
)

func (b Basis) isGuess() bool { return b == Estimated || b == Reserve || b == NoReply }

// A reply is the end of a request.
type reply struct {
	facts.Source
	status  int  // 0 if nobody saw the request end
	wasLeft bool // the client hung up before there was a status

	usage  llm.Usage
	isRead bool
}

func readReply(source facts.Source) reply {
	status, wasLeft := facts.StatusOf(source)
	return reply{Source: source, status: status, wasLeft: wasLeft}
}

// Get implements [facts.Source]. To an expression too, a gRPC status is the HTTP status that it stands for.
func (r *reply) Get(f facts.Fact) string {
	if f == facts.ReplyStatus {
		return strconv.Itoa(r.status)
	}
	return r.Source.Get(f)
}

// isKongsRefusal reports whether Kong or a plugin refused the request, so that no upstream did any work.
func (r *reply) isKongsRefusal() bool {
	source := r.Get(facts.ReplySource)
	return r.status >= http.StatusBadRequest && (source == "exit" || source == "error") &&
		r.Get(facts.ReplyLatency) == ""
}

// usageOf reads the body, once for all of a request's bills.
func (r *reply) usageOf(request llm.Request) llm.Usage {
	if !r.isRead {
		length, _ := strconv.ParseInt(r.Get(facts.ReplyLength), 10, 64) // it is a number, or empty
		r.isRead = true
		r.usage = llm.Reply{
			Header:   func(name string) string { return r.Get(facts.ReplyHeader(name)) },
			Head:     r.Get(facts.ReplyHead),
			Tail:     r.Get(facts.ReplyTail),
			Length:   length,
			Complete: r.Get(facts.ReplyComplete) != "",
		}.Usage(request)
	}
	return r.usage
}

func (r *reply) timing() llm.Timing {
	wait := r.duration(facts.ReplyLatency)
	return llm.Timing{Total: wait + r.duration(facts.ReplyDuration), Silent: wait + r.duration(facts.ReplyPause)}
}

func (r *reply) duration(f facts.Fact) time.Duration {
	ms, _ := strconv.ParseFloat(r.Get(f), 64) // it is a number, or empty
	return time.Duration(ms * float64(time.Millisecond))
}

// counts reports whether a reply costs anything.
func (b *bill) counts(r *reply) bool {
	if len(b.onReply.Statuses) == 0 {
		return !r.isKongsRefusal()
	}
	return b.onReply.Names(r.status)
}

// costOf returns what a reply costs, from 0 to [limiter.MaxLimit].
func (b *bill) costOf(r *reply) (int64, Basis) {
	reserved := b.Check.Units()
	switch o := &b.onReply; {
	case r.status == 0:
		return reserved, NoReply
	case r.wasLeft && o.Tokens != nil && !b.isFree:
		return b.costOfLeaving(r), NoReply
	case r.wasLeft:
		return reserved, NoReply
	case !b.counts(r):
		return 0, Free
	case o.Tokens != nil:
		return b.costOfTokens(r)
	case o.CostHeader == "":
		return b.usual, Fixed
	}
	cost, isValid := parseCost(r.Get(facts.ReplyHeader(b.onReply.CostHeader)), b.onReply.CostEntry)
	if !isValid {
		return reserved, Reserve
	}
	return cost, Reported
}

// costOfTokens is costOf under llm_tokens, for a reply that counts.
func (b *bill) costOfTokens(r *reply) (int64, Basis) {
	if b.isFree {
		return 0, Free
	}
	usage := r.usageOf(b.request)
	isSuccess := r.status/100 == 2
	switch {
	case usage.Finding == llm.Reported:
		return b.price(usage.Passes...), Reported
	case usage.Finding == llm.Estimated && isSuccess:
		return b.price(b.request.WithReasoning(usage.Passes[0], r.timing())), Estimated
	case usage.Finding == llm.TokenCount:
		return 0, Free
	case b.onReply.HasReserve:
		return b.Check.Units(), Reserve
	case isSuccess || r.status == http.StatusSwitchingProtocols:
		return max(b.Check.Units(), b.priceOfPrompt()), Reserve
	}
	return 0, Free // providers bill no error, and the reserve has all of max_tokens in it
}

// costOfLeaving returns the cost of a call to a model whose client left before the reply began. The model has
// read the prompt, and may have reasoned. It had written nothing of a stream, but may have written all of a
// whole reply.
func (b *bill) costOfLeaving(r *reply) int64 {
	cost := b.price(b.request.WithReasoning(llm.Tokens{Input: b.request.Prompt}, r.timing()))
	if b.request.IsStream && !b.onReply.HasReserve {
		return cost
	}
	return max(b.Check.Units(), cost)
}

func (b *bill) priceOfPrompt() int64 { return b.price(llm.Tokens{Input: b.request.Prompt}) }

func (b *bill) price(passes ...llm.Tokens) int64 {
	return min(b.onReply.Tokens.Cost(b.request.Model, passes...), limiter.MaxLimit)
}

// parseCost reads a cost header: a whole number or, if entry is set, a list such as "videos=2, images=1".
func parseCost(header, entry string) (cost int64, isValid bool) {
	number := header
	if entry != "" {
		number = ""
		for item := range strings.SplitSeq(header, ",") {
			if name, value, _ := strings.Cut(item, "="); strings.TrimSpace(name) == entry {
				number = value
			}
		}
	}
	n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 64)
	return int64(n), err == nil && n <= limiter.MaxLimit
}
