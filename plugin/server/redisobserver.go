package server

import (
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"rate-limiting-go/limiter/redisconn"
)

// LatencyBuckets suit anything from a decision in memory to a Redis timeout, in seconds.
var LatencyBuckets = []float64{.00001, .00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 2.5}

// failureLogInterval is the least time between two log lines about calls that fail by themselves.
const failureLogInterval = 10 * time.Second

type redisMetrics struct {
	log      *slog.Logger
	calls    *prometheus.CounterVec
	errors   *prometheus.CounterVec
	duration *prometheus.HistogramVec
	degraded *prometheus.GaugeVec

	mu        sync.Mutex
	observers map[*redisObserver]bool
}

func newRedisMetrics(env *Env) *redisMetrics {
	with := promauto.With(env.Metrics)
	return &redisMetrics{
		log: env.Log,
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "redis_calls_total", Help: "Script calls sent to Redis.",
		}, []string{"redis", "script"}),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "redis_errors_total", Help: "Script calls that failed, or that an open circuit breaker held back.",
		}, []string{"redis", "cause"}),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "redis_duration_seconds",
			Help:    "Round trips to Redis, each a pipeline of calls.",
			Buckets: LatencyBuckets,
		}, []string{"redis"}),
		degraded: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "degraded", Help: "1 while Redis, or one of a Cluster's primaries, is unreachable or slow.",
		}, []string{"redis"}),
		observers: map[*redisObserver]bool{},
	}
}

// A redisObserver is the [redisconn.Observer] of one client. Clients that differ only in credentials or
// timeouts have the same name, and share their series.
type redisObserver struct {
	*redisMetrics
	name string

	// The series that every pipeline touches, so that it looks up no labels.
	roundTrips prometheus.Observer
	callsOf    sync.Map // by script name, a prometheus.Counter
	errorsOf   sync.Map // by cause, a prometheus.Counter

	failureLog rate.Sometimes

	down    map[string]time.Time // servers, and since when
	dormant bool                 // no request uses the client, so its outage degrades nothing
}

func (m *redisMetrics) observe(name string) *redisObserver {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &redisObserver{
		redisMetrics: m,
		name:         name,
		down:         map[string]time.Time{},
		roundTrips:   m.duration.WithLabelValues(name),
	}
	o.failureLog.Interval = failureLogInterval
	m.observers[o] = true
	o.errors.WithLabelValues(name, string(redisconn.CauseConnection)) // so that rates start from 0
	o.errors.WithLabelValues(name, string(redisconn.CauseTimeout))
	o.update()
	return o
}

// counter returns the observer's series in vec that has the given second label.
func (o *redisObserver) counter(cache *sync.Map, vec *prometheus.CounterVec, label string) prometheus.Counter {
	counter, ok := cache.Load(label)
	if !ok {
		counter, _ = cache.LoadOrStore(label, vec.WithLabelValues(o.name, label))
	}
	return counter.(prometheus.Counter)
}

func (o *redisObserver) Called(script string, n int) {
	o.counter(&o.callsOf, o.calls, script).Add(float64(n))
}

func (o *redisObserver) RoundTrip(d time.Duration) { o.roundTrips.Observe(d.Seconds()) }

// Failed counts every failure, but leaves it to Changed to log an outage.
func (o *redisObserver) Failed(script string, err *redisconn.Error) {
	o.counter(&o.errorsOf, o.errors, string(err.Cause)).Inc()
	if !err.Outage() {
		o.failureLog.Do(func() {
			o.log.Error("Redis is refusing some calls", "redis", o.name, "script", script, "cause", err.Cause, "error",
				err.Err.Error())
		})
	}
}

func (o *redisObserver) Changed(server string, err *redisconn.Error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	since, wasDown := o.down[server]
	switch {
	case err == nil:
		delete(o.down, server)
		o.log.Info("Redis is available again", "redis", server, "after", time.Since(since).Round(time.Millisecond))
	case wasDown:
		o.log.Error("Redis is still unavailable", "redis", server, "cause", err.Cause, "error", err.Err.Error())
	default:
		o.down[server] = time.Now()
		o.log.Error("Redis is unavailable", "redis", server, "cause", err.Cause, "error", err.Err.Error())
	}
	o.update()
}

func (o *redisObserver) isDown() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.down) > 0
}

func (o *redisObserver) setDormant(dormant bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dormant = dormant
	o.update()
}

func (o *redisObserver) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.observers, o)
	o.update()
}

// update sets the degraded gauge of o's name, or drops the name's series if no client has it.
func (o *redisObserver) update() {
	inUse := false
	degraded := 0.0
	for other := range o.observers {
		if other.name != o.name {
			continue
		}
		inUse = true
		if len(other.down) > 0 && !other.dormant {
			degraded = 1
		}
	}
	if inUse {
		o.degraded.WithLabelValues(o.name).Set(degraded)
		return
	}
	series := prometheus.Labels{"redis": o.name}
	o.calls.DeletePartialMatch(series)
	o.errors.DeletePartialMatch(series)
	o.duration.DeletePartialMatch(series)
	o.degraded.DeletePartialMatch(series)
}
