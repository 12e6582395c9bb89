package ratelimit

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
)

// An Outcome is what became of a request, as metrics and audit records name it.
type Outcome = engine.Outcome

// The outcomes.
const (
	Allowed     = engine.Allowed
	Delayed     = engine.Delayed
	DryRun      = engine.DryRun
	Forbidden   = engine.Forbidden
	Unavailable = engine.Unavailable
	Abandoned   = engine.Abandoned
	Failed      = engine.Failed

	Limited  Outcome = "limited"
	Bypassed Outcome = "bypassed"
	Usage    Outcome = "usage" // answered with its caller's counts
)

// outageRetryAfter is the longest that a recovered Redis goes unnoticed.
const outageRetryAfter = 2 * time.Second

// A Request is an [engine.Request]. Its exported fields tell how the verdict came about, until End.
type Request struct {
	progress

	// These keep their memory from one request to the next.
	Facts      identity.Request
	Plan       Plan
	Decision   limiter.Decision
	verdict    engine.Verdict
	thresholds []limiter.Status // the windows that have told it of a threshold, over all its tries
	ticket     []byte
}

// progress is how far a request has got.
type progress struct {
	Namespace string
	Decided   bool // Decision is about this request
	Outcome   Outcome
	Refuser   *limiter.Status // the window of Decision that refused it, or would have in a dry run

	engine    *Engine
	objection error // why the request is refused before it is counted, if it is
	hold      hold
	deciding  time.Duration // the time spent in the store
	refused   bool          // or would have been, in a dry run
	takenAt   time.Time     // the time of Decision, before any hold
}

var requests = sync.Pool{New: func() any { return new(Request) }}

// Begin implements [engine.Engine]. It returns a [*Request].
func (e *Engine) Begin(source facts.Source) engine.Request {
	r := requests.Get().(*Request)
	r.progress = progress{engine: e, Outcome: Failed}
	r.thresholds = r.thresholds[:0]
	r.Facts.Reset(source, e.planner.names)
	r.verdict.Reset()
	r.plan()
	return r
}

// plan does all the reading that deciding takes. The request's body cannot be read later.
func (r *Request) plan() {
	defer r.Facts.ForgetBody()
	r.Facts.Prefetch(r.engine.needs.Always)
	r.objection = r.engine.planner.fill(&r.Plan, &r.Facts)
	r.Namespace = r.Plan.Namespace
	if name := r.engine.cfg.Bypass.HeaderName; name != "" && r.Facts.Get(facts.Header(name)) != "" {
		r.verdict.Withhold = append(r.verdict.Withhold, name) // right or wrong, it may be close to the secret
	}
}

// End implements [engine.Request].
func (r *Request) End() {
	r.leaveQueue()
	if observe := r.engine.Observe; observe != nil && r.Outcome != "" {
		observe(r)
	}
	requests.Put(r)
}

// Decide implements [engine.Request].
func (r *Request) Decide(ctx context.Context) (*engine.Verdict, error) {
	cfg := r.engine.cfg
	switch err := r.Facts.Err(); {
	case errors.Is(err, facts.ErrLater):
		r.Outcome = "" // it is counted when it comes again
		return nil, err
	case err != nil && !cfg.DryRun:
		return nil, err
	case err != nil: // a dry run fails no request
	case r.Plan.Usage && r.objection == nil:
		r.reportUsage(ctx)
	case r.Plan.Bypassed:
		r.Outcome = Bypassed
	case r.objection != nil:
		status, message := identity.Answer(r.objection)
		r.refuse(Forbidden, status, message, 0)
	case len(r.Plan.Checks) == 0: // it meets no limit's conditions
		r.Outcome = Bypassed
	default:
		r.try(ctx)
	}
	return &r.verdict, nil
}

// take puts checks to the store.
func (r *Request) take(ctx context.Context, checks []limiter.Check) {
	start := time.Now()
	err := r.engine.Store().Take(ctx, checks, &r.Decision)
	r.deciding += time.Since(start)
	r.Decided = err == nil
	r.takenAt = r.Decision.Now
	if !r.Decided {
		return
	}
	for i := range r.Decision.Windows {
		if s := &r.Decision.Windows[i]; s.Threshold > 0 {
			r.thresholds = append(r.thresholds, *s)
		}
	}
}

// conclude makes the last decision the verdict.
func (r *Request) conclude() {
	r.leaveQueue()
	if !r.Decided {
		r.refuseAsUnavailable()
		return
	}
	d := &r.Decision
	r.engine.headers.write(&r.verdict.Headers, d)
	if !d.Allowed {
		r.Refuser = d.Tightest()
		limit := r.Plan.Charges[r.Refuser.Check].Limit
		r.refuse(Limited, limit.ErrorCode, limit.ErrorMessage, max(d.RetryAfter, time.Second))
		return
	}

	r.issueTicket()
	r.Outcome = Allowed
	if r.hold.happened {
		r.Outcome = Delayed
	}
	wouldRefuse := func(s limiter.Status) bool { return s.Wait > 0 } // only a rule's dry run can, by now
	if i := slices.IndexFunc(d.Windows, wouldRefuse); i >= 0 {
		r.Outcome = DryRun
		r.Refuser = &d.Windows[i]
		r.refused = true
		r.audit(Limited, seconds(r.Refuser.Wait))
	} else if len(r.thresholds) > 0 {
		r.audit(thresholdReached, 0)
	}
}

func (r *Request) refuseAsUnavailable() {
	r.refuse(Unavailable, http.StatusServiceUnavailable, "Rate limiting is unavailable", outageRetryAfter)
}

// refuse records a refusal and, except in a dry run, carries it out.
func (r *Request) refuse(why Outcome, status int, message string, retryAfter time.Duration) {
	cfg := r.engine.cfg
	r.Outcome = why
	r.refused = true
	if cfg.DryRun {
		r.Outcome = DryRun
	}
	refusal := engine.Refusal{Status: status, Message: message, ErrorType: r.Plan.call.errorType(why, status)}
	if retryAfter > 0 && retryAfter != limiter.Never {
		refusal.RetryAfter = engine.Jitter(seconds(retryAfter), int64(cfg.RetryJitterMax))
	}
	r.audit(why, refusal.RetryAfter)
	if !cfg.DryRun {
		r.verdict.Deny(r.Facts.Source, refusal)
	}
}

// seconds rounds d up. [limiter.Never] is 0, which stands for no wait to tell of.
func seconds(d time.Duration) int64 {
	if d == limiter.Never {
		return 0
	}
	return int64((d + time.Second - 1) / time.Second)
}
