package redisstore

import (
	"encoding/binary"
	"strconv"
	"sync"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
)

// An intent is what a message asks of which script.
type intent struct {
	script  *redisconn.Script
	name    string // as the script knows it
	imports bool   // the call's Node names the source of an import
}

var (
	take            = intent{script: decideScript, name: "take"}
	confirmAdmitted = intent{script: decideScript, name: "confirm admitted"}
	confirmRefused  = intent{script: decideScript, name: "confirm refused"}
	flush           = intent{script: decideScript, name: "flush"} // see isSimpleFlush
)

// A message is one request, flush or operation on its way to a script; lua/wire.lua is the other end. It has two
// arguments. Its settings are what its limits say, which the script reads once for all messages that have the same.
// Its input is the rest.
//
// Messages are pooled, so that encoding one allocates a single string.
type message struct {
	redisconn.Call
	calls   []*fleet.Call
	results reader // after decode: what the reply has behind the counters

	text []byte // the keys and the arguments
	ends []int  // of each of those
}

// resentMark ends the settings of a message that may have run before.
const resentMark = "!"

var messages = sync.Pool{New: func() any { return new(message) }}

// newMessage returns a message about calls, whose input ends with the given operands. The caller frees it.
func (b *Backend) newMessage(what intent, operands []byte, calls ...*fleet.Call) *message {
	m := messages.Get().(*message)
	m.calls = append(m.calls[:0], calls...)
	m.text = m.text[:0]
	m.ends = m.ends[:0]
	m.results = reader{}

	for _, c := range calls {
		m.addPart(b.appendHashKey(m.text, c.Key))
		for i := range c.Counters {
			if w := c.Counters[i].Window; w.Algorithm == limiter.SlidingLog {
				m.addPart(b.appendLogKey(m.text, c.Key, w))
			}
		}
	}
	keyCount := len(m.ends)
	m.addPart(b.appendSettings(m.text, what, keyCount, calls))
	m.addPart(append(b.appendInput(m.text, what, calls), operands...))

	parts := m.parts()
	m.Call = redisconn.Call{
		Script: what.script,
		Keys:   parts[:keyCount],
		Args:   parts[keyCount:],
		Lane:   calls[0].Key.Namespace,
		Work:   workOf(calls),

		RepeatMark: resentMark,
	}
	return m
}

func (m *message) free() {
	clear(m.calls)
	messages.Put(m)
}

// addPart takes the message's text with one more key or argument appended.
func (m *message) addPart(text []byte) {
	m.text = text
	m.ends = append(m.ends, len(text))
}

// parts returns the keys and the arguments, in the memory of those of the message's last use.
func (m *message) parts() []string {
	text, parts := string(m.text), m.Keys[:0]
	start := 0
	for _, end := range m.ends {
		parts = append(parts, text[start:end])
		start = end
	}
	return parts
}

// workOf estimates how long calls keep Redis busy, in the units of [redisconn.Call.Work].
func workOf(calls []*fleet.Call) int {
	const (
		perKey         = 2
		perCounter     = 1
		perPeriod      = 6  // for its ledger
		perLog         = 8  // it takes several commands
		entriesPerUnit = 10 // that are added to a log
	)
	work := 0
	for _, c := range calls {
		work += perKey + perCounter*len(c.Counters)
		for i := range c.Counters {
			switch w := &c.Counters[i]; w.Algorithm {
			case limiter.Calendar:
				work += perPeriod
			case limiter.SlidingLog:
				entries := min(c.Cost+max(w.Delta.Latest.Units, 0), limiter.MaxLogLimit)
				work += perLog + int(entries/entriesPerUnit)
			}
		}
	}
	return work
}

func (b *Backend) appendSettings(text []byte, what intent, keyCount int, calls []*fleet.Call) []byte {
	text = append(text, flag(!b.generalOnly && isPlain(what, calls)))
	text = appendText(text, what.name)
	text = appendNumbers(text, b.micros())
	text = binary.BigEndian.AppendUint16(text, uint16(keyCount))
	text = append(text, byte(len(calls)))
	for _, c := range calls {
		options := hasOptions(what, c)
		text = appendNumbers(text, c.DedupLife().Milliseconds())
		text = append(text, flag(c.Penalty), flag(options), receiptsOf(c), byte(len(c.Counters)))
		for i := range c.Counters {
			text = appendWindow(text, &c.Counters[i])
		}
		if options {
			text = b.appendOptions(text, c)
		}
	}
	if calls[0].Sent && !calls[0].Answered {
		text = append(text, resentMark...)
	}
	return text
}

func appendWindow(text []byte, c *fleet.Counter) []byte {
	text = appendText(text, c.Algorithm.String())
	text = append(appendField(text, c.Window), 0)
	text = append(appendField(append(text, termsMark), c.Window), 0)
	burst := c.Burst
	if c.Algorithm.CanGrant() {
		burst = c.Overage
	}
	return appendNumbers(text, c.Size.Milliseconds(), c.Limit, burst)
}

// isPlain reports whether lua/plain.lua can answer a message.
func isPlain(what intent, calls []*fleet.Call) bool {
	c := calls[0]
	if len(calls) > 1 || hasOptions(what, c) || c.Repeats || what == take && c.Cost == 0 {
		return false
	}
	for i := range c.Counters {
		w := &c.Counters[i]
		if w.Algorithm != limiter.Sliding && w.Algorithm != limiter.Fixed || w.Overage != 0 {
			return false
		}
	}
	return true
}

// isSimpleFlush reports whether all that a call says is that its node has counted so much in every window.
func isSimpleFlush(c *fleet.Call) bool {
	if len(c.Counters) == 0 || c.Admitted || c.BannedUntil > 0 || c.BanIfSpent || hasSeenBan(c) {
		return false
	}
	counted := c.Counters[0].Delta.Latest
	for i := range c.Counters {
		w := &c.Counters[i]
		if w.Checked || w.Applies || w.Delta != (counter.Delta{Latest: counted}) || windowHasOptions(w) {
			return false
		}
	}
	return counted.Units > 0 && counted.Units <= limiter.MaxLimit
}

// hasOptions reports whether a call needs lua/options.lua.
func hasOptions(what intent, c *fleet.Call) bool {
	switch {
	case what == flush:
		return false
	case what != take || c.Ban > 0 || c.DryRun || c.Partial || c.Free:
		return true
	case c.BannedUntil > 0 || hasSeenBan(c) || len(c.Shares) > 0:
		return true
	}
	for i := range c.Counters {
		w := &c.Counters[i]
		if !w.Checked || !w.Applies || hasDelta(w) || windowHasOptions(w) {
			return true
		}
	}
	return false
}

func windowHasOptions(w *fleet.Counter) bool {
	return w.NotifyAt != "" || w.Algorithm == limiter.Calendar || w.Algorithm == limiter.SlidingLog
}

func hasSeenBan(c *fleet.Call) bool { return c.SeenBan != fleet.BanSighting{} }

func hasDelta(c *fleet.Counter) bool { return c.Delta.Latest.Units != 0 || c.Delta.Earlier.Units != 0 }

// sendsDelta reports whether a counter's delta goes to the script. One of zero does if shares may be taken out of it.
func sendsDelta(c *fleet.Call, w *fleet.Counter) bool { return hasDelta(w) || len(c.Shares) > 0 }

func (b *Backend) appendOptions(text []byte, c *fleet.Call) []byte {
	text = appendNumbers(text, c.Ban.Milliseconds())
	text = append(text, flag(c.DryRun), flag(c.Partial), flag(c.Free), flag(c.BanIfSpent))
	text = append(text, flag(c.BannedUntil > 0), flag(hasSeenBan(c)))
	for i := range c.Counters {
		w := &c.Counters[i]
		isLog := w.Algorithm == limiter.SlidingLog
		text = append(text, flag(w.Checked), flag(w.Applies), flag(sendsDelta(c, w)), flag(w.Settled), flag(isLog))
		text = appendText(text, w.NotifyAt)
		text = b.appendPeriods(text, w)
	}
	return text
}

// appendPeriods appends the name of a calendar other than UTC's, and when its periods turn: from the start of the one
// before the present to the end of the second after it.
func (b *Backend) appendPeriods(text []byte, c *fleet.Counter) []byte {
	isDay := c.Algorithm == limiter.Calendar && c.Size == limiter.Day // named even in UTC, to tell it from a fixed day
	if c.Calendar == (counter.Calendar{}) && !isDay {
		return append(text, 0, 0)
	}
	text = append(appendCalendar(text, c.Calendar), 0)
	start, end := c.Calendar.Bounds(c.Window, b.clock().UnixMilli())
	before, _ := c.Calendar.Bounds(c.Window, start-1)
	_, next := c.Calendar.Bounds(c.Window, end)
	_, last := c.Calendar.Bounds(c.Window, next)
	return appendNumbers(append(text, 5*numberSize), before, start, end, next, last)
}

func (b *Backend) appendInput(text []byte, what intent, calls []*fleet.Call) []byte {
	for _, c := range calls {
		text = append(appendRecordField(text, what, c), 0)
		if what == flush {
			counted := c.Counters[0].Delta.Latest
			text = appendNumbers(text, c.Seq, counted.Units, counted.At)
		} else {
			text = appendNumbers(text, c.Seq, c.Cost, c.Stamp)
		}
		if hasOptions(what, c) {
			text = b.appendOptionsInput(text, c)
		}
		if len(c.Shares) > 0 {
			text = appendReceipts(text, c.Shares)
		}
	}
	return text
}

func (b *Backend) appendOptionsInput(text []byte, c *fleet.Call) []byte {
	text = appendNumbers(text, c.BannedUntil)
	text = binary.BigEndian.AppendUint32(text, c.Member)
	if seen := &c.SeenBan; hasSeenBan(c) {
		text = appendNumbers(text, seen.Ends, seen.Length, seen.LiftedAt, seen.LiftExpires)
	}
	for i := range c.Counters {
		w := &c.Counters[i]
		if d := &w.Delta; sendsDelta(c, w) {
			text = appendNumbers(text, d.Earlier.At, d.Earlier.Units, d.Latest.At, d.Latest.Units)
		}
		if w.Algorithm == limiter.Calendar {
			start := len(text)
			text = b.appendLedgerInput(append(text, 0, 0), c, w)
			binary.BigEndian.PutUint16(text[start:], uint16(len(text)-start-2))
		}
	}
	return text
}

// appendRecordField appends the name of the field that holds a call's dedup record.
func appendRecordField(text []byte, what intent, c *fleet.Call) []byte {
	if what.imports {
		return append(append(text, importMark), c.Node...)
	}
	text = append(append(text, recordMark), c.Node...)
	return strconv.AppendInt(append(text, ':'), int64(c.Slot), 10)
}
