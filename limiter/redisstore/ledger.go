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

// appendLedgerInput appends what the ledger takes from a call: the client's name, the call's earliest stamp, and the
// node's sighting.
func (b *Backend) appendLedgerInput(text []byte, c *fleet.Call, window *fleet.Counter) []byte {
	text = append(text, byte(len(c.Name)))
	text = append(text, c.Name...)
	s := &window.Seen
	return appendNumbers(text, b.earliestStamp(c, window),
		s.Stamp, s.Start, s.Count, s.Previous, s.Limit, s.Covered, s.PreviousLimit, s.PreviousCovered)
}

// earliestStamp returns the earliest stamp of a write that can have charged what a call carries.
func (b *Backend) earliestStamp(c *fleet.Call, window *fleet.Counter) int64 {
	if b.sharded && window.Follows == 0 { // the call may go by another shard's clock
		return 0
	}
	stamp := c.Since.Milliseconds() * 1000 // the script's clock has no finer steps
	if c.Repeats {
		return stamp
	}
	return max(stamp, window.Follows+1)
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
	answer.Withheld = fleet.Withheld{Began: r.number(), Units: r.number()}
}

// A storedLedger is a Calendar counter's ledger and history as they were last written.
type storedLedger struct {
	counter.Ledger
	start, covered, kept int64
}

// A span is the time whose closed periods a reader wants. The zero span is all time.
type span struct{ from, to int64 }

// wants reports whether to keep a period. One that marks the start of what is known is always kept.
func (s span) wants(p *counter.Period) bool {
	return s == span{} || p.Start == 0 || p.End >= s.from && p.Start <= s.to
}

// decodeLedger reads a counter's ledger and history. It reports false if either is damaged.
func decodeLedger(ledger, history string, wanted span) (l storedLedger, ok bool) {
	if ledger == "" {
		return l, true
	}
	r := reader{rest: ledger}
	l.start = r.number()
	l.covered = r.number()
	l.kept = r.number()
	r.take(3 * numberSize) // the stamps
	l.Name = r.shortText()

	previous := reader{rest: r.shortText()}
	if previous.rest != "" || history != "" {
		l.Closed = make([]counter.Period, 0, 5) // enough for a scan of one month
	}
	if previous.rest != "" {
		l.Closed = append(l.Closed, decodePrevious(&previous))
	}
	older := reader{rest: history}
	for name := ""; older.rest != "" && !older.short; {
		p := decodeOlder(&older, name)
		name = p.Name
		if wanted.wants(&p) {
			l.Closed = append(l.Closed, p)
		}
	}
	return l, !r.short && !previous.short && !older.short && min(l.covered, l.kept) >= 0
}

func decodePrevious(r *reader) counter.Period {
	return counter.Period{
		Start:     r.number(),
		End:       r.number(),
		Used:      r.number(),
		Allowance: counter.Allowance{Limit: r.number(), Covered: r.number(), Grant: r.number(), Kept: r.number()},
		Name:      r.shortText(),
	}
}

func decodeOlder(r *reader, nameBefore string) counter.Period {
	return counter.Period{
		Start: r.packedCount() * 1000,
		End:   r.packedCount() * 1000,
		Used:  r.packedCount(),
		Allowance: counter.Allowance{
			Limit:   r.packedCount(),
			Covered: r.packedCount(),
			Grant:   r.packedCount(),
			Kept:    r.packedCount(),
		},
		Name: r.packedName(nameBefore),
	}
}

// The first bytes of the MessagePack values that a history has.
const (
	packedMaxSmall  = 0x7f // up to here the byte is the number
	packedShortText = 0xa0 // plus its length, up to 31
	packedFalse     = 0xc2
	packedUint8     = 0xcc // then 16, 32 and 64 bits
	packedUint64    = 0xcf
	packedText      = 0xd9
)

// packedCount takes a MessagePack integer that is not negative.
func (r *reader) packedCount() (n int64) {
	first := r.byte()
	switch {
	case first <= packedMaxSmall:
		return int64(first)
	case first < packedUint8 || first > packedUint64:
		r.short = true
		return 0
	}
	for _, b := range []byte(r.take(1 << (first - packedUint8))) {
		n = n<<8 | int64(b)
	}
	return n
}

// packedName takes a MessagePack string, or a false that stands for the given one.
func (r *reader) packedName(same string) string {
	first := r.byte()
	switch {
	case first == packedFalse:
		return same
	case first == packedText:
		return r.shortText()
	case first&^31 == packedShortText:
		return r.take(int(first & 31))
	}
	r.short = true
	return ""
}

// shortText takes a string that follows its length in one byte.
func (r *reader) shortText() string {
	return r.take(int(r.byte()))
}
