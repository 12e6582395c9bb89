package fleet

import (
	"cmp"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// A call is a [Call] that the backend has yet to answer. While it is out, the backend may write its
// answer and the node may only read what it asked.
type call struct {
	Call
	entry     *entry
	carries   units         // its deltas, and its request if the fallback admitted that
	changes   bool          // it may change something in the backend
	outage    bool          // as in pending
	lateBan   lateBan       // as in pending
	holds     holds         // as in pending
	stored    stored        // as in pending, when the call was made
	repeats   []receipt     // those of its receipts that are repeats
	nodes     int32         // the group's sharedBy when it was sent
	sentAt    time.Duration // last
	expiresAt time.Duration // when its dedup record may be gone, so that sending it again could charge twice
}

// unconfirmed reports whether the call may or may not have changed something in the backend.
func (c *call) unconfirmed() bool { return c.changes && c.Sent && !c.Answered }

// Bounds on the unconfirmed calls of one key and of one group.
const (
	maxUnconfirmedPerKey   = 256
	maxUnconfirmedPerGroup = 8192
)

// backlogged reports whether the entry's earlier calls must be confirmed before it gets a new one. The
// fallback decides meanwhile. The bounds are far lower where the key table has no room for the calls.
func (n *Node) backlogged(e *entry) bool {
	own, inGroup := e.pending.unconfirmed, len(e.pending.group.unconfirmed)
	switch {
	case inGroup == 0 && own == 0:
		return false
	case own >= maxUnconfirmedPerKey || inGroup >= maxUnconfirmedPerGroup:
		return true
	case !e.Cached():
		return own > 0 || len(n.uncached) > maxUncached
	}
	return own > 0 && n.keys.Overfull()
}

// newCall moves the entry's unsent deltas into a new call. The call names each of the entry's counters,
// so that its answer is a whole view.
func (n *Node) newCall(e *entry, elapsed time.Duration) *call {
	p, c := e.pending, n.freeCalls.get()
	n.seq++
	*c = call{
		Call: Call{
			Key:         p.key,
			Node:        n.id,
			Seq:         n.seq,
			Counters:    countersOf(c.Counters[:0], e.counters),
			Shares:      c.Shares[:0],
			BannedUntil: p.ban,
			BanIfSpent:  p.lateBan.length > 0,
			Ban:         p.lateBan.length,
		},
		entry:   e,
		carries: p.waiting,
		changes: p.hasUnsent(),
		outage:  p.outage,
		lateBan: p.lateBan,
		holds:   p.holds,
		stored:  p.stored,
		nodes:   p.group.sharedBy(elapsed),
		sentAt:  elapsed,
	}
	c.expiresAt = elapsed + c.DedupLife()
	if e.watched {
		c.Name = n.watches.byEntry[e].name
		n.watches.brief(c)
		for i := range c.Counters {
			c.Counters[i].Follows = c.Counters[i].Seen.Stamp
		}
	}
	c.takeUnsent(elapsed)
	n.stopIdleLinger()

	receipts := n.openReceipts(p.key, elapsed)
	c.Slot = p.freeSlot(receipts)
	p.calls[c.Slot] = c
	p.open++
	n.carry(c, receipts, elapsed)
	c.Since = n.backendTime(e, n.firstSent(c))
	return c
}

// countersOf appends the settings of a view's counters to those of a call.
func countersOf(counters []Counter, views counter.Set) []Counter {
	counters = slices.Grow(counters, len(views))
	for i := range views {
		view := &views[i]
		counters = append(counters, Counter{Window: view.Window, Calendar: view.Calendar(), Overage: view.Overage()})
	}
	return counters
}

// takeUnsent moves the entry's unsent deltas into the call.
func (c *call) takeUnsent(elapsed time.Duration) {
	e, p := c.entry, c.entry.pending
	for i, delta := range p.unsent {
		if delta == (counter.Delta{}) {
			continue
		}
		if p.outage {
			delta.Trim(&e.counters[i], e.clock(elapsed))
		}
		c.Counters[i].Delta = delta
		c.Counters[i].Settled = c.BanIfSpent
		c.Counters[i].Applies = p.applies
	}
	p.leave()
	p.unsent = p.unsent[:0]
	p.waiting = units{}
	p.ban = 0
	p.lateBan = lateBan{}
	p.holds = nil
	p.outage = false
	p.applies = false
	p.urgent = false
}

// ask makes the call ask for a check's request.
func (c *call) ask(check *limiter.Check) {
	c.Partial = check.Partial
	c.Free = check.Free
	c.Penalty = check.Penalizes()
	c.DryRun = check.DryRun
	c.Name = cmp.Or(counter.NameOf(check), c.Name)
	c.Ban = check.Ban
	c.BanIfSpent = c.BanIfSpent && check.Ban > 0
	c.changes = c.changes || c.Cost > 0 || len(check.NotifyAt) > 0
	for i, w := range check.Windows {
		asked := &c.Counters[c.entry.counters.Index(w)]
		asked.Checked = true
		asked.Applies = true
		if len(check.NotifyAt) > 0 && i == check.Longest() {
			c.Member = counter.MemberOf(check)
			percents := make([]byte, 0, 100)
			for _, percent := range check.NotifyAt {
				percents = append(percents, byte(percent))
			}
			asked.NotifyAt = string(percents)
		}
	}
}

// admit makes an unconfirmed call carry its own request, which the fallback has admitted.
func (c *call) admit(cost, stamp int64, elapsed time.Duration) {
	u := units{all: cost, admitted: cost}
	c.Cost = cost
	c.Admitted = true
	c.Stamp = stamp
	c.carries.add(u)
	c.entry.pending.owe(u, elapsed)
}

// receive takes in what became of a call. One that is unconfirmed keeps its slot and its credit.
func (n *Node) receive(c *call, elapsed time.Duration) {
	e, p := c.entry, c.entry.pending
	n.keys.Use(&e.Header)
	c.holds.release()
	e.cutOff = !c.Answered
	e.unsure = e.unsure || e.cutOff
	switch {
	case c.Answered:
		n.receiveAnswer(c, elapsed)
	case c.unconfirmed():
		c.Stamp = cmp.Or(c.Stamp, e.clock(c.sentAt))
		p.unconfirmed++
		p.group.unconfirmed = append(p.group.unconfirmed, c)
	default:
		c.withdraw()
		n.takeBack(c, elapsed)
	}
	if !c.Answered && c.BanIfSpent && c.lateBan.byView {
		if check := c.check(); len(check.Windows) > 0 {
			now := e.clock(elapsed)
			e.counters.Advance(now)
			n.banByView(e, &check, now)
		}
	}
}

func (n *Node) receiveAnswer(c *call, elapsed time.Duration) {
	e := c.entry
	c.close()
	if c.carries.all > 0 {
		e.pending.group.syncedAt = elapsed
	}
	n.offset = c.Now - elapsed
	n.rtt = elapsed - c.sentAt
	n.answeredAt = elapsed
	n.answers++

	// Answers may arrive out of order, and the backend's clock may step back in a failover.
	newest := c.sentAt >= e.seenAt || c.Now >= e.seenAt+e.offset
	n.noticeReconnect(elapsed)
	n.noticeRestored(c)
	n.noticeWithheld(c, elapsed)
	n.noticeLoss(c, newest)
	if newest {
		e.adopt(c, elapsed)
		n.watch(c)
		n.watchBan(c)
	}
	n.announce(c)
}

// withdraw takes back a call that changed nothing, so that its deltas wait for another.
func (c *call) withdraw() {
	e, p := c.entry, c.entry.pending
	p.calls[c.Slot] = nil
	p.open--
	p.waiting.add(c.carries)
	p.outage = p.outage || c.outage || c.carries.all > 0
	p.ban = max(p.ban, c.BannedUntil)
	if c.BanIfSpent {
		p.lateBan = c.lateBan
	}
	for i := range c.Counters {
		p.applies = p.applies || c.Counters[i].Applies && c.carries.all > 0
		e.delta(i).Merge(&e.counters[i], c.Counters[i].Delta)
	}
}

// announce passes on the threshold and the ban that an answer reports.
func (n *Node) announce(c *call) {
	if n.onEvent == nil || c.Result.Threshold == 0 && !c.Result.BanStarted {
		return
	}
	if check := c.check(); len(check.Windows) > 0 {
		c.Answer(nil).Announce(n.onEvent, &check, c.Now.Milliseconds(), c.Result)
	}
}

// check returns a check of the windows that the call's request or late costs are about.
func (c *call) check() limiter.Check {
	check := limiter.Check{Key: c.Key, Name: c.Name, DryRun: c.DryRun, Ban: c.Ban}
	for _, asked := range c.Counters {
		if asked.Checked || asked.Settled {
			check.Windows = append(check.Windows, asked.Window)
		}
	}
	return check
}

// noticeLoss reports a count that the backend had, if the answer to c shows that it has lost it. A count may
// also fall by a refund or a reset, so a lower one is a loss only if the key is gone or a server has restarted.
func (n *Node) noticeLoss(c *call, newest bool) {
	p, now := c.entry.pending, c.Now.Milliseconds()
	restarted := c.stored.seenAt < n.watches.reconnectedAt
	switch {
	case now >= c.stored.until:
	case c.NewKey && newest && now < p.stored.until:
		n.lose(c.Key.Namespace, LossInBackend, max(c.stored.count, p.stored.count))
	case c.NewKey:
		n.lose(c.Key.Namespace, LossInBackend, c.stored.count)
	case restarted && c.stored == p.stored: // or another answer has shown it already
		n.lose(c.Key.Namespace, LossInBackend, c.shortfall())
	}
}

// shortfall returns how far the longest window was below its stored count when the call arrived.
func (c *call) shortfall() int64 {
	longest := slices.MaxFunc(c.Counters, func(a, b Counter) int { return cmp.Compare(a.Size, b.Size) })
	if !longest.Algorithm.CanGrant() { // a log or a bucket empties by itself
		return 0
	}
	found := longest.State.Count - longest.Delta.Latest.Units
	if longest.Checked {
		found -= c.Result.Units
	}
	return c.stored.count - max(found, 0)
}

// close frees the call's slot and credit.
func (c *call) close() {
	p := c.entry.pending
	p.calls[c.Slot] = nil
	p.open--
	p.owed.sub(c.carries)
	p.group.unsynced -= c.carries.all
}

// recycle keeps a call that has been received for reuse, unless it is unconfirmed.
func (n *Node) recycle(c *call) {
	if !c.unconfirmed() {
		c.entry = nil
		c.Key = limiter.Key{}
		n.freeCalls.put(c)
	}
}

// covers reports whether the call named all of a key's counters, with the settings that they have now.
func (c *call) covers(counters counter.Set) bool {
	return slices.EqualFunc(c.Counters, counters, func(named Counter, view counter.Counter) bool {
		return named.Window == view.Window && named.Overage == view.Overage()
	})
}

// ownBan returns the end of a ban that the node has started and the backend has not acknowledged, or 0.
func (p *pending) ownBan() int64 {
	ban := p.ban
	for _, c := range p.calls {
		if c != nil {
			ban = max(ban, c.BannedUntil)
		}
	}
	return ban
}

// adopt makes the call's answer the view, and adds what the backend had not acknowledged by then.
func (e *entry) adopt(c *call, elapsed time.Duration) {
	e.seenAt = elapsed
	e.offset = c.Now - elapsed
	e.nodes = c.nodes
	e.known = c.covers(e.counters)
	e.unsure = false

	p := e.pending
	for i := range c.Counters {
		c.restore(&e.counters[i], i)
	}
	e.noteStored()
	for i := range min(len(p.unsent), len(c.Counters)) {
		e.counters[i].Apply(p.unsent[i])
	}
	if ban := p.ownBan(); ban > e.counters.BannedUntil() {
		e.counters.Ban(c.Now.Milliseconds(), ban)
	}
	if p.owed == p.waiting {
		return
	}
	e.unsure = true
	for _, other := range p.calls {
		if other == nil {
			continue
		}
		for i := range min(len(other.Counters), len(c.Counters)) {
			e.counters[i].Apply(other.Counters[i].Delta)
			if other.Admitted && other.Counters[i].Checked {
				e.counters[i].Charge(other.Stamp, other.Cost)
			}
		}
	}
}
