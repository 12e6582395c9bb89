package backpressure

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
)

// shed is the outcome of a request that was refused to spare the upstream.
const shed engine.Outcome = "shed"

// The reasons for a refusal, besides those of package permits.
const (
	byBreaker  permits.Refusal = "breaker"
	byIdentity permits.Refusal = "identity"
)

// auditKey is where a refusal's record appears in what Kong's logging plugins deliver.
const auditKey = "backpressure"

// An access is one request's passage through the access phase.
type access struct {
	*instance
	request identity.Request
	verdict engine.Verdict
	outcome engine.Outcome // empty unless the request is to be counted
	arrived time.Time

	namespace   string
	priority    int
	identities  []identity.Identity // it needs a permit for each
	identityErr error               // a reason to refuse it outright

	ticket   ticket
	limits   permits.Limits
	waiter   *permits.Waiter   // while it waits for its first permit
	identity identity.Identity // whose permit it last asked for
	decision permits.Decision  // about that permit
}

// Begin implements [engine.Engine].
func (in *instance) Begin(source facts.Source) engine.Request {
	a := &access{instance: in, arrived: time.Now()}
	a.request.Reset(source, in.names)
	a.request.Prefetch(a.needs.Always)
	a.namespace = a.request.Namespace()
	a.priority = a.lane()
	a.identities, a.identityErr = a.identify()
	return a
}

// Decide implements [engine.Request].
func (a *access) Decide(ctx context.Context) (*engine.Verdict, error) {
	if err := a.request.Err(); err != nil {
		return a.fail(err)
	}
	u := a.upstream(a.namespace)
	if a.identityErr != nil {
		a.decision.Refusal = byIdentity
		status, message := identity.Answer(a.identityErr)
		a.refuse(engine.Forbidden, engine.Refusal{Status: status, Message: message})
		return &a.verdict, nil
	}

	now := time.Now()
	if a.redis != nil {
		u.agree(now, a.table(), a.cfg)
	}
	a.identity = a.identities[0]
	a.ticket = ticket{Namespace: a.namespace, Client: clientName(a.identity), Admitted: now}
	var passes bool
	a.limits, passes = u.admit(now, a.ticket.Client, a.priority, a.cfg)
	if !passes {
		a.decision.Refusal = byBreaker
		a.refuseForLoad()
		return &a.verdict, nil
	}

	a.waiter = a.table().Enter(a.firstRequest())
	select {
	case <-a.waiter.Done():
		return a.Resume(ctx, true), nil
	default:
		a.outcome = engine.Abandoned // unless it is resumed
		a.verdict.Ready = a.waiter.Done()
		a.verdict.Wait = max(a.cfg.MaxWait, a.cfg.PriorityWait) + time.Second // the queue's own timeout comes first
		return &a.verdict, nil
	}
}

func (a *access) fail(err error) (*engine.Verdict, error) {
	if errors.Is(err, facts.ErrLater) { // it is counted when it comes again
		return nil, err
	}
	a.outcome = engine.Failed
	if a.cfg.DryRun {
		return &a.verdict, nil
	}
	return nil, err
}

// Resume implements [engine.Request].
func (a *access) Resume(ctx context.Context, _ bool) *engine.Verdict {
	a.verdict.Reset()
	a.leaveQueue()
	for _, who := range a.identities[1:] { // nobody waits with a permit in hand
		if a.decision.Refusal == "" {
			a.identity = who
			a.accept(a.table().Acquire(ctx, a.permitRequest()))
		}
	}
	if a.decision.Refusal == "" && a.upstream(a.namespace).openedSince(a.ticket) { // while it waited
		a.decision.Refusal = byBreaker
	}
	if a.decision.Refusal != "" {
		a.settle(a.ticket, result{ending: notSent})
		a.refuseForLoad()
		return &a.verdict
	}

	a.verdict.Ticket = a.ticket.String()
	a.outcome = engine.Allowed
	if a.decision.Queued {
		a.outcome = engine.Delayed
	}
	return &a.verdict
}

// End implements [engine.Request].
func (a *access) End() {
	if a.waiter != nil { // its client has left
		a.leaveQueue()
		a.settle(a.ticket, result{ending: notSent})
		a.decision.Refusal = ""
	}
	if a.outcome != "" {
		a.metrics.count(a)
	}
}

func (a *access) lane() int {
	for _, l := range a.cfg.Lanes {
		inGroup := len(l.Groups) == 0 || a.request.Consumer().InAnyGroup(l.Groups)
		onRoute := len(l.Routes) == 0 || slices.ContainsFunc(l.Routes, a.request.OnRoute)
		if inGroup && onRoute {
			return l.Priority
		}
	}
	return a.cfg.Priority
}

func (a *access) identify() ([]identity.Identity, error) {
	if len(a.cfg.Identity.By) == 0 {
		return []identity.Identity{{}}, nil
	}
	resolver := identity.Resolver{Request: &a.request, RejectMissing: a.cfg.RejectMissing}
	return resolver.Resolve(&a.cfg.Identity, nil)
}

// clientName names an identity to the breaker and the adaptive limit.
func clientName(who identity.Identity) string {
	if who.Kind == "" || who == identity.OfGlobal() {
		return everybody
	}
	return limiter.Digest(who.Kind + ":" + who.Value)
}

// permitRequest asks for a permit of the present identity, if one is free at once.
func (a *access) permitRequest() permits.Request {
	key := limiter.Key{Namespace: a.namespace, Kind: a.identity.Kind, Value: a.identity.Value}
	if !utf8.ValidString(key.Value) { // the ticket's JSON would change it, and the permit could not be released
		key.Value = limiter.Digest(key.Value)
	}
	return permits.Request{Key: key, Limits: a.limits, Priority: a.priority, Hold: a.cfg.MaxHold}
}

// firstRequest is permitRequest for the one permit that the request may wait for.
func (a *access) firstRequest() permits.Request {
	r := a.permitRequest()
	if a.cfg.DryRun {
		return r
	}
	r.Wait = a.cfg.MaxWait
	if a.priority > 0 {
		r.PriorityWait = a.cfg.PriorityWait
	}
	return r
}

func (a *access) leaveQueue() {
	a.accept(a.waiter.Leave())
	a.waiter = nil
}

// accept notes a decision, and puts its permit on the ticket.
func (a *access) accept(d permits.Decision) {
	a.decision = d
	if d.Refusal == "" {
		a.ticket.Permits = append(a.ticket.Permits, d.Permit)
	}
}

// refuseForLoad refuses a request that the breaker has stopped, or that got no permit.
func (a *access) refuseForLoad() {
	wait := engine.Jitter(a.cfg.RetryAfter, a.cfg.RetryJitterMax)
	if a.decision.Refusal == permits.Unavailable {
		const status, message = http.StatusServiceUnavailable, "Backpressure is unavailable"
		a.refuse(engine.Unavailable, engine.Refusal{Status: status, Message: message, RetryAfter: wait})
		return
	}
	a.refuse(shed, engine.Refusal{Status: a.cfg.ErrorCode, Message: a.cfg.ErrorMessage, RetryAfter: wait})
}

// refuse records a refusal and, except in a dry run, carries it out.
func (a *access) refuse(outcome engine.Outcome, refusal engine.Refusal) {
	if a.cfg.DryRun {
		a.outcome = engine.DryRun
	} else {
		a.outcome = outcome
		a.verdict.Deny(a.request.Source, refusal)
	}
	a.audit(refusal.RetryAfter)
}

func (a *access) audit(retryAfter int64) {
	waited := time.Since(a.arrived)
	record := &a.verdict.Audit
	record.Begin(auditKey, a.request.Source, string(a.outcome), a.namespace)
	record.Text("reason", string(a.decision.Refusal))
	record.Number("priority", int64(a.priority))
	if a.decision.Refusal != byIdentity {
		record.Text("identifier", a.identity.Kind)
		record.Text("identity", a.identity.Shown)
		record.Number("limit", int64(a.limits.Concurrent))
		record.Number("waited", waited.Milliseconds())
		record.Number("retry_after", retryAfter)
		record.Text("source", a.decision.Source.String())
	}
}
