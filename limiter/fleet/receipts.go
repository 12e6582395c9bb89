package fleet

import (
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// An adjustment with a [limiter.Receipt] may be made again by another node, should this one die. So the call
// that carries it leaves the receipt's ID in its dedup record, and the node uses that slot for no other call
// until the receipt is acknowledged. Only a node that repeats an adjustment has the backend look for the ID.

// A receipt is an adjustment that another node may make too.
type receipt struct {
	*limiter.Receipt
	units     int64
	charges   []charge
	expiresAt time.Duration // when the first dedup record with its ID may be gone

	seq  int64 // of the call that carries it, or 0 while it is unsent
	slot int   // of that call
}

// A charge is what an adjustment has added to the unsent delta of one counter.
type charge struct {
	counter.Charge
	index int // among the entry's counters
}

func (r receipt) isUnsent() bool { return r.seq == 0 }
func (r receipt) isRepeat() bool { return !r.FirstSent.IsZero() }

// holds are the receipts whose senders wait until their adjustments have been offered to the backend.
type holds []*limiter.Receipt

func (h *holds) add(r *limiter.Receipt) {
	r.Hold()
	*h = append(*h, r)
}

func (h *holds) release() {
	for _, r := range *h {
		r.Release()
	}
	*h = nil
}

// noteReceipt remembers an adjustment that the part's entry has just recorded.
func (n *Node) noteReceipt(p *part, given *limiter.Receipt, at, units int64, elapsed time.Duration) {
	check := p.check
	r := receipt{Receipt: given, units: units, expiresAt: elapsed + dedupLife(check.Windows[check.Longest()].Size)}
	if r.isRepeat() {
		r.expiresAt -= max(n.now().Sub(given.FirstSent), 0)
	}
	for _, w := range check.Windows {
		i := p.entry.counters.Index(w)
		view := &p.entry.counters[i]
		if !view.IgnoresRefund(at, units) {
			r.charges = append(r.charges, charge{counter.Charge{At: view.DueAt(at, units, p.now), Units: units}, i})
		}
	}
	n.receipts[check.Key] = append(n.receipts[check.Key], r)
}

// dropReceipts forgets some of a key's receipts, and returns the others.
func (n *Node) dropReceipts(key limiter.Key, drops func(receipt) bool) []receipt {
	receipts := n.receipts[key]
	kept := slices.DeleteFunc(receipts, drops)
	switch len(kept) {
	case len(receipts):
	case 0:
		delete(n.receipts, key)
	default:
		n.receipts[key] = kept
	}
	return kept
}

// openReceipts returns those of a key's receipts that still matter. An unsent repeat always does, since its
// units must not reach the backend without it.
func (n *Node) openReceipts(key limiter.Key, elapsed time.Duration) []receipt {
	return n.dropReceipts(key, func(r receipt) bool {
		if r.isRepeat() {
			return !r.isUnsent()
		}
		return r.Acknowledged() || elapsed >= r.expiresAt
	})
}

// freeSlot returns the first slot that has neither an unanswered call nor an open receipt.
func (p *pending) freeSlot(receipts []receipt) int {
	held := make([]int, 0, 32)
	for _, r := range receipts {
		if !r.isUnsent() && (len(held) == 0 || held[len(held)-1] != r.slot) {
			held = append(held, r.slot)
		}
	}
	for slot := 0; ; slot++ {
		if slot == len(p.calls) {
			p.calls = append(p.calls, nil)
		}
		if p.calls[slot] == nil && !slices.Contains(held, slot) {
			return slot
		}
	}
}

// carry gives a call that has taken its entry's deltas the receipts that go with them. It gives up on a repeat
// that the backend may no longer recognise: losing a cost is better than charging it twice.
func (n *Node) carry(c *call, receipts []receipt, elapsed time.Duration) {
	for i := range receipts {
		r := &receipts[i]
		if !r.isUnsent() {
			continue
		}
		r.seq = c.Seq
		r.slot = c.Slot
		if elapsed >= r.expiresAt {
			c.takeOut(r)
			n.lose(c.Key.Namespace, LossUnconfirmed, r.units)
			continue
		}
		for _, charged := range r.charges {
			c.Shares = append(c.Shares, c.shareOf(r, charged))
		}
		if r.isRepeat() {
			c.repeats = append(c.repeats, *r)
			c.Repeats = true
			c.expiresAt = min(c.expiresAt, r.expiresAt)
		}
	}
}

func (c *call) shareOf(r *receipt, charged charge) Share {
	i := charged.index
	earlier, latest := c.Counters[i].Delta.Split(&c.entry.counters[i], charged.Charge)
	return Share{ID: r.ID, Counter: i, Earlier: earlier, Latest: latest}
}

// takeOut takes an adjustment out of the call's deltas.
func (c *call) takeOut(r *receipt) {
	for _, charged := range r.charges {
		share := c.shareOf(r, charged)
		delta := &c.Counters[charged.index].Delta
		delta.Earlier.Units -= share.Earlier
		delta.Latest.Units -= share.Latest
	}
}

// takeBack makes the receipts of a withdrawn call unsent again.
func (n *Node) takeBack(c *call, elapsed time.Duration) {
	receipts := append(n.openReceipts(c.Key, elapsed), c.repeats...)
	for i := range receipts {
		if receipts[i].seq == c.Seq {
			receipts[i].seq = 0
		}
	}
	if len(receipts) > 0 {
		n.receipts[c.Key] = receipts
	}
}
