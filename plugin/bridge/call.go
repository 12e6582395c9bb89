package bridge

import (
	"errors"
	"strconv"
	"sync"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// clientLeft makes nginx close the connection without a response.
var clientLeft = engine.Verdict{Status: 499}

// replyHeadSize is the fact that says how much of a reply's body is its head. The rest is its tail.
const replyHeadSize facts.Fact = "reply_head_size"

// A call is a "decide" or "finish" message on its way to an answer. It is an [engine.Exchange].
type call struct {
	message
	source
	conn     *conn
	instance *instance
	body     *engine.Body

	// The connection's lock guards these.
	gone   chan struct{} // nil unless the call is in conn.waiting
	isGone bool
	upload *upload
}

var calls = sync.Pool{New: func() any { return new(call) }}

func newCall(c *conn) *call {
	x := calls.Get().(*call)
	x.conn = c
	return x
}

// recycle makes the call's memory free for another.
func (x *call) recycle() {
	clear(x.values)
	*x = call{message: message{values: x.values[:0]}, source: source{missing: x.missing[:0]}}
	calls.Put(x)
}

// run does what the call asks for, and queues the answer.
func (x *call) run() {
	var err error
	if x.kind == "decide" {
		err = x.instance.Handle(x)
	} else {
		err = x.finish()
	}
	switch {
	case err == nil:
	case errors.Is(err, facts.ErrLater):
		x.conn.outbox.add(func(e encoder) encoder { return appendMore(e, x.id, x.missing) })
	case errors.Is(err, engine.ErrGone) && x.kind == "decide":
		_ = x.Answer(&clientLeft) // it has no ticket
	default:
		x.conn.signal(x.id, "again")
	}
}

// finish settles the call's ticket, unless that has been done. It answers once the cost would outlive this server.
func (x *call) finish() error {
	serial, ticket := cutSerial(x.values[0])
	reply := x.conn.tickets.readReport(serial, &x.source)
	if x.body != nil {
		err := x.instance.FinishWithBody(ticket, *x.body, x.gone, func(content string) facts.Source {
			if !x.conn.tickets.redeem(reply.receipt) {
				return nil
			}
			x.addReplyBody(content)
			return reply
		})
		if err != nil {
			return err
		}
	} else if x.conn.tickets.redeem(reply.receipt) {
		x.instance.Finish(ticket, reply)
	}
	c, id := x.conn, x.id // the call may have been recycled by then
	reply.receipt.WhenSent(func() { c.confirm(id) })
	return nil
}

// confirm answers a report.
func (c *conn) confirm(id int64) {
	c.outbox.add(func(e encoder) encoder { return appendVerdict(e, id, &engine.Verdict{}, "") })
	c.outbox.flushSoon()
}

func (x *call) addReplyBody(content string) {
	size, _ := strconv.Atoi(x.Get(replyHeadSize)) // without one, all is tail
	size = min(max(size, 0), len(content))
	x.add(facts.ReplyHead, content[:size])
	x.add(facts.ReplyTail, content[size:])
}

// Body implements [engine.Exchange].
func (x *call) Body() *engine.Body { return x.body }

// Gone implements [engine.Exchange].
func (x *call) Gone() <-chan struct{} { return x.gone }

// KeepAlive implements [engine.Exchange]. Lua waits for as long as the heartbeats come.
func (x *call) KeepAlive() error { return nil }

// Answer implements [engine.Exchange].
func (x *call) Answer(v *engine.Verdict) error {
	c := x.conn
	var ticket string
	if v.Ticket != "" {
		ticket = c.tickets.issue(issued{conn: c, instance: x.instance.Instance, ticket: v.Ticket})
	}
	c.relay()
	c.outbox.add(func(e encoder) encoder { return appendVerdict(e, x.id, v, ticket) })
	return nil
}

// abandon ends whatever the call waits for. The caller holds the connection's lock.
func (x *call) abandon() {
	if !x.isGone {
		x.isGone = true
		close(x.gone)
	}
}
