package fleet

import (
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// trustFor is for how many sync intervals a view may admit requests. The bound on overshoot needs
// no such limit; it keeps the Remaining that an idle node reports from being far out.
const trustFor = 16

// verdictOfViews reports whether the views may decide a request without the backend, and how.
func (s *store) verdictOfViews(r *request, elapsed time.Duration) (allowed, ok bool) {
	admit, refuse := true, false
	for i := range r.parts {
		p := &r.parts[i]
		if r.peek || !s.batches(p) || s.renames(p.entry, p.check) {
			return false, false
		}
		e, check := p.entry, p.check
		p.fits = e.counters.Fits(check, p.now)
		startsBan := !p.fits && check.Ban > 0 && !e.counters.Banned(p.now)
		if startsBan || e.counters.MovesThreshold(check, p.now, 0) {
			return false, false // these must happen once over all nodes
		}

		// An old view may have missed a reset, a refund, a grant or a ban. Asking once per interval is
		// how a node notices them.
		recent := elapsed-e.seenAt < s.policy.SyncRate
		switch {
		case p.fits:
			admit = admit && (recent || check.Ban == 0) && s.hasCredit(p, elapsed)
		case check.DryRun:
			admit = admit && recent && !e.unsure
		default:
			admit = false
			refuse = refuse || recent && !e.unsure
		}
	}
	return admit, admit || refuse
}

// hasCredit reports whether the node may admit a part that fits without asking the backend.
func (s *store) hasCredit(p *part, elapsed time.Duration) bool {
	counters, cost := p.entry.counters, p.check.Units()
	return p.entry.held()+max(cost, 1) <= s.credit(p, elapsed) &&
		counters.Cost(p.check, p.now) == cost && // only the backend knows what is really left
		!counters.MovesThreshold(p.check, p.now, cost)
}

// batches reports whether the part's view may decide anything while the backend is reachable. Logs
// and leaky buckets promise exact spacing, which no view can give.
func (s *store) batches(p *part) bool {
	return s.policy.SyncRate > 0 && p.entry.known && p.entry.Cached() &&
		!slices.ContainsFunc(p.check.Windows, func(w limiter.Window) bool { return !w.Algorithm.CanAdjust() })
}

// credit returns how many unacknowledged admissions the node may hold for the part's key. More
// nodes shrink it at once. Fewer nodes, or the end of the warm-up, raise it only from the key's next
// answer, which includes whatever the others admitted on their larger share.
func (s *store) credit(p *part, elapsed time.Duration) int64 {
	e, nodes := p.entry, p.group.sharedBy(elapsed)
	outdated := e.seenAt < max(p.group.warmAt, p.group.lastBanAt) || elapsed-e.seenAt > trustFor*s.policy.SyncRate
	if nodes == 0 || e.nodes == 0 || outdated {
		return 0
	}
	smallest := int64(limiter.MaxLimit)
	for _, w := range p.check.Windows {
		smallest = min(smallest, w.Limit, w.Capacity())
	}
	const slack = 1e-9 // 0.29 × 100 is just under 29 in binary
	return int64(min(s.policy.MaxOvershoot*float64(smallest)/float64(max(nodes, e.nodes))+slack, limiter.MaxLimit))
}

// held returns how much of its credit the entry is using.
func (e *entry) held() int64 {
	if e.pending == nil {
		return 0
	}
	return e.pending.owed.admitted
}

func (s *store) decideOnCredit(parts []part, allowed bool, elapsed time.Duration, d *limiter.Decision) {
	counter.Begin(d, allowed, limiter.Local, (elapsed + s.offset).Milliseconds())
	for i := range parts {
		p := &parts[i]
		e, cost := p.entry, p.check.Units()
		if cost > 0 && (allowed || p.check.Penalty) {
			s.hold(e, p.check.Key, p.group)
		}
		r := e.counters.Conclude(p.check, p.now, p.fits, allowed)
		if cost > 0 && r.Outcome != counter.Free {
			e.record(p.check, s.stamp(p), r.Units, r.Outcome == counter.Admitted, elapsed)
			if r.Outcome == counter.Admitted && s.creditRunsLow(p, elapsed) {
				s.flushNow(e)
			} else {
				p.flushAtTick()
			}
		}
		e.counters.Describe(d, i, p.check, p.now, r)
	}
}

// creditRunsLow reports whether to flush the part's key early, so that its credit is back before it runs out.
func (s *store) creditRunsLow(p *part, elapsed time.Duration) bool {
	return 2*p.entry.pending.waiting.admitted >= s.credit(p, elapsed)
}

// stamp returns the time that a local charge is dated with. The node's idea of the backend's clock
// is up to a round trip behind, and a charge dated too early would land in a window that has ended.
func (n *Node) stamp(p *part) int64 { return p.now + n.rtt.Milliseconds() }
