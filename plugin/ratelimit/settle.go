package ratelimit

import (
	"errors"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/facts"
)

// A Settlement is what a reply has cost in one limit.
type Settlement struct {
	Key   limiter.Key
	Cost  int64
	Basis Basis

	Failure error // why expressions.reply_cost gave no cost, if it did not
}

// issueTicket gives the verdict a ticket if the request was charged a reserve.
func (r *Request) issueTicket() {
	call := &r.Plan.call
	ticket := r.ticket[:0]
	readsBody := false
	for i := range r.Plan.Charges {
		charge := &r.Plan.Charges[i]
		if charge.Reply == nil {
			continue
		}
		reservation, isCharged := r.Decision.Reservation(r.Plan.Checks, i)
		if !isCharged {
			continue
		}
		reservation.At = r.takenAt
		b := bill{
			Reservation: reservation,
			onReply:     *charge.Reply,
			usual:       charge.usual,
			request:     call.Request,
			isFree:      call.isFree,
		}
		if replyCost := charge.Limit.Expressions.ReplyCost; replyCost != nil {
			b.replyCost = replyCost.Source()
		}
		ticket = b.appendTo(ticket)
		readsBody = readsBody || charge.Reply.Tokens != nil && !call.isFree
	}
	r.ticket = ticket
	if len(ticket) == 0 {
		return
	}

	r.verdict.Ticket = string(ticket)
	switch {
	case readsBody:
		r.verdict.Due = engine.DueAfterBody
		call.prepareUpstream(&r.verdict)
	case isGRPC(&r.Facts): // its status comes in a trailer
		r.verdict.Due = engine.DueAtEnd
	default:
		r.verdict.Due = engine.DueAtHead
	}
}

// Finish implements [engine.Engine]. It corrects each reserve in the ticket to what the reply costs.
func (e *Engine) Finish(ticket string, source facts.Source) error {
	bills, err := readTicket(ticket)
	answer := readReply(source)
	var receipt *limiter.Receipt
	if report, ok := source.(engine.Report); ok {
		receipt = report.Receipt()
	}
	for i := range bills {
		b := &bills[i]
		settlement := e.settlementOf(b, &answer)
		settleErr := b.SettleOnce(e.Store(), settlement.Cost, receipt)
		if settleErr == nil && e.Settled != nil {
			e.Settled(settlement)
		}
		err = errors.Join(err, settleErr)
	}
	return err
}

// settlementOf returns what a reply costs. expressions.reply_cost has the last word on one that counts.
func (e *Engine) settlementOf(b *bill, r *reply) Settlement {
	cost, basis := b.costOf(r)
	s := Settlement{Key: b.Check.Key, Cost: cost, Basis: basis}
	if b.replyCost == "" || basis == NoReply || !b.counts(r) {
		return s
	}
	computed, err := e.replyCostOf(b).ReplyCost(r, cost)
	s.Failure = err
	if err == nil && computed != cost {
		s.Cost = computed
		s.Basis = Computed
	}
	return s
}

// replyCostOf returns a bill's expression, which only a ticket from another config makes it compile.
func (e *Engine) replyCostOf(b *bill) *expression.Expression {
	if limit := e.cfg.Limit(b.Check.Key.Rule); limit != nil {
		if own := limit.Expressions.ReplyCost; own != nil && own.Source() == b.replyCost {
			return own
		}
	}
	compiled, _ := expression.Compile(expression.ReplyCost, b.replyCost) // with a mistake, it fails when it is run
	return compiled
}
