package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"rate-limiting-go/plugin/facts"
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

// A Host runs engines for the front ends of one server. It holds a request while its verdict says to wait,
// and turns an error or a panic into an answer, so that a front end only carries facts and verdicts.
type Host struct {
	HostOptions
	errors, panics, misconfigured prometheus.Counter
	complaints                    rate.Sometimes
}

// NewHost returns a host.
func NewHost(opts HostOptions) *Host {
	with := promauto.With(opts.Metrics)
	return &Host{
		HostOptions: opts,
		errors: with.NewCounter(prometheus.CounterOpts{
			Name: "errors_total", Help: "Requests that could not be handled, because of an unreadable config, a panic or an unreadable message from Kong.",
		}),
		panics: with.NewCounter(prometheus.CounterOpts{
			Name: "panics_total", Help: "Panics in a handler, each answered with 500.",
		}),
		misconfigured: with.NewCounter(prometheus.CounterOpts{
			Name: "misconfigured_requests_total", Help: "Requests under a config that has a mistake, and so runs with its safest reading.",
		}),
		complaints: rate.Sometimes{Interval: logInterval},
	}
}

// Complain logs an error about a connection, unless one was logged just now.
func (h *Host) Complain(message string, err error) {
	h.complaints.Do(func() { h.Log.Error(message, "error", err) })
}

// An Instance is the plugin with one config.
type Instance struct {
	host       *Host
	engine     Engine
	err        error // why there is no engine
	complaints rate.Sometimes
	problems   error // of the config
	reminders  rate.Sometimes
}

// Start returns the instance for a config. It does so for an unreadable config too: that way each of
// its requests can be answered, and the reason can reach Kong's log.
func (h *Host) Start(config []byte) (in *Instance) {
	in = &Instance{host: h, complaints: rate.Sometimes{Interval: logInterval}, reminders: rate.Sometimes{Interval: time.Hour}}
	defer h.recover(&in.err)
	if in.engine, in.err = h.NewEngine(config); in.err != nil {
		in.err = fmt.Errorf("invalid config: %w", in.err)
	} else {
		in.problems = in.engine.Problems()
	}
	return in
}

func (h *Host) recover(err *error) {
	if value := recover(); value != nil {
		h.panics.Inc()
		*err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
}

// Needs is [Engine.Needs].
func (in *Instance) Needs() *facts.Needs {
	if in.err != nil {
		return &facts.Needs{}
	}
	return in.engine.Needs()
}

// Immediate is [Engine.Immediate].
func (in *Instance) Immediate() bool { return in.err != nil || in.engine.Immediate() }

// An Exchange is a front end's side of one request.
type Exchange interface {
	facts.Source

	// Hold keeps the request waiting for d or until ready is closed. It reports false if release was
	// closed first.
	Hold(d time.Duration, ready, release <-chan struct{}) (waited bool, err error)

	// Answer gives Kong the verdict, which it must not keep. After an error, no ticket will come back.
	Answer(*Verdict) error
}

// ErrGone is the error of an [Exchange] whose request nobody waits for any more.
var ErrGone = errors.New("the request is gone")

// ErrBusy is the error of a request's facts when its body has waited too long for a turn to be read.
var ErrBusy = errors.New("too many bodies are waiting to be read")

var failure = Verdict{Status: http.StatusInternalServerError, Message: "An unexpected error occurred"}

// Handle answers a request once, whatever its engine does. The exception is a source that reports
// [facts.ErrLater]: Handle then answers nothing, and reports false.
func (in *Instance) Handle(x Exchange) (handled bool) {
	if in.problems != nil {
		in.reminders.Do(func() {
			in.host.Log.Error("a config has a mistake, so it runs with its safest reading", "error", in.problems)
		})
	}
	err := in.decide(x)
	switch {
	case err == nil, errors.Is(err, ErrGone):
	case errors.Is(err, facts.ErrLater):
		return false
	default:
		in.fail(err)
		_ = x.Answer(&failure) // it has no ticket, so nothing is lost with it
	}
	if in.problems != nil {
		in.host.misconfigured.Inc()
	}
	return true
}

func (in *Instance) decide(x Exchange) (err error) {
	if in.err != nil {
		return in.err
	}
	defer in.host.recover(&err)
	request := in.engine.Begin(x)
	defer request.End()

	v, err := request.Decide(in.host.Aborting)
	for err == nil && v.Wait > 0 {
		var waited bool
		if waited, err = x.Hold(v.Wait, v.Ready, in.host.Draining.Done()); err == nil {
			v = request.Resume(in.host.Aborting, waited)
		}
	}
	if err != nil {
		return err
	}
	if x.Answer(v) != nil && v.Ticket != "" {
		in.Abandon(v.Ticket)
	}
	return nil
}

// Finish is [Engine.Finish].
func (in *Instance) Finish(ticket string, reply facts.Source) {
	if err := in.finish(ticket, reply); err != nil && !errors.Is(err, ErrGone) {
		in.fail(err)
	}
}

func (in *Instance) finish(ticket string, reply facts.Source) (err error) {
	if in.err != nil {
		return in.err
	}
	defer in.host.recover(&err)
	return in.engine.Finish(ticket, reply)
}

// Abandon finishes a request whose end nobody will report.
func (in *Instance) Abandon(ticket string) { in.Finish(ticket, facts.Map{}) }

func (in *Instance) fail(err error) {
	in.host.errors.Inc()
	in.complaints.Do(func() { in.host.Log.Error("cannot handle a request", "error", err) })
}
