package redisstore

import (
	"encoding/binary"
	"errors"
	"strconv"
	"sync"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
)

// An intent is what a message asks of which script.
type intent struct {
	script  *redisconn.Script
	code    byte // as the script knows it
	imports bool // the call's Node names the source of an import
}

var (
	take            = intent{script: decideScript, code: 0}
	confirmAdmitted = intent{script: decideScript, code: 1}
	confirmRefused  = intent{script: decideScript, code: 2}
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
	m.addPart(append(appendInput(m.text, what, calls), operands...))

	parts := m.parts()
	m.Call = redisconn.Call{
		Script: what.script,
		Keys:   parts[:keyCount],
		Args:   parts[keyCount:],
		Lane:   calls[0].Key.Namespace,
		Work:   workOf(calls),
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
		perLog         = 8  // it takes several commands
		entriesPerUnit = 10 // that are added to a log
	)
	work := 0
	for _, c := range calls {
		work += perKey + perCounter*len(c.Counters)
		for i := range c.Counters {
			if window := &c.Counters[i]; window.Algorithm == limiter.SlidingLog {
				entries := min(c.Cost+max(window.Delta.Latest.Units, 0), limiter.MaxLogLimit)
				work += perLog + int(entries/entriesPerUnit)
			}
		}
	}
	return work
}

func (b *Backend) appendSettings(text []byte, what intent, keyCount int, calls []*fleet.Call) []byte {
	text = append(text, what.code)
	text = appendNumbers(text, b.micros())
	text = binary.BigEndian.AppendUint16(text, uint16(keyCount))
	text = append(text, byte(len(calls)))
	for _, c := range calls {
		keepsLimits := what.script == operatorScript
		text = appendNumbers(text, c.DedupLife().Milliseconds(), c.Ban.Milliseconds())
		text = append(text, flag(c.Penalty), flag(c.DryRun), flag(keepsLimits), byte(len(c.Counters)))
		for i := range c.Counters {
			text = b.appendCounterSettings(text, &c.Counters[i])
		}
	}
	return text
}

func (b *Backend) appendCounterSettings(text []byte, c *fleet.Counter) []byte {
	text = append(appendField(text, c.Window), 0)
	text = append(appendField(append(text, termsMark), c.Window), 0)
	text = append(text, byte(c.Algorithm))
	text = appendNumbers(text, c.Size.Milliseconds(), c.Limit, c.Burst)

	// A calendar day names even UTC, since its field is that of a fixed day.
	hasCalendar := c.Calendar != counter.Calendar{} || c.Algorithm == limiter.Calendar && c.Size == limiter.Day
	hasTerms := hasCalendar || c.NotifyAt != ""
	text = append(text, flag(c.Checked), flag(hasDelta(c)), flag(hasTerms))
	if !hasTerms {
		return text
	}
	text = append(append(text, c.NotifyAt...), 0)
	if !hasCalendar {
		return append(text, 0, 0) // no name and no turns
	}
	text = append(appendCalendar(text, c.Calendar), 0)
	return b.appendTurns(text, c)
}

// appendTurns appends when the present period starts and ends, with one period before it and two after.
func (b *Backend) appendTurns(text []byte, c *fleet.Counter) []byte {
	start, end := c.Calendar.Bounds(c.Window, b.clock().UnixMilli())
	before, _ := c.Calendar.Bounds(c.Window, start-1)
	_, next := c.Calendar.Bounds(c.Window, end)
	_, last := c.Calendar.Bounds(c.Window, next)
	return appendNumbers(append(text, 5*numberSize), before, start, end, next, last)
}

func hasDelta(c *fleet.Counter) bool { return c.Delta.Latest.Units != 0 || c.Delta.Earlier.Units != 0 }

func appendInput(text []byte, what intent, calls []*fleet.Call) []byte {
	for _, c := range calls {
		text = append(appendRecordField(text, what, c), 0)
		text = appendNumbers(text, c.Seq, c.Cost, c.Stamp, c.BannedUntil)
		for i := range c.Counters {
			if d := &c.Counters[i].Delta; hasDelta(&c.Counters[i]) {
				text = appendNumbers(text, d.Earlier.At, d.Earlier.Units, d.Latest.At, d.Latest.Units)
			}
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

// decode copies the outcome of a message to its calls.
func (m *message) decode() (allowed bool, err error) {
	failure, failed := errors.AsType[*redisconn.Error](m.Err)
	for _, c := range m.calls {
		c.Sent = c.Sent || m.Sent
		c.Rejected = failed && !failure.Outage()
		c.Answered = false
	}
	if m.Err != nil {
		return false, m.Err
	}

	r := reader{rest: m.Reply}
	allowed = r.flag()
	now := time.Duration(r.number()) * time.Microsecond
	for _, c := range m.calls {
		c.Now = now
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

func decodeAnswer(r *reader, c *fleet.Call) {
	c.Result = counter.Result{Outcome: counter.Outcome(r.byte())}
	c.NewKey = r.flag()
	c.Result.Threshold = int(r.byte())
	c.Result.BanStarted = r.flag()
	bannedUntil := r.number()
	for i := range c.Counters {
		answer := &c.Counters[i]
		answer.State = counter.State{At: r.number(), Count: r.number(), Previous: r.number()}
		answer.Details = counter.Details{}
		if r.flag() {
			answer.Details = counter.Details{
				End:              r.number(),
				Grant:            r.number(),
				PreviousGrant:    r.number(),
				LastThreshold:    r.number(),
				ThresholdExpires: r.number(),
			}
		}
		answer.Details.BannedUntil = bannedUntil
	}
}
