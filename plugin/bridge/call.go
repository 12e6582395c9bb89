package bridge

import (
	"slices"
	"sync"
	"time"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// A source is the [facts.Source] of the facts in a message.
type source struct {
	pairs   []string // names and values in turn
	missing []facts.Fact
}

// Get implements [facts.Source].
func (s *source) Get(f facts.Fact) string {
	for i := 1; i < len(s.pairs); i += 2 {
		if s.pairs[i-1] == string(f) {
			return s.pairs[i]
		}
	}
	if !slices.Contains(s.missing, f) {
		s.missing = append(s.missing, f)
	}
	return ""
}

// Prefetch implements [facts.Source].
func (*source) Prefetch([]facts.Fact) {}

// Err implements [facts.Source].
func (s *source) Err() error {
	if len(s.missing) > 0 {
		return facts.ErrLater
	}
	return nil
}

// has reports whether the message begins with these facts.
func (s *source) has(needs []facts.Fact) bool {
	for i, f := range needs {
		if 2*i+1 >= len(s.pairs) || s.pairs[2*i] != string(f) {
			return false
		}
	}
	return true
}

// A call is one "decide" message on its way to an answer. It is a [engine.Exchange].
type call struct {
	message
	source
	conn *conn
	slot *slot

	// The connection's lock guards these.
	answered bool
	ticket   string
	left     bool
	leaving  chan struct{} // closed when left is set; made by the first hold
}

var calls = sync.Pool{New: func() any { return new(call) }}

func newCall(c *conn) *call {
	x := calls.Get().(*call)
	x.conn = c
	return x
}

func (x *call) recycle() { calls.Put(x) }

func (x *call) begin() {
	x.source = source{pairs: x.values, missing: x.missing[:0]}
	x.answered, x.ticket, x.left, x.leaving = false, "", false, nil
}

// askAlways tells Lua which facts to send with each request of this slot.
func (x *call) askAlways() {
	x.conn.outbox.add(func(e encoder) encoder {
		e = appendTexts(e.table(3).text("id").number(x.id).text("needs"), x.slot.needs)
		return appendTexts(e.text("reply_needs"), x.slot.Needs().Reply)
	})
}

// handle queues a verdict, or the names of the facts that it takes to reach one.
func (x *call) handle() {
	handled := x.slot.Handle(x)
	c := x.conn
	if !x.slot.immediate && x.ticket == "" {
		c.mu.Lock()
		delete(c.open, x.id)
		c.mu.Unlock()
	}
	if !handled {
		c.outbox.add(func(e encoder) encoder {
			return appendTexts(e.table(2).text("id").number(x.id).text("more"), x.missing)
		})
	}
}

// abandon marks the request as given up, and ends its hold. The caller holds the connection's lock.
func (x *call) abandon() {
	if !x.left && x.leaving != nil {
		close(x.leaving)
	}
	x.left = true
}

// Hold implements [engine.Exchange]. Lua waits for as long as the heartbeats come.
func (x *call) Hold(d time.Duration, ready, release <-chan struct{}) (bool, error) {
	x.conn.mu.Lock()
	left, leaving := x.left, make(chan struct{})
	x.leaving = leaving
	x.conn.mu.Unlock()
	if left {
		return false, engine.ErrGone
	}
	select {
	case <-time.After(d):
		return true, nil
	case <-ready:
		return true, nil
	case <-release:
		return false, nil
	case <-leaving:
		return false, engine.ErrGone
	}
}

// Answer implements [engine.Exchange].
func (x *call) Answer(v *engine.Verdict) error {
	if v.Ticket != "" && !x.keep(v.Ticket) {
		return engine.ErrGone
	}
	x.conn.relay()
	x.conn.outbox.add(func(e encoder) encoder { return appendVerdict(e, x.id, v) })
	return nil
}

// keep has the connection remember a ticket, to take it back if the worker dies. It reports false if
// the request has been given up already.
func (x *call) keep(ticket string) bool {
	c := x.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if !x.left {
		x.answered, x.ticket, c.open[x.id] = true, ticket, x
	}
	return !x.left
}
