package fleet

import (
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// Adjust implements [limiter.Store]. The adjustment goes to the backend with the key's next call. If none
// comes within a millisecond it goes alone, unless the node batches and has credit to spare.
func (s *store) Adjust(check limiter.Check, at time.Time, units int64) error {
	return s.AdjustOnce(check, at, units, nil)
}

// AdjustOnce implements [limiter.OnceAdjuster]. The receipt may be nil.
func (s *store) AdjustOnce(check limiter.Check, at time.Time, units int64, receipt *limiter.Receipt) error {
	units, err := counter.Adjustment(&check, units)
	if units == 0 {
		return err
	}
	s.keys.Lock()
	defer s.keys.Unlock()
	elapsed := s.elapsed()
	e := s.entry(check.Key)
	p := part{check: &check, entry: e, group: s.group(check.Key.Namespace, s.policy.SyncRate, elapsed)}
	p.now = e.clock(elapsed)
	added := e.counters.OpenUnchanged(&check, p.now)
	e.known = e.known && !added

	pending := s.hold(e, check.Key, p.group)
	defer s.tidy(e)
	weight := int64(1)
	if pending.outage || pending.unconfirmed > 0 {
		weight = s.weight(p.group)
	}
	e.counters.Adjust(&check, at.UnixMilli(), weigh(units, weight), p.now)
	if s.closed {
		s.lose(p.group.namespace, LossAtClose, units)
		return nil
	}
	fewUncached := !e.Cached() && len(s.uncached) <= maxUncached
	hasRoom := fewUncached || s.makeRoom(e)
	if !hasRoom {
		e.known = false
		s.lose(p.group.namespace, LossNoRoom, units)
		return nil
	}
	e.record(&check, at.UnixMilli(), units, true, elapsed)
	if receipt != nil {
		s.noteReceipt(&p, receipt, at.UnixMilli(), units, elapsed)
	}
	if receipt != nil && s.policy.SyncRate <= 0 {
		pending.holds.add(receipt)
	}
	if counter.MayBan(&check, units) {
		s.requestBan(&p)
	}
	if s.creditRunsLow(&p, elapsed) || pending.lateBan.length > 0 && !e.counters.Fits(&check, p.now) {
		s.flushShortly(e)
	} else {
		p.flushAtTick()
	}
	return nil
}

// A lateBan is the ban that a late cost starts if it leaves no room. The backend decides that, by all nodes'
// counts. While it cannot be reached, a node that limits by its view also bans by it.
type lateBan struct {
	length time.Duration // 0 for none
	byView bool          // if need be
}

func (s *store) requestBan(p *part) {
	byView := s.policy.Fallback == FallbackLocal || s.policy.Fallback == FallbackShare
	p.entry.pending.lateBan = lateBan{length: p.check.Ban, byView: byView}
	if byView && p.entry.cutOff {
		s.banByView(p.entry, p.check, p.now)
	}
}

// banByView starts the ban of an opened check if the view has no room left.
func (n *Node) banByView(e *entry, check *limiter.Check, now int64) {
	started := e.counters.BanIfSpent(check, now)
	if started {
		e.pending.ban = e.counters.BannedUntil()
		e.pending.lateBan = lateBan{}
		e.counters.Announce(n.onEvent, check, now, counter.Result{BanStarted: true})
	}
}
