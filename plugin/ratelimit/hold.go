package ratelimit

import (
	"context"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
)

// A hold is how far a request has got with waiting. It waits either for its turn in a leaky bucket,
// which has admitted it, or for another try after throttling has taken up its refusal.
type hold struct {
	placed      bool         // it has one of the places in Queues
	throttledBy *limiter.Key // the counter whose queue it is in, if any
	happened    bool
	retries     int
}

// try decides the request once, and gives the verdict a Wait if that is not the end of it.
func (r *Request) try(ctx context.Context) {
	cfg, d := r.engine.cfg, &r.Decision
	if cfg.DryRun {
		r.take(ctx, r.Plan.Checks)
		r.conclude()
		return
	}

	// A request that is tried several times is penalised once, and only if it is refused in the end.
	r.takeInTurn(ctx, cfg.Throttling == nil)
	if t := cfg.Throttling; t != nil && r.Decided && !d.Allowed {
		if s := d.Tightest(); s.Ban == 0 && r.hold.retries < t.RetryTimes && r.joinThrottled(r.Plan.Checks[s.Check].Key, t.QueueLimit) {
			r.hold.retries++
			r.wait(t.Interval)
			return
		}
		if cfg.Penalty && d.Tightest().Ban == 0 {
			r.takeInTurn(ctx, true)
		}
	}
	if r.Decided && d.Delay > 0 {
		r.wait(d.Delay)
		return
	}
	r.conclude()
}

func (r *Request) wait(d time.Duration) {
	r.verdict.Wait, r.hold.happened, r.Outcome = d, true, Abandoned // unless it is resumed
}

// Resume implements [engine.Request].
func (r *Request) Resume(ctx context.Context, waited bool) *engine.Verdict {
	r.verdict.Wait = 0
	if !r.Decision.Allowed {
		if !waited {
			r.hold.retries = r.engine.cfg.Throttling.RetryTimes
		}
		if r.try(ctx); waited || r.verdict.Wait == 0 {
			return &r.verdict
		}
		return r.Resume(ctx, false)
	}

	if d := &r.Decision; waited {
		d.Now = d.Now.Add(d.Delay)
		for i := range d.Windows {
			d.Windows[i].Reset = max(d.Windows[i].Reset-d.Delay, 0)
		}
	} else { // letting every queue go at once is the burst that the bucket is there to prevent
		d.Allowed, d.RetryAfter = false, d.Delay
	}
	r.conclude()
	return &r.verdict
}

// takeInTurn takes, and accepts a later turn in a leaky bucket only if the request has a place to wait
// in. A turn that has been given cannot be handed back, so the place is found first.
func (r *Request) takeInTurn(ctx context.Context, mayPenalize bool) {
	checks := r.Plan.Checks
	mustNotWait := slices.ContainsFunc(checks, func(c limiter.Check) bool { return delays(c.Windows[0]) }) && !r.join()
	if mustNotWait || !mayPenalize {
		checks = slices.Clone(checks)
		for i := range checks {
			checks[i].Penalty = checks[i].Penalty && mayPenalize
			if mustNotWait && delays(checks[i].Windows[0]) {
				checks[i].Windows = withoutQueue(checks[i].Windows)
			}
		}
	}
	r.take(ctx, checks)
}

// delays reports whether w may admit a request for later. All windows of a check have one algorithm.
func delays(w limiter.Window) bool { return w.Algorithm == limiter.LeakyBucket }

func withoutQueue(buckets []limiter.Window) []limiter.Window {
	buckets = slices.Clone(buckets)
	for i := range buckets {
		buckets[i].Burst = 0
	}
	return buckets
}

// MaxWait implements [engine.Engine].
func (e *Engine) MaxWait() time.Duration {
	if e.cfg.Redis == nil {
		return 0
	}
	return e.cfg.Redis.MaxWait()
}
