package ratelimit

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/server"
)

const (
	// The series of a namespace that has had no request for between one and two intervals are dropped.
	namespaceSweepInterval = time.Hour

	// maxWatched bounds the labels that consumers' watch: tags can add.
	maxWatched = 200
)

// metrics count requests. No label holds a client's identity, or anything that a client chooses.
type metrics struct {
	decisions, quotaRefusals, watched *prometheus.CounterVec
	bans, banned                      *prometheus.CounterVec
	replies, replyCost, estimatedCost *prometheus.CounterVec
	fallbacks, badTags                *prometheus.CounterVec
	failures                          *prometheus.CounterVec
	duration                          prometheus.Histogram

	namespaces engine.IdleMap[string, *series]

	mu     sync.Mutex
	labels map[string]bool
}

func newMetrics(env *server.Env, state *collector) *metrics {
	env.Metrics.MustRegister(state)
	with := promauto.With(env.Metrics)
	var byNamespace []*prometheus.CounterVec
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help},
			append([]string{"namespace"}, labels...))
		byNamespace = append(byNamespace, vec)
		return vec
	}
	m := &metrics{
		decisions: counter(
			"decisions_total",
			"Requests, by what became of them and what that rested on.",
			"outcome",
			"source",
		),
		quotaRefusals: counter("quota_refusals_total", "Requests refused by a window of a day or longer."),
		watched: counter(
			"watched_refusals_total",
			"Refusals, real or dry-run, of consumers tagged watch:LABEL.",
			"watch",
		),
		bans:   counter("bans_total", "Bans that have started, real or dry-run."),
		banned: counter("banned_requests_total", "Refusals, real or dry-run, of clients that are banned."),
		replies: counter(
			"replies_total",
			"Replies settled in a limit with on_reply, by where the cost came from.",
			"cost",
		),
		replyCost: counter("reply_cost_total", "What those replies cost, in the limit's units.", "rule"),
		estimatedCost: counter("estimated_cost_total",
			"The part of reply_cost_total that no upstream reported: estimates, and reserves that stood.", "rule"),
		fallbacks: counter("identifier_fallbacks_total",
			"Requests that lacked an identifier, and were counted by their consumer, credential or address instead."),
		badTags: counter(
			"ignored_tags_total",
			"Requests whose consumer has a limit:, billing-day: or tz: tag that cannot be used.",
		),
		failures: counter("expression_failures_total",
			"Expressions that failed or gave null, so that the static field applied.", "rule", "field", "reason"),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "decision_duration_seconds",
			Help:    "Time to decide a request, with any wait for Redis and without any hold.",
			Buckets: server.LatencyBuckets,
		}),
		labels: map[string]bool{},
	}
	env.Every(namespaceSweepInterval, func() {
		for _, s := range m.namespaces.Sweep(nil) {
			for _, vec := range byNamespace {
				vec.DeletePartialMatch(prometheus.Labels{"namespace": s.namespace})
			}
		}
	})
	return m
}

// count counts a request that has ended.
func (m *metrics) count(r *Request) {
	all := m.namespaces.GetOrMake(r.Namespace, func() *series { return m.introduce(r) })
	source := noSource
	if r.Decided {
		source = r.Decision.Source
	}
	if r.Outcome == Allowed && r.Decided {
		all.allowed[source]().Inc()
	} else {
		m.decisions.WithLabelValues(r.Namespace, string(r.Outcome), sourceLabel(source)).Inc()
	}
	if r.deciding > 0 {
		m.duration.Observe(r.deciding.Seconds())
	}
	if len(r.Plan.Fallbacks) > 0 {
		m.fallbacks.WithLabelValues(r.Namespace).Inc()
	}
	if len(r.Plan.BadTags) > 0 {
		m.badTags.WithLabelValues(r.Namespace).Inc()
	}
	for _, f := range r.Plan.Failures {
		m.countFailure(r.Namespace, f.Limit.Name, f.Field, f.Err)
	}
	if r.refused {
		m.countRefusal(r)
	}
}

// countFailure counts an expression that has failed.
func (m *metrics) countFailure(namespace, rule, field string, err error) {
	reason := "error"
	if errors.Is(err, expression.ErrNull) {
		reason = "null"
	}
	m.failures.WithLabelValues(namespace, rule, field, reason).Inc()
}

func (m *metrics) countRefusal(r *Request) {
	m.watch(r.Namespace, r.Facts.Consumer())
	if r.Refuser == nil {
		return
	}
	if r.Outcome == Limited && r.Refuser.Size >= limiter.Day {
		m.quotaRefusals.WithLabelValues(r.Namespace).Inc()
	}
	if slices.ContainsFunc(r.Decision.Windows, func(s limiter.Status) bool { return s.Ban > 0 }) {
		m.banned.WithLabelValues(r.Namespace).Inc()
	}
}

// settle counts what a reply cost in one limit.
func (m *metrics) settle(s Settlement) {
	m.replyCost.WithLabelValues(s.Key.Namespace, s.Key.Rule).Add(float64(s.Cost))
	m.replies.WithLabelValues(s.Key.Namespace, string(s.Basis)).Inc()
	if s.Failure != nil {
		m.countFailure(s.Key.Namespace, s.Key.Rule, "reply_cost", s.Failure)
	}
	if s.Basis.isGuess() {
		m.estimatedCost.WithLabelValues(s.Key.Namespace, s.Key.Rule).Add(float64(s.Cost))
	}
}

// noSource stands for the source of a request that no counter decided.
const noSource = limiter.Fallback + 1

func sourceLabel(s limiter.Source) string {
	if s == noSource {
		return "none"
	}
	return s.String()
}

// series are those of one namespace that most requests count in, kept to spare them a look-up by labels.
type series struct {
	namespace string
	allowed   [noSource]func() prometheus.Counter
}

// introduce starts a namespace's refusals at 0, because rate() misses the first sample of a series.
func (m *metrics) introduce(r *Request) *series {
	s := &series{namespace: r.Namespace}
	m.decisions.WithLabelValues(s.namespace, string(Limited), limiter.Local.String())
	if r.engine.cfg.Redis != nil {
		m.decisions.WithLabelValues(s.namespace, string(Limited), limiter.Remote.String())
	}
	m.quotaRefusals.WithLabelValues(s.namespace)
	if slices.ContainsFunc(r.engine.cfg.Limits, func(l *config.Limit) bool { return l.Ban > 0 }) {
		m.bans.WithLabelValues(s.namespace)
	}
	for source := range noSource {
		s.allowed[source] = sync.OnceValue(func() prometheus.Counter {
			return m.decisions.WithLabelValues(s.namespace, string(Allowed), source.String())
		})
	}
	return s
}

// watch counts a refusal if the operator has tagged its consumer.
func (m *metrics) watch(namespace string, c identity.Consumer) {
	label := strings.Clone(c.FirstTag("watch:")) // it is kept, and was part of a longer string
	if label == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.labels[label] && len(m.labels) >= maxWatched {
		label = "other"
	}
	m.labels[label] = true
	m.watched.WithLabelValues(namespace, label).Inc()
}
