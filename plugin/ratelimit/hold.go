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
	cfg := r.engine.cfg
	if cfg.DryRun {
		r.take(ctx, r.Plan.Checks)
		r.conclude()
		return
	}

	// A request that is tried several times is penalised once, and only if it is refused in the end.
	r.takeInTurn(ctx, cfg.Throttling == nil)
	if cfg.Throttling != nil && r.Decided && !r.Decision.Allowed && r.Decision.Tightest().Ban == 0 {
		if r.throttle() {
			return
		}
		if cfg.Penalty {
			r.takeInTurn(ctx, true)
		}
	}
	if r.Decided && r.Decision.Delay > 0 {
		r.wait(r.Decision.Delay)
		return
	}
	r.conclude()
}

// throttle holds a refused request for another try, and reports false if it gets none.
func (r *Request) throttle() bool {
	throttling := r.engine.cfg.Throttling
	if r.hold.retries >= throttling.RetryTimes || r.Decision.RetryAfter == limiter.Never {
		return false
	}
	counter := r.Plan.Checks[r.Decision.Tightest().Check].Key
	if !r.joinThrottled(counter, throttling.QueueLimit) {
		return false
	}
	r.hold.retries++
	r.wait(throttling.Interval)
	return true
}

func (r *Request) wait(d time.Duration) {
	r.verdict.Wait = d
	r.hold.happened = true
	r.Outcome = Abandoned // unless it is resumed
}

// Resume implements [engine.Request].
func (r *Request) Resume(ctx context.Context, waited bool) *engine.Verdict {
	r.verdict.Wait = 0
	if r.Decision.Allowed {
		r.endTurn(waited)
		return &r.verdict
	}

	if !waited {
		r.hold.retries = r.engine.cfg.Throttling.RetryTimes
	}
	r.try(ctx)
	if !waited && r.verdict.Wait > 0 { // it got a turn in a leaky bucket, and cannot wait for that either
		return r.Resume(ctx, false)
	}
	return &r.verdict
}

// endTurn concludes a request that has been waiting for its turn in a leaky bucket.
func (r *Request) endTurn(waited bool) {
	d := &r.Decision
	if waited {
		d.Now = d.Now.Add(d.Delay)
		for i := range d.Windows {
			d.Windows[i].Reset = max(d.Windows[i].Reset-d.Delay, 0)
		}
	} else { // letting every queue go at once is the burst that the bucket is there to prevent
		d.Allowed = false
		d.RetryAfter = d.Delay
	}
	r.conclude()
}

// takeInTurn takes, and accepts a later turn in a leaky bucket only if the request has a place to wait
// in. A turn that has been given cannot be handed back, so the place is found first.
func (r *Request) takeInTurn(ctx context.Context, mayPenalize bool) {
	checks := r.Plan.Checks
	mayDelay := slices.ContainsFunc(checks, func(c limiter.Check) bool { return delays(c.Windows[0]) })
	mustNotWait := mayDelay && !r.join()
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
