package fleet

import (
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// fallBack decides a request that the backend could not. It reports no threshold, since every node
// would; the first request that reaches the backend again does.
func (s *store) fallBack(r *request, elapsed time.Duration, d *limiter.Decision) {
	lenient := s.policy.Fallback == FallbackAllow
	if r.peek {
		describeViews(r.parts, limiter.Fallback, d)
		if lenient {
			d.Allowed = true
			d.RetryAfter = 0
		}
		return
	}

	// A key that finds no room is decided by the counter that all such keys of its limit share.
	views, hasRoom := make([]part, 0, 4), make([]bool, 0, 4)
	allowed := true
	for _, p := range r.parts {
		s.hold(p.entry, p.check.Key, p.group)
		hasRoom = append(hasRoom, s.makeRoom(p.entry))
		if !p.entry.Cached() {
			p.entry = s.keys.Overflow(p.check.Key, &entry{node: s.Node, offset: s.offset})
			p.open(elapsed)
		}
		p.fits = lenient && p.enforced() || p.entry.counters.Fits(p.check, p.now)
		allowed = allowed && (p.fits || !p.enforced())
		views = append(views, p)
	}

	counter.Begin(d, allowed, limiter.Fallback, r.parts[0].now)
	for i, view := range views {
		counters := view.entry.counters
		result := counters.Conclude(view.check, view.now, view.fits, allowed)
		counters.Describe(d, i, view.check, view.now, result)
		counters.Announce(s.onEvent, view.check, view.now, result)
		if result.Outcome == counter.Admitted { // as if each of the other nodes had admitted one too
			counters.Charge(view.check, view.now, weigh(result.Units, s.weight(view.group)-1))
		}
		s.keep(&r.parts[i], result, hasRoom[i], elapsed)
	}
}

// keep holds what the fallback has done to one key, until the backend is back.
func (n *Node) keep(p *part, r counter.Result, hasRoom bool, elapsed time.Duration) {
	e, cost := p.entry, r.Units
	if r.BanStarted && hasRoom {
		e.pending.ban = e.counters.BannedUntil()
	}
	switch {
	case r.Outcome == counter.Free || cost == 0:
	case r.Outcome == counter.Admitted && p.call != nil && p.call.unconfirmed():
		// The backend may have charged this request already, so it must not become a delta.
		p.call.admit(cost, n.stamp(p), elapsed)
	case hasRoom:
		if e.pending.owed.all == 0 { // the caller's string may be part of something much larger
			e.pending.key.Value = strings.Clone(e.pending.key.Value)
		}
		e.record(p.check, n.stamp(p), cost, r.Outcome == counter.Admitted, elapsed)
		e.pending.outage = true
		e.pending.applies = true
	default:
		e.known = false
		n.lose(p.group.namespace, LossNoRoom, cost)
	}
}

// weight returns how many times a view counts what the fallback admits.
func (s *store) weight(g *group) int64 {
	if s.policy.Fallback != FallbackShare {
		return 1
	}
	return int64(max(s.sharers, g.nodes, 1))
}

// weigh multiplies units by a weight, without overflow.
func weigh(units, weight int64) int64 {
	const most = 1 << 52
	return int64(min(max(float64(units)*float64(weight), -most), most))
}
