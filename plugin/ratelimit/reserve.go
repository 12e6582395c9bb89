package ratelimit

import (
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/ratelimit/config"
)

// reserveNeeds adds the facts that it takes to reserve and to settle in a limit. require adds a request's.
func reserveNeeds(needs *facts.Needs, limit *config.Limit, require func(...facts.Fact)) {
	onReply := limit.OnReply
	if onReply == nil {
		return
	}
	require(facts.ContentType)
	needs.Reply = append(needs.Reply, facts.ReplyStatus, facts.ReplyGRPCStatus, facts.ReplySource, facts.ReplyLatency)
	if onReply.CostHeader != "" {
		needs.Reply = append(needs.Reply, facts.ReplyHeader(onReply.CostHeader))
	}
	if onReply.Tokens != nil {
		require(llmCallFacts...)
		for _, name := range llm.Headers() {
			needs.Reply = append(needs.Reply, facts.ReplyHeader(name))
		}
	}
	if replyCost := limit.Expressions.ReplyCost; replyCost != nil {
		read := replyCost.Needs()
		needs.Reply = append(needs.Reply, read.All()...)
	}
}

// reserve makes a check charge its limit's reserve, if the reply is to decide the cost, and notes that in
// charge. An error is an [*identity.Refusal].
func (p planning) reserve(check *limiter.Check, charge *Charge) error {
	onReply := charge.Limit.OnReply
	if onReply == nil || !check.Windows[0].Algorithm.CanAdjust() {
		return nil
	}
	charge.Reply = onReply
	charge.usual = check.Units()
	mayNameCost := onReply.CostHeader != "" || onReply.Tokens != nil || charge.Limit.Expressions.ReplyCost != nil
	check.Free = check.Free && !mayNameCost
	amount := charge.usual
	if onReply.HasReserve {
		amount = onReply.Reserve
	}

	if tokens := onReply.Tokens; tokens != nil && !p.Usage {
		err := p.call.read(p.req, tokens)
		if err != nil {
			return err
		}
		check.Free = p.call.isFree
		if !onReply.HasReserve {
			// Agents ask for far more than they use, so a reserve that had to fit would refuse those with plenty left.
			amount = max(p.call.costAtMost(tokens), 1)
			check.Partial = true
		}
	}

	check.Cost = amount
	check.NoReserve = amount == 0
	check.Penalty = false // a refused request has no reply that would refund its reserve
	for _, w := range check.Windows {
		// A consumer's own limit may be below the reserve.
		check.Partial = check.Partial || onReply.HasReserve && w.Capacity() < amount
	}
	return nil
}
