package fleet

import (
	"time"

	"rate-limiting-go/limiter"
)

// A backend that loses writes loses their dedup records too. So when a call is sent again, it may be part of a count
// that some node puts back, or it may never have run. Only time can tell: what was seen before the call was made does
// not include it. Otherwise the backend withholds the call's units, and a node reports them as uncounted.

// maxDrift is how far two clocks may run apart: by one part in so many.
const maxDrift = 1000

// backendTime returns the earliest that the clock of a key's server can have shown at the node's time at, or 0 if no
// server has answered yet. It goes by the key's last answer, or else by the node's.
func (n *Node) backendTime(e *entry, at time.Duration) time.Duration {
	offset, answeredAt := e.offset, e.seenAt
	if answeredAt == 0 {
		offset, answeredAt = n.offset, n.answeredAt
	}
	if answeredAt == 0 {
		return 0
	}
	return at + offset - (at-answeredAt).Abs()/maxDrift
}

// firstSent returns when a new call, or a late cost that it repeats, was first sent by any node.
func (n *Node) firstSent(c *call) time.Duration {
	first := c.sentAt
	for _, r := range c.repeats {
		first = min(first, c.sentAt-n.now().Sub(r.FirstSent))
	}
	return first
}

// A withheldList has what the node has reported of each total in [Counter.Withheld].
type withheldList struct {
	reported map[withheldID]int64
	seenAt   time.Duration // when an answer last had any
}

type withheldID struct {
	key   limiter.Key
	size  time.Duration
	began int64
}

// noticeWithheld reports the units that an answer is the first to show as withheld.
func (n *Node) noticeWithheld(c *call, elapsed time.Duration) {
	l := &n.withheld
	if l.reported != nil && elapsed-l.seenAt > 2*maxDedupLife { // the backend has forgotten them
		l.reported = nil
	}
	var hits int64
	for i := range c.Counters {
		answer := &c.Counters[i]
		if answer.Withheld.Units == 0 {
			continue
		}
		if l.reported == nil {
			l.reported = map[withheldID]int64{}
		}
		id := withheldID{key: c.Key, size: answer.Size, began: answer.Withheld.Began}
		hits = max(hits, answer.Withheld.Units-l.reported[id]) // a hit is in each of the key's windows
		l.reported[id] = max(l.reported[id], answer.Withheld.Units)
		l.seenAt = elapsed
	}
	n.lose(c.Key.Namespace, LossUnconfirmed, hits)
}
