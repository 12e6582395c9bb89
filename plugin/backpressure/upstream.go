package backpressure

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"rate-limiting-go/limiter/concurrency/adaptive"
	"rate-limiting-go/limiter/concurrency/breaker"
	"rate-limiting-go/limiter/concurrency/permits"
)

// How often a node with traffic exchanges its limit with the others, with and without a latency_target.
const (
	agreeOnScale = 50 * time.Millisecond
	agreeOnNodes = time.Second
)

// everybody is the one client of a config that does not tell clients apart.
const everybody = adaptive.Everybody

// An upstream is what this node knows of whatever is behind one namespace.
type upstream struct {
	namespace string
	log       *slog.Logger

	mu          sync.Mutex
	cfg         *Config // of the latest request, for the metrics
	controllers *adaptive.Group
	breakers    breaker.Group
	slowest     time.Duration // the longest latency seen; each answer lowers it by 1%

	agreed    permits.Agreement
	agreeing  bool
	nextAgree time.Time
}

func newUpstream(namespace string, cfg *Config, log *slog.Logger) *upstream {
	return &upstream{
		namespace: namespace, log: log, cfg: cfg,
		controllers: adaptive.NewGroup(), agreed: permits.Agreement{Scale: 1, Nodes: 1},
	}
}

// admit returns a client's limits, and whether the breaker lets its request through.
func (u *upstream) admit(now time.Time, client string, priority int, cfg *Config) (permits.Limits, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cfg = cfg
	if cfg.Breaker == nil {
		return u.limits(client), true
	}
	return u.limits(client), u.breakers.Admit(now, client, priority, *cfg.Breaker)
}

// openedSince reports whether the breaker has opened on a request since it admitted it.
func (u *upstream) openedSince(t ticket) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.cfg.Breaker != nil && u.breakers.OpenedSince(t.Admitted, t.Client)
}

func (u *upstream) limits(client string) permits.Limits {
	cfg := u.cfg
	concurrent := cfg.Concurrency.Max
	if cfg.adapts() {
		concurrent = u.controllers.Limit(client, cfg.Concurrency)
	}
	return permits.Limits{
		Concurrent:    concurrent,
		Rate:          cfg.MaxRate * float64(concurrent) / float64(cfg.Concurrency.Max),
		Queue:         cfg.MaxQueue,
		FaultTolerant: cfg.FaultTolerant,
		Nodes:         u.agreed.Nodes,
	}
}

// status returns the limits and the breaker's state that all clients share.
func (u *upstream) status(now time.Time) (permits.Limits, breaker.State) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.limits(everybody), u.state(now, u.cfg)
}

// state returns the state of the breaker that all clients share.
func (u *upstream) state(now time.Time, cfg *Config) breaker.State {
	if cfg.Breaker == nil {
		return breaker.Closed
	}
	return u.breakers.State(now, everybody, *cfg.Breaker)
}

// learn takes the result of an admitted request. It returns how much longer the upstream may be working on it.
func (u *upstream) learn(now time.Time, t ticket, r result, cfg *Config) time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	if cfg.Breaker != nil {
		u.informBreaker(now, t, r, cfg)
	}
	if r.ending == answered {
		u.slowest = max(r.latency, u.slowest-u.slowest/100, time.Millisecond)
	}

	// A quick failure or abort is no sign of health, but a slow one is a sign of overload.
	if cfg.adapts() && (r.ending == answered || r.latency > cfg.Concurrency.Target) {
		u.controllers.Observe(now, t.Client, r.latency, cfg.Concurrency)
	}

	switch {
	case !r.abandoned():
		return 0
	case u.slowest == 0:
		return cfg.AbortGrace
	}
	// It takes as long as the slowest answers do or, if it has outlasted those, as long again.
	return min(max(u.slowest, r.latency), cfg.AbortGrace)
}

func (u *upstream) informBreaker(now time.Time, t ticket, r result, cfg *Config) {
	wasOpen := u.state(now, cfg) == breaker.Open
	switch {
	case r.ending == notSent:
		u.breakers.Unused(t.Admitted, t.Client)
	case r.ending == answered:
		u.breakers.Succeeded(now, t.Admitted, t.Client, *cfg.Breaker)
	case r.failure():
		u.breakers.Failed(now, t.Admitted, t.Client, *cfg.Breaker)
	}

	isOpen := u.state(now, cfg) == breaker.Open
	switch {
	case isOpen && !wasOpen:
		u.log.Warn("the upstream is failing, so the breaker has opened",
			"namespace", u.namespace, "dry_run", cfg.DryRun)
	case wasOpen && !isOpen:
		u.log.Info("the upstream has answered a probe, so traffic is returning", "namespace", u.namespace)
	}
}

// agree exchanges the shared adaptive limit with the other nodes and counts them, in the background, if that is due.
func (u *upstream) agree(now time.Time, table *permits.Table, cfg *Config) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.agreeing || now.Before(u.nextAgree) {
		return
	}
	u.agreeing = true
	u.nextAgree = now.Add(agreeOnNodes)
	if cfg.adapts() {
		u.nextAgree = now.Add(agreeOnScale)
	}
	last := u.agreed.Scale
	proposed := u.controllers.Shared.Scale()
	go func() {
		agreed, err := table.Agree(context.Background(), u.namespace, last, proposed)
		u.mu.Lock()
		defer u.mu.Unlock()
		u.agreeing = false
		if err != nil { // the pool reports it, and this node goes on by itself
			return
		}
		u.agreed = agreed
		if agreed.Scale != proposed {
			u.controllers.Shared.Adopt(time.Now(), agreed.Scale)
		}
	}()
}
