package ratelimit

import (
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
			for _, name := range llm.Headers() {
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
	for i, charge := range r.Plan.Charges {
		onReply := charge.Reply
		if onReply == nil || !r.Decision.Charged(i) {
			continue
		}
		held := reservation{slices.Index(r.engine.cfg.Limits, charge.Limit), r.takenAt, r.Plan.Checks[i]}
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
		if t.next(&held); t.err != nil || held.limit >= len(e.cfg.Limits) || e.cfg.Limits[held.limit].OnReply == nil {
			return errTicket
		}
		reserve := held.check.Units()
		cost, basis := costOf(e.cfg.Limits[held.limit], reserve, reply)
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
	default:
		usage := llm.Reply{
			Header:   func(name string) string { return reply.Get(facts.ReplyHeader(name)) },
			Head:     reply.Get(facts.ReplyHead),
			Tail:     reply.Get(facts.ReplyTail),
			Length:   int64(numberIn(reply, facts.ReplyLength)),
			Complete: reply.Get(facts.ReplyComplete) != "",
		}.Usage(llm.Request{})
		input, output := llm.WeightOf(o.Tokens.Input), llm.WeightOf(o.Tokens.Output)
		prices := llm.Prices{Default: llm.Price{Input: input, CachedInput: input, CacheWrite: input, Output: output}}
		cost := min(prices.Cost("", usage.Passes...), limiter.MaxLimit)
		if usage.Finding == llm.Reported {
			return cost, Reported
		}
		if usage.Finding == llm.Estimated && status/100 == 2 {
			return max(cost, reserve), Estimated
		}
	}
	return reserve, Reserve
}

// numberIn returns a fact that is a number, or 0 if it is missing.
func numberIn(reply facts.Source, f facts.Fact) float64 {
	n, _ := strconv.ParseUint(reply.Get(f), 10, 64)
	return float64(n)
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
