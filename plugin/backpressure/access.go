package backpressure

import (
	"context"
	"errors"
	"math/rand/v2"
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

// An outcome is what became of a request, as metrics and audit records name it.
type outcome string

const (
	allowed     outcome = "allowed"
	delayed     outcome = "delayed" // allowed after waiting for a permit
	shed        outcome = "shed"
	dryRun      outcome = "dry_run"     // it would have been refused
	forbidden   outcome = "forbidden"   // for its identity
	unavailable outcome = "unavailable" // Redis is, and the config is not fault-tolerant
	failed      outcome = "error"
)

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
	outcome outcome // empty unless the request is to be counted
	arrived time.Time

	namespace string
	priority  int
	identity  identity.Identity
	limits    permits.Limits
	decision  permits.Decision
}

// Begin implements [engine.Engine].
func (in *instance) Begin(source facts.Source) engine.Request {
	a := &access{instance: in, arrived: time.Now()}
	a.request.Reset(source, in.names)
	return a
}

// Decide implements [engine.Request]. It waits for a permit itself, so no verdict has a Wait.
func (a *access) Decide(context.Context) (*engine.Verdict, error) {
	var err error
	switch a.outcome, err = a.run(); {
	case errors.Is(err, facts.ErrLater):
		a.outcome = ""
	case err != nil && a.cfg.DryRun:
		err = nil
	}
	return &a.verdict, err
}

// Resume implements [engine.Request].
func (a *access) Resume(context.Context, bool) *engine.Verdict { return &a.verdict }

// End implements [engine.Request].
func (a *access) End() {
	if a.outcome != "" {
		a.metrics.count(a)
	}
}

func (a *access) run() (outcome, error) {
	a.request.Prefetch(a.needs.Always)
	a.namespace, a.priority = a.request.Namespace(), a.lane()
	identities, objection := a.identify()
	if err := a.request.Err(); err != nil {
		return failed, err
	}
	u := a.upstream(a.namespace)
	if objection != nil {
		a.decision.Refusal = byIdentity
		status, message := identity.Answer(objection)
		return a.refuse(forbidden, status, message), nil
	}

	now := time.Now()
	if a.redis != nil {
		u.agree(a.serving, now, a.table(), a.cfg)
	}
	t := ticket{Namespace: a.namespace, Client: clientName(identities[0]), Admitted: now}
	var passes bool
	a.limits, passes = u.admit(now, t.Client, a.priority, a.cfg)
	if !passes {
		a.identity, a.decision.Refusal = identities[0], byBreaker
		return a.refuse(shed, a.cfg.ErrorCode, a.cfg.ErrorMessage), nil
	}

	t.Permits = a.acquire(identities)
	if a.decision.Refusal == "" && u.openedSince(t) { // while it waited
		a.decision.Refusal = byBreaker
	}
	if a.decision.Refusal != "" {
		a.settle(t, result{ending: notSent})
		if a.decision.Refusal == permits.Unavailable {
			return a.refuse(unavailable, http.StatusServiceUnavailable, "Backpressure is unavailable"), nil
		}
		return a.refuse(shed, a.cfg.ErrorCode, a.cfg.ErrorMessage), nil
	}

	a.verdict.Ticket = t.String()
	if a.decision.Queued {
		return delayed, nil
	}
	return allowed, nil
}

func (a *access) lane() int {
	for _, l := range a.cfg.Lanes {
		if (len(l.Groups) == 0 || slices.ContainsFunc(l.Groups, a.request.Consumer().InGroup)) &&
			(len(l.Routes) == 0 || slices.ContainsFunc(l.Routes, a.request.OnRoute)) {
			return l.Priority
		}
	}
	return a.cfg.Priority
}

// identify returns whose permits the request needs. An error is a reason to refuse it outright.
func (a *access) identify() ([]identity.Identity, error) {
	if len(a.cfg.Identity.By) == 0 {
		return []identity.Identity{{}}, nil
	}
	resolver := identity.Resolver{Request: &a.request, RejectMissing: a.cfg.RejectMissing}
	return resolver.Resolve(&a.cfg.Identity, nil)
}

// acquire takes a permit for each identity, and returns those that it got before any refusal.
func (a *access) acquire(identities []identity.Identity) (granted []permits.Permit) {
	for _, a.identity = range identities {
		r := permits.Request{
			Key:      a.key(),
			Limits:   a.limits,
			Priority: a.priority,
			Hold:     a.cfg.MaxHold,
		}
		if !a.cfg.DryRun && len(granted) == 0 { // nobody waits with a permit in hand
			r.Wait = a.cfg.MaxWait
			if a.priority > 0 {
				r.PriorityWait = a.cfg.PriorityWait
			}
		}
		if a.decision = a.table().Acquire(a.serving, r); a.decision.Refusal != "" {
			break
		}
		granted = append(granted, a.decision.Permit)
	}
	return granted
}

// clientName names an identity to the breaker.
func clientName(who identity.Identity) string {
	if who.Kind == "" {
		return everybody
	}
	return limiter.Digest(who.Kind + ":" + who.Value)
}

// key names the permits of the present identity. The ticket carries it as JSON, which would change
// bytes that are not UTF-8, and then the permit could not be released.
func (a *access) key() limiter.Key {
	key := limiter.Key{Namespace: a.namespace, Kind: a.identity.Kind, Value: a.identity.Value}
	if !utf8.ValidString(key.Value) {
		key.Value = limiter.Digest(key.Value)
	}
	return key
}

// refuse records a refusal and, except in a dry run, carries it out.
func (a *access) refuse(result outcome, status int, message string) outcome {
	var retryAfter int64
	if result != forbidden {
		retryAfter = a.cfg.RetryAfter + rand.Int64N(a.cfg.RetryJitterMax+1)
	}
	if a.cfg.DryRun {
		a.audit(dryRun, retryAfter)
		return dryRun
	}
	a.audit(result, retryAfter)
	if retryAfter > 0 {
		a.verdict.Headers.Number("Retry-After", retryAfter)
	}
	a.verdict.Refuse(a.request.Source, status, message)
	return result
}

func (a *access) audit(result outcome, retryAfter int64) {
	waited := time.Since(a.arrived)
	record := &a.verdict.Audit
	record.Begin(auditKey, a.request.Source, string(result), a.namespace)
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
