package redisstore

import (
	"errors"
	"fmt"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
)

// The flags in a check's part of a reply.
const (
	isNewKey = 1 << iota
	hasDetails
)

// decode copies the outcome of a message to its calls.
func (m *message) decode() (allowed bool, err error) {
	failure, failed := errors.AsType[*redisconn.Error](m.Err)
	for _, c := range m.calls {
		c.Sent = c.Sent || m.Sent
		c.Rejected = failed && !failure.Outage()
		c.Answered = false
	}
	switch {
	case failed && failure.Cause == redisconn.CauseBusy:
		return false, fmt.Errorf("%w: %w", limiter.ErrBusy, m.Err)
	case m.Err != nil:
		return false, m.Err
	}

	r := reader{rest: m.Reply}
	for _, c := range m.calls {
		allowed = r.flag()
		decodeAnswer(&r, c)
	}
	if r.short {
		return false, r.end()
	}
	m.results = r
	for _, c := range m.calls {
		c.Answered = true
	}
	return allowed, nil
}

// decodeAnswer reads what answer in lua/wire.lua writes for one check.
func decodeAnswer(r *reader, c *fleet.Call) {
	c.Now = time.Duration(r.number()) * time.Microsecond
	c.Result = counter.Result{Outcome: counter.Outcome(r.byte()), Units: r.number()}
	flags := r.byte()
	c.NewKey = flags&isNewKey != 0
	c.FoundBan = fleet.BanSighting{}
	for i := range c.Counters {
		answer := &c.Counters[i]
		answer.State = counter.State{At: r.number(), Count: r.number(), Previous: r.number()}
		answer.Details = counter.Details{}
		r.take(2 * numberSize) // the state comes as it is stored, with its limit and burst
	}
	if flags&hasDetails != 0 {
		decodeDetails(r, c)
	}
}

// decodeDetails reads what lua/details.lua writes.
func decodeDetails(r *reader, c *fleet.Call) {
	c.Result.BanStarted = r.flag()
	c.Result.Threshold = int(r.byte())
	if hasBan := r.flag(); hasBan {
		c.FoundBan = fleet.BanSighting{
			Ends:        r.number(),
			Length:      r.number(),
			LiftedAt:    r.number(),
			LiftExpires: r.number(),
		}
		c.BanRestored = r.flag()
	}
	for i := range c.Counters {
		answer := &c.Counters[i]
		answer.Details = counter.Details{
			End:              r.number(),
			Grant:            r.number(),
			PreviousGrant:    r.number(),
			Kept:             r.number(),
			Covered:          r.number(),
			LastThreshold:    r.number(),
			ThresholdExpires: r.number(),
			ThresholdBase:    r.number(),
			ThresholdOwner:   r.number(),
			BannedUntil:      c.FoundBan.Ends,
		}
		switch answer.Algorithm {
		case limiter.SlidingLog:
			answer.State.At = r.number()
			answer.State.Previous = r.number()
		case limiter.Calendar:
			decodeLedgerReport(r.sized(), c, answer)
		}
	}
}
