package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

var errBacklog = errors.New("too many earlier calls to Redis are unconfirmed")

type store struct {
	*Node
	policy Policy
}

// A request is a Take or a Peek in hand.
type request struct {
	peek  bool
	parts []part
	calls []*Call // of the parts, if the backend is asked
}

// A part is one check of a request, with what the node knows about it.
type part struct {
	check *limiter.Check
	entry *entry
	group *group
	now   int64 // on the entry's clock
	fits  bool  // by the view
	call  *call // if the backend is asked
}

// Take implements [limiter.Store].
func (s *store) Take(ctx context.Context, checks []limiter.Check, d *limiter.Decision) error {
	return s.decide(ctx, checks, false, d)
}

// Peek implements [limiter.Store]. It always asks the backend.
func (s *store) Peek(ctx context.Context, checks []limiter.Check, d *limiter.Decision) error {
	return s.decide(ctx, checks, true, d)
}

func (s *store) decide(ctx context.Context, checks []limiter.Check, peek bool, d *limiter.Decision) error {
	if err := counter.Validate(checks); err != nil {
		return err
	}
	r := s.begin(checks, peek, d)
	if r == nil {
		return nil
	}
	allowed, err := false, errBacklog
	if len(r.calls) > 0 {
		allowed, err = s.backend.Take(ctx, r.calls)
	}
	return s.finish(r, allowed, err, d)
}

// begin decides a request by the views if they are good enough, and returns nil. Otherwise it returns the
// request with its calls to the backend, or with none if the backend has a backlog.
func (s *store) begin(checks []limiter.Check, peek bool, d *limiter.Decision) *request {
	s.keys.Lock()
	defer s.keys.Unlock()
	elapsed := s.elapsed()

	r := s.freeRequests.get()
	r.peek = peek
	for i := range checks {
		key := checks[i].Key
		p := part{check: &checks[i], entry: s.entry(key), group: s.group(key.Namespace, s.policy.SyncRate, elapsed)}
		p.open(elapsed)
		r.parts = append(r.parts, p)
	}
	if allowed, ok := s.verdictOfViews(r, elapsed); ok {
		s.decideOnCredit(r.parts, allowed, elapsed, d)
		s.end(r)
		return nil
	}

	backlogged := false
	for i := range r.parts {
		p := &r.parts[i]
		p.dropUnused()
		s.hold(p.entry, p.check.Key, p.group)
		backlogged = backlogged || s.backlogged(p.entry)
	}
	for i := 0; i < len(r.parts) && !backlogged; i++ {
		p := &r.parts[i]
		p.call = s.newCall(p.entry, elapsed)
		p.call.Cost = p.check.Units()
		if !peek {
			p.call.ask(p.check)
		}
		r.calls = append(r.calls, &p.call.Call)
	}
	for i := 0; i < len(r.parts) && backlogged; i++ {
		s.tidy(r.parts[i].entry)
	}
	return r
}

// finish takes in the backend's verdict, or decides by the fallback.
func (s *store) finish(r *request, allowed bool, err error, d *limiter.Decision) error {
	s.keys.Lock()
	defer s.keys.Unlock()
	elapsed := s.elapsed()
	for i := range r.parts {
		p := &r.parts[i]
		if p.call != nil {
			s.receive(p.call, elapsed)
		} else {
			p.entry = s.entry(p.check.Key)
			p.group = s.group(p.check.Key.Namespace, s.policy.SyncRate, elapsed)
		}
		if err != nil || r.peek || !p.call.Answered {
			p.open(elapsed)
		}
	}
	fails := err != nil && (s.policy.Fallback == FallbackFail || errors.Is(err, limiter.ErrBusy))
	switch {
	case fails && slices.ContainsFunc(r.parts, part.enforced):
	case err != nil:
		s.fallBack(r, elapsed, d)
		err = nil
	case r.peek:
		describeViews(r.parts, limiter.Remote, d)
	default:
		s.describeAnswers(r.parts, allowed, d)
	}
	s.end(r)
	return err
}

// end tidies up after a request.
func (n *Node) end(r *request) {
	for _, p := range r.parts {
		n.tidy(p.entry)
		if p.call != nil {
			n.recycle(p.call)
		}
	}
	clear(r.parts)
	r.parts = r.parts[:0]
	r.calls = r.calls[:0]
	n.freeRequests.put(r)
}

func (p part) enforced() bool { return !p.check.DryRun }

// open brings the part's counters up to the present.
func (p *part) open(elapsed time.Duration) {
	p.now = p.entry.clock(elapsed)
	changed := p.entry.counters.Open(p.check, p.now)
	if changed {
		p.entry.known = false
	}
}

// dropUnused forgets the empty counters of windows that the check no longer has.
func (p *part) dropUnused() {
	if e := p.entry; e.pending == nil && len(e.counters) > len(p.check.Windows) {
		e.counters = slices.DeleteFunc(e.counters, func(c counter.Counter) bool {
			c.Advance(p.now)
			return c.Used(p.now) == 0 && !slices.ContainsFunc(p.check.Windows, c.SameCounter)
		})
	}
}

// describeViews writes to d what the views say of a request, and changes nothing.
func describeViews(parts []part, source limiter.Source, d *limiter.Decision) {
	counter.Begin(d, false, source, parts[0].now)
	for i, p := range parts {
		p.entry.counters.Describe(d, i, p.check, p.now, counter.Result{})
	}
	d.Allowed = d.RetryAfter == 0
}

// describeAnswers writes the backend's verdict to d. It does not go by the views, which may be newer.
func (n *Node) describeAnswers(parts []part, allowed bool, d *limiter.Decision) {
	counter.Begin(d, allowed, limiter.Remote, parts[0].now)
	for i, p := range parts {
		c := p.call
		if !c.Answered { // its shard could not be reached, and the verdict did not depend on it
			p.entry.counters.Describe(d, i, p.check, p.now, counter.Result{})
			continue
		}
		now := c.Now.Milliseconds()
		d.Now = time.UnixMilli(now)
		n.answer = c.Answer(n.answer[:0])
		n.answer.Describe(d, i, p.check, now, c.Result)
	}
}
