package fleet

import (
	"context"
	"errors"
	"slices"
	"time"
)

var errUnanswered = errors.New("not every key could be compared with Redis")

// Audit compares every Calendar period and ban that the node knows with the backend now, and puts back what that has
// lost. A node does the same by itself, within seconds of the backend's restart.
func (n *Node) Audit(ctx context.Context) error {
	if n.keeper == nil {
		return nil
	}
	n.auditing.Lock()
	defer n.auditing.Unlock()
	n.keys.Lock()
	n.watches.auditAll()
	n.keys.Unlock()
	return n.auditDue(ctx)
}

// keepWatch is the node's background work on its watches. It pauses after a failure.
func (n *Node) keepWatch() {
	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-n.ctx.Done():
			return
		case <-n.watches.wake:
			err = n.whileAuditing(n.syncJournals)
		case <-ticker.C:
			err = n.whileAuditing(n.auditRound)
		}
		if err != nil {
			select {
			case <-n.ctx.Done():
			case <-time.After(auditInterval):
			}
		}
	}
}

func (n *Node) whileAuditing(work func(context.Context) error) error {
	n.auditing.Lock()
	defer n.auditing.Unlock()
	return work(n.ctx)
}

// auditRound audits a sample if it is time for one, and then all that is due.
func (n *Node) auditRound(ctx context.Context) error {
	n.keys.Lock()
	elapsed := n.elapsed()
	n.noticeReconnect(elapsed)
	var calls []*call
	isSampleDue := elapsed >= n.sampleAt
	if isSampleDue {
		n.sampleAt = elapsed + auditInterval
		calls = n.auditCalls(n.watches.sample(), elapsed)
	}
	n.keys.Unlock()
	n.audit(ctx, calls)
	if isSampleDue {
		n.noticeLifts(ctx)
	}
	return n.auditDue(ctx)
}

// auditDue audits the keys that are due, and syncs the journals that are stale. It leaves off when the backend
// answers none of a batch.
func (n *Node) auditDue(ctx context.Context) error {
	for calls := n.dueCalls(); len(calls) > 0; calls = n.dueCalls() {
		answered := n.audit(ctx, calls)
		if !answered {
			n.dropDue()
			return errUnanswered
		}
	}
	return n.syncJournals(ctx)
}

// dropDue ends a round of audits. Another starts when the backend is back.
func (n *Node) dropDue() {
	n.keys.Lock()
	defer n.keys.Unlock()
	n.watches.due = 0
	n.watches.suspects = nil
}

func (n *Node) dueCalls() (calls []*call) {
	n.keys.Lock()
	defer n.keys.Unlock()
	for len(calls) == 0 && len(n.watches.suspects) > 0 {
		count := min(len(n.watches.suspects), flushSize)
		calls = n.auditCalls(n.watches.suspects[:count], n.elapsed())
		n.watches.suspects = n.watches.suspects[count:]
	}
	for len(calls) == 0 && n.watches.due > 0 {
		count := min(n.watches.due, flushSize)
		n.watches.due -= count
		calls = n.auditCalls(n.watches.inTurn(count), n.elapsed())
	}
	return calls
}

// inTurn returns up to count watches, going on from the last time. It goes backwards, so that one which takes
// the place of an evicted one is not passed over.
func (l *watchList) inTurn(count int) (watches []*watch) {
	for range min(count, len(l.all)) {
		if l.next <= 0 || l.next > len(l.all) {
			l.next = len(l.all)
		}
		l.next--
		watches = append(watches, l.all[l.next])
	}
	return watches
}

// sample returns the watches to audit while nothing seems amiss. The last write is the first that a backend
// loses.
func (l *watchList) sample() []*watch {
	watches := l.inTurn(auditSample)
	for _, w := range []*watch{l.latest, l.away} {
		if w != nil && w.entry.watched && !slices.Contains(watches, w) {
			watches = append(watches, w)
		}
	}
	return watches
}

// noteAudit has all keys audited when a server that did not answer is back, since it may have less.
func (l *watchList) noteAudit(c *call) {
	w := l.byEntry[c.entry]
	switch {
	case !c.Answered && !c.Rejected:
		l.away = w
	case w == l.away:
		l.away = nil
		l.auditAll()
	}
}

// auditCalls makes a call for each watch. A key with calls under way or to come needs none.
func (n *Node) auditCalls(watches []*watch, elapsed time.Duration) (calls []*call) {
	for _, w := range watches {
		if w.entry.watched && w.entry.pending == nil && !n.closed {
			n.hold(w.entry, w.key, &n.audits)
			c := n.newCall(w.entry, elapsed)
			c.nodes = w.entry.nodes // so that the key keeps its credit
			calls = append(calls, c)
		}
	}
	return calls
}

// audit sends calls that ask for nothing, and takes in their answers. It reports whether there was any.
func (n *Node) audit(ctx context.Context, calls []*call) (answered bool) {
	if len(calls) == 0 {
		return true
	}
	n.keeper.Audit(ctx, backendCalls(calls))

	n.keys.Lock()
	defer n.keys.Unlock()
	for _, c := range calls {
		n.watches.noteAudit(c)
	}
	return n.receiveAll(calls)
}

// syncJournals reads the journals that have changed, and has the backend repeat the entries that it has lost.
func (n *Node) syncJournals(ctx context.Context) error {
	for w, c := n.nextStale(); w != nil; w, c = n.nextStale() {
		journal, err := n.keeper.SyncJournal(ctx, c, w.journal)

		n.keys.Lock()
		if err == nil {
			w.journal = journal
		} else {
			n.watches.markStale(w)
		}
		n.keys.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// nextStale takes a watch off the stale ones, with a call that describes its counters as they were.
func (n *Node) nextStale() (*watch, *Call) {
	n.keys.Lock()
	defer n.keys.Unlock()
	if len(n.watches.stale) == 0 {
		return nil, nil
	}
	w := n.watches.stale[0]
	n.watches.stale = n.watches.stale[1:]
	c := &Call{Key: w.key, Counters: countersOf(nil, w.entry.counters)}
	attach(c, w.before)
	w.before = nil
	return w, c
}
