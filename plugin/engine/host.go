package engine

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

// logInterval is how often an error that may come with every request is logged.
const logInterval = 10 * time.Second

// HostOptions describe a server to its front ends.
type HostOptions struct {
	Name      string // of the plugin
	NewEngine func(config []byte) (Engine, error)
	Log       *slog.Logger
	Relay     *Relay // holds Log's lines for Kong's error log
	Metrics   prometheus.Registerer

	// The stages of a shutdown. Each begins when its context ends.
	Draining context.Context // held requests are answered, and new ones are sent elsewhere
	Parting  context.Context // idle connections are closed
	Aborting context.Context // the requests in hand stop waiting for Redis
}

// A Host runs engines for the front ends of one server. It gives bodies their turns, holds a request while
// its verdict says to wait, and turns an error or a panic into an answer, so that a front end only carries
// facts and verdicts.
type Host struct {
	HostOptions
	bodies   bodyReaders
	watchdog watchdog
	stuck    atomic.Bool

	errors        prometheus.Counter
	panics        prometheus.Counter
	misconfigured prometheus.Counter
	busy          prometheus.Counter
	unsettled     map[Loss]*lossCounter
	lost          atomic.Int64 // the sum of unsettled
	complaints    rate.Sometimes
}

// NewHost returns a host.
func NewHost(opts HostOptions) *Host {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(opts.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Host{
		HostOptions: opts,
		bodies:      newBodyReaders(),
		errors: counter("errors_total", "Requests that could not be handled, because of an unreadable config, "+
			"a panic or an unreadable message from Kong."),
		panics: counter("panics_total", "Panics in a handler, each answered with 500."),
		misconfigured: counter("misconfigured_requests_total",
			"Requests under a config that has a mistake, and so runs with its safest reading."),
		busy: counter("unread_bodies_total",
			"Requests whose body waited too long for its turn to be read. They get 503, except in a dry run."),
		unsettled:  newLossCounters(opts.Metrics),
		complaints: rate.Sometimes{Interval: logInterval},
	}
}

// Complain logs an error about a connection, unless one was logged just now.
func (h *Host) Complain(message string, err error) {
	h.complaints.Do(func() { h.Log.Error(message, "error", err) })
}

// Watch watches the engines until shutdown begins, or until one is stuck: a call into it has outlasted
// everything that it may wait for. Only a new process cures that, so the caller then shuts down.
func (h *Host) Watch() {
	looks := time.NewTicker(watchInterval)
	defer looks.Stop()
	for !h.watchdog.look() {
		select {
		case <-h.Draining.Done():
			return
		case <-looks.C:
		}
	}
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder takes every write
	h.Log.Error("a request is stuck, so the server is shutting down", "goroutines", stacks.String())
	h.stuck.Store(true)
}

// Stuck reports whether [Host.Watch] has found an engine stuck.
func (h *Host) Stuck() bool { return h.stuck.Load() }

// recover turns a panic into an error. It must be deferred.
func (h *Host) recover(err *error) {
	value := recover()
	if value != nil {
		h.panics.Inc()
		*err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
}
