package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"rate-limiting-go/plugin/facts"
)

// An engine is stuck if a call into it outlasts its calls to Redis by this much.
const (
	decidePatience = 3 * time.Second
	parsePatience  = 30 * time.Second // for a call that reads a body

	redisCallsInARow = 3 // the most that one call into an engine waits for
)

// An Instance is the plugin with one config.
type Instance struct {
	host      *Host
	engine    Engine
	err       error // why there is no engine
	problems  error // of the config
	namespace string
	patience  time.Duration
	tarpit    tarpit

	complaints rate.Sometimes
	reminders  rate.Sometimes
}

// Start returns the instance for a config. It does so for an unreadable config too: that way each of
// its requests can be answered, and the reason can reach Kong's log.
func (h *Host) Start(config []byte) *Instance {
	in := &Instance{
		host:       h,
		namespace:  namespaceOf(config),
		complaints: rate.Sometimes{Interval: logInterval},
		reminders:  rate.Sometimes{Interval: time.Hour},
	}
	in.err = in.call(parsePatience, func() error {
		engine, err := h.NewEngine(config)
		if err != nil {
			return fmt.Errorf("invalid config: %w", err)
		}
		in.engine = engine
		in.problems = engine.Problems()
		in.patience = decidePatience + redisCallsInARow*engine.MaxWait()
		return nil
	})
	return in
}

// namespaceOf returns the name under which a config's bodies take their turns.
func namespaceOf(config []byte) string {
	var names struct {
		Namespace string `json:"namespace"`
		PluginID  string `json:"__plugin_id"`
	}
	_ = json.Unmarshal(config, &names) // the engine reports a config that cannot be read
	return cmp.Or(names.Namespace, names.PluginID)
}

// call makes a call into the engine, which may panic or get stuck.
func (in *Instance) call(patience time.Duration, f func() error) (err error) {
	if in.err != nil {
		return in.err
	}
	watch := in.host.watchdog.start(patience)
	defer in.host.watchdog.stop(watch)
	defer in.host.recover(&err)
	return f()
}

func (in *Instance) fail(err error) {
	in.host.errors.Inc()
	in.complaints.Do(func() { in.host.Log.Error("cannot handle a request", "error", err) })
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
	// Source has all facts but the body. Asked for that, it reports [facts.ErrLater].
	facts.Source

	// Body returns the request's body, or nil if the front end has not fetched it.
	Body() *Body

	// Gone returns a channel that is closed when nobody waits for the verdict any more.
	Gone() <-chan struct{}

	// KeepAlive keeps Kong waiting for a request that is being held. It fails if Kong has gone.
	KeepAlive() error

	// Answer gives Kong the verdict, which it must not keep. After an error, no ticket will come back.
	Answer(*Verdict) error
}

var (
	failure = Verdict{Status: http.StatusInternalServerError, Message: "An unexpected error occurred"}
	busy    = Verdict{
		Status:  http.StatusServiceUnavailable,
		Message: "Too many request bodies are waiting to be read",
		Headers: Fields{{Name: "Retry-After", Number: 2}},
	}
)

// Handle answers a request once, whatever its engine does, and returns nil. Or it answers nothing, and
// returns one of these:
//
//   - [facts.ErrLater]: handle the request again, with the facts that it lacked.
//   - [ErrClosing]: nothing has been charged, so the next server can decide it.
//   - [ErrGone]: nobody waits for an answer.
func (in *Instance) Handle(x Exchange) error {
	if in.problems != nil {
		in.reminders.Do(func() {
			in.host.Log.Error("a config has a mistake, so it runs with its safest reading", "error", in.problems)
		})
	}

	// The verdicts here have no ticket, so nothing is lost if they do not arrive.
	err := in.decide(x)
	switch {
	case err == nil:
	case errors.Is(err, facts.ErrLater), errors.Is(err, ErrClosing), errors.Is(err, ErrGone):
		return err
	case errors.Is(err, ErrBusy):
		_ = x.Answer(&busy)
	default:
		in.fail(err)
		_ = x.Answer(&failure)
	}
	if in.problems != nil {
		in.host.misconfigured.Inc()
	}
	return nil
}

func (in *Instance) decide(x Exchange) (err error) {
	defer in.host.recover(&err)
	request, parsing, err := in.begin(x)
	if err != nil {
		return err
	}
	defer request.End()

	var v *Verdict
	err = in.call(in.patience, func() (err error) {
		v, err = request.Decide(in.host.Aborting)
		return err
	})
	for err == nil && v.Wait > 0 {
		v, err = in.holdAndResume(x, request, v)
	}
	if err != nil {
		return err
	}

	if v.Status != 0 {
		_, _ = in.hold(x, in.tarpit.delay(parsing), nil) // however the hold ends, the refusal stands
	}
	err = x.Answer(v)
	if err != nil && v.Ticket != "" {
		in.Abandon(v.Ticket)
	}
	return nil
}

// begin starts on a request. If that has a body, it waits for its turn, and returns how long parsing took.
func (in *Instance) begin(x Exchange) (request Request, parsing time.Duration, err error) {
	beginWith := func(source facts.Source, patience time.Duration) {
		err = in.call(patience, func() error {
			request = in.engine.Begin(source)
			return nil
		})
	}
	body := x.Body()
	if body == nil {
		beginWith(x, in.patience)
		return request, 0, err
	}

	source := &withBody{Source: x}
	defer source.drop()
	who := sender{namespace: in.namespace, client: cmp.Or(x.Get(facts.ConsumerID), x.Get(facts.IP))}
	wait := Wait{Gone: x.Gone(), Closing: in.host.Draining.Done(), Until: time.Now().Add(bodyWait)}
	parsing, unread := in.host.bodies.read(who, *body, wait, func(content string) {
		source.content = content
		beginWith(source, parsePatience)
	})
	switch {
	case errors.Is(unread, errTimeUp): // the engine has the last word, since a dry run refuses nothing
		in.host.busy.Inc()
		source.err = ErrBusy
		beginWith(source, in.patience)
	case unread != nil:
		return nil, 0, unread
	}
	return request, parsing, err
}

// holdAndResume carries out a verdict's wait, and returns the next verdict.
func (in *Instance) holdAndResume(x Exchange, request Request, v *Verdict) (*Verdict, error) {
	waited, err := in.hold(x, v.Wait, v.Ready)
	if err != nil {
		return nil, err
	}
	err = in.call(in.patience, func() error {
		v = request.Resume(in.host.Aborting, waited)
		return nil
	})
	return v, err
}

// keepAliveInterval is well within the 60 s of silence after which Kong gives up on a plugin.
const keepAliveInterval = 20 * time.Second

// hold keeps a request waiting for d or until ready is closed. It reports false if a shutdown came first.
func (in *Instance) hold(x Exchange, d time.Duration, ready <-chan struct{}) (waited bool, err error) {
	for ; d > 0; d -= keepAliveInterval {
		until := time.Now().Add(min(d, keepAliveInterval))
		ended := Wait{Gone: x.Gone(), Closing: in.host.Draining.Done(), Until: until}.For(ready)
		switch {
		case errors.Is(ended, ErrClosing):
			return false, nil
		case errors.Is(ended, ErrGone), x.KeepAlive() != nil: // also at the end, as another hold may follow
			return false, ErrGone
		case ended == nil:
			return true, nil
		}
	}
	return true, nil
}
