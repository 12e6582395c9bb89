package fleet

import (
	"context"
	"fmt"
	"time"
)

const (
	// flushSize calls go to the backend together. Exact checks queue behind them, so it is kept small.
	flushSize = 128

	// linger is how long an adjustment waits for another call of its key to carry it.
	linger = time.Millisecond

	// retryInterval is how often the node offers the backend what it could not take before. After the
	// backend has rejected a group's calls, that group waits for rejectedPause.
	retryInterval = 100 * time.Millisecond
	rejectedPause = time.Second
)

func (p *part) flushAtTick() {
	if !p.entry.pending.queued() {
		p.group.dirty.push(p.entry)
	}
}

func (n *Node) flushNow(e *entry) {
	if !e.pending.urgent {
		e.pending.urgent = true
		n.due.push(e)
		n.wakeFlusher()
	}
}

func (n *Node) flushShortly(e *entry) {
	if !e.pending.urgent {
		e.pending.urgent = true
		n.lingering.push(e)
	}
	if !n.lingerSet {
		n.lingerSet = true
		n.lingerTimer.Reset(linger)
	}
}

// stopIdleLinger spares the process a wake-up, once other calls have carried all adjustments.
func (n *Node) stopIdleLinger() {
	if n.lingerSet && n.lingering.first() == nil {
		n.lingerSet = false
		n.lingerTimer.Stop()
	}
}

func (n *Node) wakeFlusher() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *Node) flushWhenDue() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.wake:
		case <-n.lingerTimer.C:
			n.keys.Lock()
			n.lingering.moveTo(&n.due)
			n.lingerSet = false
			n.keys.Unlock()
		}
		n.flushDue(n.ctx)
	}
}

func (n *Node) flushDue(ctx context.Context) {
	for calls := n.callsFor(&n.due); len(calls) > 0; calls = n.callsFor(&n.due) {
		n.confirm(ctx, calls)
	}
}

// maintain does the node's slow work. It runs apart from flushWhenDue so that a shard that is down
// does not hold up the keys of the others.
func (n *Node) maintain() bool {
	var troubled []*group
	n.keys.Lock()
	elapsed := n.elapsed()
	for key := range n.receipts {
		n.openReceipts(key, elapsed)
	}
	for key, g := range n.groups {
		switch {
		case g.pendingKeys == 0 && !g.ticking && elapsed-g.usedAt > forgetAfter:
			delete(n.groups, key)
		case g.troubled() && elapsed >= g.retryAt:
			troubled = append(troubled, g)
		}
	}
	n.keys.Unlock()
	for _, g := range troubled {
		n.retry(n.ctx, g)
	}
	return true
}

func (g *group) troubled() bool { return len(g.unconfirmed) > 0 || g.stalled.first() != nil }

// retry offers the backend a group's unconfirmed calls and stalled entries, once each. It leaves off
// when the backend answers none of a batch, and starts with the others next time.
func (n *Node) retry(ctx context.Context, g *group) {
	var stalled queue
	n.keys.Lock()
	unconfirmed := len(g.unconfirmed)
	g.stalled.moveTo(&stalled)
	n.keys.Unlock()

	for unconfirmed > 0 && n.confirm(ctx, n.takeUnconfirmed(g)) {
		unconfirmed -= flushSize
	}
	for more := true; more; {
		more = n.confirm(ctx, n.callsFor(&stalled))
	}

	n.keys.Lock()
	defer n.keys.Unlock()
	g.stalled.moveTo(&stalled)
	stalled.moveTo(&g.stalled)
}

// callsFor makes calls for the first entries of q.
func (n *Node) callsFor(q *queue) (calls []*call) {
	n.keys.Lock()
	defer n.keys.Unlock()
	elapsed := n.elapsed()
	for skipped := 0; q.first() != nil && len(calls) < flushSize && (skipped < flushSize || q == &n.due); {
		if e := q.first(); n.backlogged(e) {
			e.pending.urgent = false
			e.pending.holds.release()
			e.pending.group.stalled.push(e)
			skipped++
		} else {
			calls = append(calls, n.newCall(e, elapsed))
		}
	}
	return calls
}

// takeUnconfirmed returns a group's first unconfirmed calls. It gives up on those whose dedup records may
// be gone: losing a count is better than charging one twice.
func (n *Node) takeUnconfirmed(g *group) (calls []*call) {
	n.keys.Lock()
	defer n.keys.Unlock()
	elapsed := n.elapsed()
	for len(g.unconfirmed) > 0 && len(calls) < flushSize {
		c := g.unconfirmed[0]
		g.unconfirmed[0] = nil
		g.unconfirmed = g.unconfirmed[1:]
		c.entry.pending.unconfirmed--
		if elapsed < c.expiresAt {
			c.sentAt = elapsed
			c.nodes = g.sharedBy(elapsed)
			n.watches.brief(c)
			calls = append(calls, c)
			continue
		}
		n.lose(g.namespace, LossUnconfirmed, c.carries.all)
		c.close()
		c.entry.known = false
		c.entry.pending.ban = max(c.entry.pending.ban, c.BannedUntil) // which is safe to send twice
		n.tidy(c.entry)
	}
	return calls
}

// confirm sends calls to the backend and takes in their answers. It reports whether there was any.
func (n *Node) confirm(ctx context.Context, calls []*call) (answered bool) {
	if len(calls) == 0 {
		return false
	}
	n.backend.Confirm(ctx, backendCalls(calls))

	n.keys.Lock()
	defer n.keys.Unlock()
	return n.receiveAll(calls)
}

func backendCalls(calls []*call) []*Call {
	sent := make([]*Call, len(calls))
	for i, c := range calls {
		sent[i] = &c.Call
	}
	return sent
}

// receiveAll takes in what became of calls that no request waits for. It reports whether any was answered.
func (n *Node) receiveAll(calls []*call) (answered bool) {
	elapsed := n.elapsed()
	for _, c := range calls {
		answered = answered || c.Answered
		if c.Rejected {
			c.entry.pending.group.retryAt = elapsed + rejectedPause
		}
		n.receive(c, elapsed)
		n.tidy(c.entry)
		n.recycle(c)
	}
	return answered
}

// Flush returns once the backend has acknowledged everything that the node has charged by itself, or
// with an error when ctx ends first.
func (n *Node) Flush(ctx context.Context) error {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, retryInterval) {
		var troubled []*group
		n.keys.Lock()
		n.lingering.moveTo(&n.due)
		for _, g := range n.groups {
			g.dirty.moveTo(&n.due)
			if g.troubled() {
				troubled = append(troubled, g)
			}
		}
		n.keys.Unlock()
		n.flushDue(ctx)
		for _, g := range troubled {
			n.retry(ctx, g)
		}

		unsynced, done := n.unsynced()
		if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%d hits have not reached Redis: %w", unsynced, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

func (n *Node) unsynced() (units int64, done bool) {
	n.keys.Lock()
	defer n.keys.Unlock()
	keys := 0
	for _, g := range n.groups {
		units += g.unsynced
		keys += g.pendingKeys
	}
	return units, keys == 0
}
