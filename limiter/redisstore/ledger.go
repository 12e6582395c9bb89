package redisstore

import (
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
)

// This file is the other end of lua/ledger.lua, which describes what a Calendar counter stores.

// The fields that belong to a Calendar counter start with these, and the key's journal has one to itself.
const (
	ledgerMark   = '$'
	historyMark  = '#'
	journalField = "grants"
)

// appendLedgerInput appends what the ledger takes from a call: the client's name, and the node's sighting.
func appendLedgerInput(text []byte, c *fleet.Call, window *fleet.Counter) []byte {
	text = append(text, byte(len(c.Name)))
	text = append(text, c.Name...)
	s := &window.Seen
	return appendNumbers(text,
		s.Stamp, s.Start, s.Count, s.Previous, s.Limit, s.Covered, s.PreviousLimit, s.PreviousCovered)
}

// decodeLedgerReport reads what the ledger adds to an answer.
func decodeLedgerReport(report string, _ *fleet.Call, answer *fleet.Counter) {
	r := reader{rest: report}
	answer.Seen = counter.Sighting{
		Start:    answer.State.At,
		Count:    answer.State.Count,
		Previous: answer.State.Previous,
		Covered:  answer.Details.Covered,
		Kept:     answer.Details.Kept,

		Stamp:           r.number(),
		Revised:         r.number(),
		Limit:           r.number(),
		PreviousLimit:   r.number(),
		PreviousCovered: r.number(),
		PreviousKept:    r.number(),
	}
	answer.Restored += r.number() // a request that another shard refuses is answered twice
}

// A storedLedger is a Calendar counter's ledger and history as they were last written.
type storedLedger struct {
	counter.Ledger
	start, covered, kept int64
}

// decodeLedger reads a counter's ledger and history. It reports false if either is damaged.
func decodeLedger(ledger, history string) (l storedLedger, ok bool) {
	if ledger == "" {
		return l, true
	}
	r := reader{rest: ledger}
	l.start = r.number()
	l.covered = r.number()
	l.kept = r.number()
	for range 3 { // the stamps
		r.number()
	}
	l.Name = r.shortText()
	previous := r.shortText()

	const leastPeriod = 7*numberSize + 1
	l.Closed = make([]counter.Period, 0, 2+len(history)/leastPeriod)
	for _, periods := range [...]string{previous, history} {
		records := reader{rest: periods}
		for records.rest != "" && !records.short {
			l.Closed = append(l.Closed, decodePeriod(&records))
		}
		r.short = r.short || records.short
	}
	return l, !r.short && min(l.covered, l.kept) >= 0
}

func decodePeriod(r *reader) counter.Period {
	return counter.Period{
		Start:     r.number(),
		End:       r.number(),
		Used:      r.number(),
		Allowance: counter.Allowance{Limit: r.number(), Covered: r.number(), Grant: r.number(), Kept: r.number()},
		Name:      r.shortText(),
	}
}

// shortText takes a string that follows its length in one byte.
func (r *reader) shortText() string {
	return r.take(int(r.byte()))
}
