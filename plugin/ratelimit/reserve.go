package ratelimit

import (
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// reserveNeeds adds the facts that it takes to reserve and to settle in a limit.
func reserveNeeds(needs *facts.Needs, limit *config.Limit) {
	needs.Reply = append(needs.Reply, replyFacts([]*config.Limit{limit})...)
}

// reserve makes a check charge its limit's reserve, and returns on_reply if it applies. A consumer's own
// limit may be below the reserve, which is then lowered so that a request can pass.
func reserve(check *limiter.Check, limit *config.Limit, _ *identity.Request) *config.OnReply {
	reply := limit.OnReply
	if reply == nil || !check.Windows[0].Algorithm.CanAdjust() {
		return nil
	}
	check.Cost = reply.Reserve
	check.NoReserve = reply.Reserve == 0
	check.Penalty = false // a refused request has no reply that would refund its reserve
	for _, w := range check.Windows {
		check.Cost = min(check.Cost, w.Capacity())
	}
	return reply
}
