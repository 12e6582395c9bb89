package fleet

import (
	"time"
	"unsafe"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/internal/table"
)

// An entry is a node's view of one key.
type entry struct {
	table.Header
	node     *Node
	counters counter.Set // the backend's last answer, plus everything in pending
	pending  *pending    // nil when the backend knows all that this node does

	seenAt time.Duration // when that answer arrived
	offset time.Duration // the backend's clock minus the node's, then; in a Cluster each key has its own
	nodes  int32         // among how many the credit was shared, then; 0 if there was none

	known   bool // that answer covered all the counters, with the settings that they have now
	watched bool // it has a watch
	cutOff  bool // the last call got no answer
	unsure  bool // the view may count some calls twice, or include what a fallback admitted
}

// maxUncached keys that have no room in the key table may hold an adjustment or an unconfirmed call.
const maxUncached = 1024

// entry returns key's entry, which it makes if need be. One that finds no room in the key table lasts
// only while it has something pending.
func (n *Node) entry(key limiter.Key) *entry {
	if e, ok := n.keys.Get(key); ok {
		return e
	}
	if e, ok := n.uncached[key]; ok {
		return e
	}
	e := &entry{node: n, offset: n.offset}
	n.keys.Add(key, e, table.Usual)
	return e
}

// clock returns the backend's time, in milliseconds, at the node's elapsed time.
func (e *entry) clock(elapsed time.Duration) int64 { return (elapsed + e.offset).Milliseconds() }

// Load implements [table.Entry].
func (e *entry) Load() float64 {
	switch {
	case e.node.closed:
		return 0
	case e.pending != nil && e.pending.open > 0:
		return table.InUse
	}
	now := e.clock(e.node.elapsed())
	load := e.counters.Load(now)
	if p := e.pending; p != nil {
		for i := range p.unsent {
			if p.unsent[i].Matters(&e.counters[i]) {
				return table.Unsynced
			}
		}
		if p.ban > now {
			return table.Unsynced
		}
	}
	return load
}

// Evicted implements [table.Entry].
func (e *entry) Evicted() {
	p, n := e.pending, e.node
	if e.watched {
		n.watches.remove(e)
	}
	if p == nil || n.closed {
		return
	}
	if e.Load() == table.Unsynced {
		n.lose(p.group.namespace, LossNoRoom, p.owed.all)
	}
	p.group.unsynced -= p.owed.all
	n.dropReceipts(p.key, receipt.isUnsent)
	n.release(e)
}

// bytes returns the memory that the entry takes, without the calls of requests that are waiting. With
// unsynced, it includes that of pending state even if there are no unsynced counts yet.
func (e *entry) bytes(unsynced bool) int {
	bytes := int(unsafe.Sizeof(*e)) + e.counters.Bytes()
	if e.watched {
		bytes += e.node.watches.bytes(e)
	}
	if p := e.pending; p != nil && (unsynced || p.owed.all > 0 || p.unconfirmed > 0) {
		const slack = 32 // what the allocator rounds up
		bytes += int(unsafe.Sizeof(*p)) + len(p.key.Value) + len(e.counters)*int(unsafe.Sizeof(counter.Delta{})) + slack
		perCall := int(unsafe.Sizeof(call{})) + len(e.counters)*int(unsafe.Sizeof(Counter{})) + 2*slack
		bytes += int(p.unconfirmed) * perCall
	}
	return bytes
}

// makeRoom reports whether the entry may hold unsynced counts. It puts the entry in the key table if it can.
func (n *Node) makeRoom(e *entry) bool {
	if key := e.pending.key; !e.Cached() && n.keys.Add(key, e, table.Urgent) {
		delete(n.uncached, key)
	}
	return e.Cached() && (n.keys.Resize(&e.Header, e.bytes(true), table.Urgent) || e.pending.owed.all > 0)
}

// pending holds all that the backend has yet to confirm about one key. Few keys have any at one moment,
// which keeps the others small.
type pending struct {
	link
	key   limiter.Key
	group *group

	unsent  []counter.Delta // by the index of the entry's counters; may be shorter
	ban     int64           // the end of a ban that is unsent
	lateBan lateBan         // of a cost in unsent
	holds   holds           // of costs in unsent
	waiting units           // in unsent
	owed    units           // in unsent and in calls

	calls       []*call // by slot; nil where a slot is free
	open        int32   // how many there are,
	unconfirmed int32   // and how many of those have lost their reply

	stored  stored
	outage  bool // some of unsent was admitted by the fallback
	applies bool // and so the backend has yet to hear of its settings
	urgent  bool // it is queued for a flush within moments
}

func (p *pending) hasUnsent() bool { return p.waiting.all > 0 || p.ban > 0 }

// units measure what a node has charged by itself.
type units struct {
	all      int64 // a refund counts too, by its size
	admitted int64 // without penalties and refunds: these use up credit
}

func (u *units) add(other units) {
	u.all += other.all
	u.admitted += other.admitted
}
func (u *units) sub(other units) {
	u.all -= other.all
	u.admitted -= other.admitted
}

// stored is a count that the backend has reported, and must still have until the given time.
type stored struct {
	count, until int64
	seenAt       time.Duration
}

// noteStored records what the backend has in the key's longest window, unless the node watches that and can put
// it back. The view must hold nothing else.
func (e *entry) noteStored() {
	e.pending.stored = stored{}
	c := e.counters.Longest()
	if e.known && c != nil && c.Count > 0 && (!e.watched || c.Algorithm != limiter.Calendar) {
		e.pending.stored = stored{count: c.Count, until: c.ResetsAt(), seenAt: e.seenAt}
	}
}

// hold gives the entry pending state, if it has none. Call it before the view is charged.
func (n *Node) hold(e *entry, key limiter.Key, g *group) *pending {
	if e.pending == nil {
		e.pending = n.freePending.get()
		e.pending.entry = e
		e.pending.key = key
		e.pending.group = g
		e.noteStored()
		g.pendingKeys++
		if !e.Cached() {
			n.uncached[key] = e
		}
	}
	if p := e.pending; p.group == &n.audits && g != p.group { // an audit came first, and has nothing to sync
		p.group.pendingKeys--
		p.group = g
		g.pendingKeys++
	}
	return e.pending
}

// tidy ends a turn's work on an entry. It drops pending state that has nothing left in it, has the rest
// retried unless it is queued already, and tells the key table the entry's size.
func (n *Node) tidy(e *entry) {
	switch p := e.pending; {
	case p == nil:
	case p.hasUnsent():
		if !p.queued() {
			p.group.stalled.push(e)
		}
	case p.open == 0:
		if !e.Cached() {
			delete(n.uncached, p.key)
		}
		n.release(e)
	}
	n.keys.Resize(&e.Header, e.bytes(false), table.Usual)
}

func (n *Node) release(e *entry) {
	p := e.pending
	p.leave()
	p.holds.release()
	p.group.pendingKeys--
	e.pending = nil
	*p = pending{unsent: p.unsent[:0], calls: p.calls[:0]}
	n.freePending.put(p)
}

// owe enters units that the node has charged by itself.
func (p *pending) owe(u units, elapsed time.Duration) {
	if p.group.unsynced == 0 {
		p.group.syncedAt = elapsed
	}
	p.owed.add(u)
	p.group.unsynced += u.all
}

// delta returns the unsent delta of the entry's i-th counter.
func (e *entry) delta(i int) *counter.Delta {
	p := e.pending
	if i >= len(p.unsent) {
		p.unsent = append(p.unsent, make([]counter.Delta, len(e.counters)-len(p.unsent))...)
	}
	return &p.unsent[i]
}

// record notes, for the backend, what the node has charged to the view of a check. A negative amount is a refund.
func (e *entry) record(check *limiter.Check, at, amount int64, admitted bool, elapsed time.Duration) {
	u := units{all: min(max(amount, -amount), limiter.MaxLimit)}
	if admitted && amount > 0 {
		u.admitted = u.all
	}
	e.pending.owe(u, elapsed)
	e.pending.waiting.add(u)
	for _, w := range check.Windows {
		i := e.counters.Index(w)
		e.delta(i).Add(&e.counters[i], e.counters[i].DueAt(at, amount, e.clock(elapsed)), amount)
	}
}
