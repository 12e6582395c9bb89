package bridge

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

const (
	// luaPatience is the silence after which Lua gives up on the server.
	luaPatience = time.Second
	heartbeat   = luaPatience / 5

	helpersEndedPerBeat = 16

	// A Kong worker has far fewer configs than maxSlots, and far fewer connections than maxWaiting.
	maxSlots   = 1 << 20
	maxWaiting = 1 << 20
)

// A conn is a connection from a Kong worker. The goroutine that reads it answers the calls that take no
// time, and hands the others to helpers.
type conn struct {
	*FrontEnd
	outbox *outbox
	socket io.Closer

	// Only the reader uses these.
	slots     map[int64]*instance
	announced *announcement
	counted   bool // among the workers that are connected

	// Only the writer changes these.
	beatAt    time.Time
	wasSilent bool // once, and for so long that Lua may have given up

	idle    chan *call // each receiver is a helper that has answered a call and would take another
	closed  chan struct{}
	helpers sync.WaitGroup

	mu      sync.Mutex
	waiting map[int64]*call // those that helpers have
}

// An instance is a config that Lua has sent.
type instance struct {
	*engine.Instance
	needs     []facts.Fact // what each of its requests must begin with
	immediate bool
}

func newConn(f *FrontEnd, out io.Writer, socket io.Closer) *conn {
	return &conn{
		FrontEnd: f,
		outbox:   newOutbox(out),
		socket:   socket,
		slots:    map[int64]*instance{},
		beatAt:   time.Now(),
		idle:     make(chan *call),
		closed:   make(chan struct{}),
		waiting:  map[int64]*call{},
	}
}

// serve reads messages until the connection ends.
func (c *conn) serve(in *bufio.Reader) error {
	c.helpers.Go(c.write)
	defer c.close()
	frames := frameReader{in: in}
	var d decoder
	for {
		frame, err := frames.next()
		if err != nil {
			return err
		}
		d.rest = frame
		for len(d.rest) > 0 {
			err = c.receive(&d)
			if err != nil {
				return err
			}
		}
		c.outbox.flush(false)
	}
}

// receive reads a message and acts on it.
func (c *conn) receive(d *decoder) error {
	x := newCall(c)
	err := d.next(&x.message)
	if err != nil {
		return err
	}
	if x.kind == "decide" || x.kind == "finish" {
		return c.answer(x)
	}
	defer x.recycle()

	switch m := &x.message; {
	case m.kind == "body" && len(m.values) == 2 && m.slot >= 0:
		c.announced = &announcement{id: m.id, size: int(m.slot), content: m.values[0], file: m.values[1]}
	case m.kind == "piece" && len(m.values) == 1:
		return c.receivePiece(m.id, m.values[0])
	case m.kind == "held" && len(m.values) == 4:
		c.watchClient(m.id, m.values)
	case m.kind == "config" && len(m.values) == 1 && len(c.slots) < maxSlots:
		c.configure(m.slot, m.values[0])
	case m.kind == "missed" && len(m.values) == 3:
		return c.countMissed(m.values)
	case m.kind == "hello":
		c.hello(m.values)
	default:
		return m.unexpected()
	}
	return nil
}

func (c *conn) hello(values []string) {
	if !c.counted {
		c.counted = true
		c.workers.Add(1)
	}
	for _, serials := range values {
		c.tickets.claim(c, serials)
	}
}

func (c *conn) configure(slot int64, config string) {
	in := c.host.Start([]byte(config))
	isBody := func(f facts.Fact) bool { return f == facts.Body } // it comes in a message of its own
	c.slots[slot] = &instance{
		Instance:  in,
		needs:     slices.DeleteFunc(in.Needs().All(), isBody),
		immediate: in.Immediate(),
	}
	c.tellNeeds(slot)
}

func (c *conn) tellNeeds(slot int64) {
	in := c.slots[slot]
	c.outbox.add(func(e encoder) encoder { return appendNeeds(e, slot, in.needs, in.Needs()) })
}

// countMissed takes the counts of a "missed" message.
func (c *conn) countMissed(values []string) error {
	var counts [3]uint64
	for i := range counts {
		n, err := strconv.ParseUint(values[i], 10, 53)
		if err != nil {
			return fmt.Errorf("%w: %.20q is no count", errMalformed, values[i])
		}
		counts[i] = n
	}
	c.passed.Add(float64(counts[0]))
	c.refused.Add(float64(counts[1]))
	c.unchecked.Add(int64(counts[0] + counts[1]))
	c.host.Lose(int(counts[2]), engine.NoServer)
	return nil
}

// answer sees to it that a call gets its answer.
func (c *conn) answer(x *call) error {
	x.instance = c.slots[x.slot]
	isRequest := x.kind == "decide"
	switch {
	case x.instance == nil:
		return x.unexpected()
	case isRequest:
		x.pairs = x.values
	case len(x.values) == 0 || len(x.values[0]) < serialSize:
		return x.unexpected()
	default:
		x.pairs = x.values[1:]
	}
	if c.announced != nil && c.announced.id == x.id {
		x.body = c.announced.bodyOf(x)
	}
	c.announced = nil

	switch {
	case isRequest && !x.beginsWith(x.instance.needs):
		c.tellNeeds(x.slot)
		c.signal(x.id, "again")
	case x.body != nil, isRequest && !x.instance.immediate:
		return c.handOver(x)
	default:
		x.run()
	}
	x.recycle()
	return nil
}

// handOver gives a call that may have to wait to a helper.
func (c *conn) handOver(x *call) error {
	err := c.track(x)
	if err != nil {
		return err
	}
	select {
	case c.idle <- x:
	default:
		c.helpers.Go(func() { c.help(x) })
	}
	return nil
}

// help answers calls until it is given nil. A goroutine that is reused has its stack grown already.
func (c *conn) help(x *call) {
	for x != nil {
		x.run()
		c.outbox.flushSoon()
		c.untrack(x)
		x.recycle()
		x = <-c.idle
	}
}

func (c *conn) track(x *call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting[x.id] != nil || len(c.waiting) >= maxWaiting {
		return fmt.Errorf("%w: call %d is waiting already, or too many are", errMalformed, x.id)
	}
	x.gone = make(chan struct{})
	c.waiting[x.id] = x
	return nil
}

func (c *conn) untrack(x *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, x.id)
}

// write sends what the reader does not: answers that had to wait, heartbeats, log lines and the goodbye.
func (c *conn) write() {
	beats := time.NewTicker(heartbeat)
	defer beats.Stop()
	draining := c.host.Draining.Done()
	for {
		select {
		case <-c.closed:
			c.noteSilence()
			return
		case <-c.outbox.due:
			c.outbox.flushTogether()
		case <-draining:
			draining = nil
			c.outbox.add(appendGoodbye)
			c.beat()
		case <-beats.C:
			c.beat()
		}
	}
}

// beat shows Lua that the server is alive, unless it is stuck. It also ends a few idle helpers.
func (c *conn) beat() {
	c.relay()
	c.outbox.flush(true)
	c.noteSilence()
	if c.host.Stuck() {
		_ = c.socket.Close() // it may be closed already
	}
	for range helpersEndedPerBeat {
		select {
		case c.idle <- nil:
		default:
		}
	}
}

func (c *conn) noteSilence() {
	c.wasSilent = c.wasSilent || time.Since(c.beatAt) > luaPatience-heartbeat
	c.beatAt = time.Now()
}

// relay queues the server's log lines for Kong's.
func (c *conn) relay() {
	for _, line := range c.host.Relay.Take() {
		c.outbox.add(func(e encoder) encoder { return appendLine(e, line) })
	}
}

// signal queues a message that says one word about a call.
func (c *conn) signal(id int64, word string) {
	c.outbox.add(func(e encoder) encoder { return appendSignal(e, id, word) })
}
