package bridge

import (
	"bufio"
	"fmt"
	"io"
	"sync"
	"time"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

const (
	// heartbeat is a fifth of the silence after which Lua gives up on the server.
	heartbeat = 200 * time.Millisecond

	// A Kong worker has far fewer configs than maxSlots, and far fewer connections than maxOpen.
	maxSlots = 1 << 20
	maxOpen  = 1 << 20
)

// A conn is the connection of one Kong worker.
type conn struct {
	*FrontEnd
	outbox *outbox
	socket io.Closer
	slots  map[int64]*slot // used only by the goroutine that reads the connection
	bodies bodies

	idle    chan *call // each receiver is a goroutine that has answered a call and would take another
	closed  chan struct{}
	workers sync.WaitGroup

	mu   sync.Mutex
	open map[int64]*call // those that are being decided apart from the reader, or have a ticket out
}

// A slot is a config that Lua has sent.
type slot struct {
	*engine.Instance
	needs     []facts.Fact
	immediate bool
}

func newConn(f *FrontEnd, out io.Writer, socket io.Closer) *conn {
	return &conn{
		FrontEnd: f, outbox: newOutbox(out), socket: socket, slots: map[int64]*slot{}, bodies: bodies{},
		idle: make(chan *call), closed: make(chan struct{}), open: map[int64]*call{},
	}
}

// serve reads messages until the connection ends.
func (c *conn) serve(in *bufio.Reader) error {
	c.workers.Go(c.write)
	defer c.close()
	defer c.bodies.close()
	var d decoder
	frames := frameReader{in: in}
	next := newCall(c)
	for {
		if d.rest, d.err = frames.next(); d.err != nil {
			return d.err
		}
		for len(d.rest) > 0 {
			if err := d.next(&next.message); err != nil {
				return err
			}
			taken, err := c.receive(next, &d)
			if err != nil {
				return err
			}
			if taken {
				next = newCall(c)
			}
		}
		c.outbox.flush(false)
	}
}

// receive acts on the message in x, and reports whether it has kept x. d has the rest of the frame.
func (c *conn) receive(x *call, d *decoder) (taken bool, err error) {
	x.slot = c.slots[x.message.slot]
	switch m := &x.message; {
	case m.kind == "decide" && x.slot != nil:
		return c.decide(x)
	case m.kind == "finish" && x.slot != nil && len(m.values) > 0:
		c.forget(m.id)
		x.slot.Finish(m.values[0], c.bodies.finish(m))
	case m.kind == "head":
		return false, c.bodies.begin(m)
	case m.kind == "body" && len(m.values) == 1:
		return false, c.bodies.feed(m, d)
	case m.kind == "left":
		c.leave(m.id)
	case m.kind == "config" && len(m.values) == 1 && len(c.slots) < maxSlots:
		in := c.host.Start([]byte(m.values[0]))
		c.slots[m.slot] = &slot{in, in.Needs().All(), in.Immediate()}
	case m.kind == "unchecked" && m.id >= 0 && m.slot >= 0:
		c.passed.Add(float64(m.id))
		c.refused.Add(float64(m.slot))
	default:
		return false, fmt.Errorf("%w: a %.20q message for slot %d with %d values", errMalformed, m.kind, m.slot, len(m.values))
	}
	return false, nil
}

// decide answers a request. The reader does that itself unless the request may have to wait.
func (c *conn) decide(x *call) (taken bool, err error) {
	x.begin()
	switch {
	case !x.has(x.slot.needs):
		x.askAlways()
		return false, nil
	case x.slot.immediate:
		x.handle()
		return x.ticket != "", nil
	}
	if err := c.track(x); err != nil {
		return false, err
	}
	select {
	case c.idle <- x:
	default:
		c.workers.Go(func() { c.work(x) })
	}
	return true, nil
}

// work answers calls until none has come for a while. A goroutine that is reused has its stack grown already.
func (c *conn) work(x *call) {
	for x != nil {
		x.handle()
		c.outbox.flushSoon()
		if x.ticket == "" {
			x.recycle()
		}
		x = <-c.idle
	}
}

// write sends what the reader does not: verdicts that had to wait, heartbeats, log lines and the goodbye.
func (c *conn) write() {
	beats := time.NewTicker(heartbeat)
	defer beats.Stop()
	draining := c.host.Draining.Done()
	for {
		select {
		case <-c.closed:
			return
		case <-c.outbox.due:
			c.outbox.flushTogether()
		case <-draining:
			draining = nil
			c.outbox.add(func(e encoder) encoder { return append(e.table(1).text("goodbye"), tagTrue) })
			c.outbox.flush(false)
		case <-beats.C:
			c.relay()
			c.outbox.flush(true)
			select {
			case c.idle <- nil: // one idle worker ends at each beat
			default:
			}
		}
	}
}

// relay queues the server's log lines for Kong's.
func (c *conn) relay() {
	for _, line := range c.host.Relay.Take() {
		c.outbox.add(func(e encoder) encoder { return e.table(2).text("level").text(line.Level).text("line").text(line.Text) })
	}
}

func (c *conn) track(x *call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[x.id] != nil || len(c.open) >= maxOpen {
		return fmt.Errorf("%w: request %d is open already, or too many are", errMalformed, x.id)
	}
	c.open[x.id] = x
	return nil
}

func (c *conn) forget(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if x := c.open[id]; x != nil && x.answered {
		delete(c.open, id)
	}
}

// leave gives up a request that nobody waits for, and whose end nobody will report.
func (c *conn) leave(id int64) {
	c.mu.Lock()
	x := c.open[id]
	answered := x != nil && x.answered
	if answered {
		delete(c.open, id)
	} else if x != nil {
		x.abandon()
	}
	c.mu.Unlock()
	if answered {
		x.slot.Abandon(x.ticket)
	}
}

// close ends the connection's work. Lua hangs up only when it has no request open, so any that is has
// died with its worker. During a shutdown, though, Lua takes its tickets to the next server.
func (c *conn) close() {
	_ = c.socket.Close() // ends a write that is stuck
	close(c.closed)
	c.mu.Lock()
	var ids []int64
	for id, x := range c.open {
		if !x.answered || c.host.Draining.Err() == nil {
			ids = append(ids, id)
		}
	}
	c.mu.Unlock()
	for _, id := range ids {
		c.leave(id)
	}

	done := make(chan struct{})
	go func() {
		c.workers.Wait()
		close(done)
	}()
	for {
		select {
		case c.idle <- nil:
		case <-done:
			return
		}
	}
}
