package ratelimit

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Settlement is what a reply has cost in one limit.
type Settlement struct {
	Key   limiter.Key
	Cost  int64
	Basis Basis
}

// A Basis says where a settlement's cost comes from, as metrics name it.
type Basis string

// The bases.
const (
	Free      Basis = "free"      // the status is not among statuses
	Fixed     Basis = "fixed"     // it is, and the request costs the limit's cost
	Reported  Basis = "reported"  // by cost_header, or by the LLM
	Estimated Basis = "estimated" // an LLM's successful reply had no final usage
	Reserve   Basis = "reserve"   // the reply named no usable cost
	NoReply   Basis = "no_reply"  // the client left first, so the reserve stands
)

// clientLeft is the status that nginx gives a request whose client has hung up.
const clientLeft = 499

// replyFacts returns the facts that it takes to settle the limits.
func replyFacts(limits []*config.Limit) (list []facts.Fact) {
	for _, limit := range limits {
		switch o := limit.OnReply; {
		case o == nil:
			continue
		case o.CostHeader != "":
			list = append(list, facts.ReplyHeader(o.CostHeader))
		case o.Tokens != nil:
			for _, name := range llm.Headers {
				list = append(list, facts.ReplyHeader(name))
			}
		}
		list = append(list, facts.ReplyStatus)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// issueTicket gives the verdict a ticket if the request was charged a reserve.
func (r *Request) issueTicket() {
	ticket, due := r.ticket[:0], engine.DueAtHead
	for i, onReply := range r.Plan.Replies {
		if onReply == nil || !r.Decision.Charged(i) {
			continue
		}
		held := reservation{slices.Index(r.engine.limits, r.Plan.Limits[i]), r.takenAt, r.Plan.Checks[i]}
		ticket = held.appendTo(ticket)
		if onReply.Tokens != nil {
			due = engine.DueAfterBody
		}
	}
	if r.ticket = ticket; len(ticket) > 0 {
		r.verdict.Ticket, r.verdict.Due = string(ticket), due
	}
}

// Finish implements [engine.Engine]. It corrects each reserve in the ticket to what the reply costs.
func (e *Engine) Finish(ticket string, reply facts.Source) error {
	var held reservation
	for t := (ticketReader{rest: ticket}); t.rest != ""; {
		if t.next(&held); t.err != nil || held.limit >= len(e.limits) || e.limits[held.limit].OnReply == nil {
			return errTicket
		}
		reserve := held.check.Units()
		cost, basis := costOf(e.limits[held.limit], reserve, reply)
		if cost != reserve {
			if err := e.Store().Adjust(held.check, held.at, cost-reserve); err != nil {
				return err
			}
		}
		if e.Settled != nil {
			e.Settled(Settlement{held.check.Key, cost, basis})
		}
	}
	return nil
}

// costOf returns what a reply costs in a limit, from 0 to [limiter.MaxLimit].
func costOf(limit *config.Limit, reserve int64, reply facts.Source) (int64, Basis) {
	status := int(numberIn(reply, facts.ReplyStatus))
	switch o := limit.OnReply; {
	case status == 0 || status == clientLeft:
		return reserve, NoReply
	case !o.Counts(status):
		return 0, Free
	case o.CostHeader != "":
		if cost, ok := parseCost(reply.Get(facts.ReplyHeader(o.CostHeader)), o.CostEntry); ok {
			return cost, Reported
		}
	case o.Tokens == nil:
		return limit.Cost, Fixed
	case reply.Get(facts.ReplyTokensBasis) == facts.Reported:
		return weigh(*o.Tokens, reply), Reported
	case status/100 == 2:
		weights := *o.Tokens
		if weights.Output == 0 && numberIn(reply, facts.ReplyInputTokens) == 0 { // the estimate is all there is to go by
			weights.Output = weights.Input
		}
		return max(weigh(weights, reply), reserve, 1), Estimated
	}
	return reserve, Reserve
}

// numberIn returns a fact that is a number, or 0 if it is missing.
func numberIn(reply facts.Source, f facts.Fact) float64 {
	n, _ := strconv.ParseUint(reply.Get(f), 10, 64)
	return float64(n)
}

// weigh returns the cost of a reply's tokens, rounded up.
func weigh(weights config.TokenWeights, reply facts.Source) int64 {
	const slack = 1 - 1e-14 // in floating point 30 × 0.1 is a little over 3, and would round up to 4
	cost := weights.Input*numberIn(reply, facts.ReplyInputTokens) + weights.Output*numberIn(reply, facts.ReplyOutputTokens)
	return int64(min(math.Ceil(cost*slack), limiter.MaxLimit))
}

// parseCost reads a cost header: a whole number or, if entry is set, a list such as "videos=2, images=1".
func parseCost(header, entry string) (cost int64, ok bool) {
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
