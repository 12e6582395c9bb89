package engine

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
)

// A Loss is why a request's ticket could not be settled with its reply, as metrics name it.
type Loss string

// The losses.
const (
	NoServer   Loss = "no_server"   // Kong had to drop the report before a server took it
	WorkerGone Loss = "worker_gone" // Kong's worker went away before the request ended
	Rejected   Loss = "error"       // the engine could not use the report
)

type lossCounter struct {
	prometheus.Counter
	warnings rate.Sometimes
}

func newLossCounters(metrics prometheus.Registerer) map[Loss]*lossCounter {
	total := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "unsettled_replies_total",
		Help: "Admitted requests whose reply could not be taken into account. What they reserved stands.",
	}, []string{"reason"})
	counters := map[Loss]*lossCounter{}
	for _, why := range []Loss{NoServer, WorkerGone, Rejected} {
		counters[why] = &lossCounter{
			Counter:  total.WithLabelValues(string(why)),
			warnings: rate.Sometimes{Interval: logInterval},
		}
	}
	return counters
}

// Lose logs and counts replies that cannot be settled.
func (h *Host) Lose(replies int, why Loss) {
	if replies <= 0 {
		return
	}
	h.lost.Add(int64(replies))
	counter := h.unsettled[why]
	counter.Add(float64(replies))
	counter.warnings.Do(func() { h.Log.Warn("replies could not be settled", "replies", replies, "reason", why) })
}

// Lost returns how many replies could not be settled.
func (h *Host) Lost() int64 { return h.lost.Load() }

// A Report is the facts about a reply from a front end that sends them again, to the next server, unless it gets
// an answer. An engine whose counters outlive the server settles with its receipt.
type Report interface {
	facts.Source
	Receipt() *limiter.Receipt
}

// Finish is [Engine.Finish].
func (in *Instance) Finish(ticket string, reply facts.Source) {
	in.finish(ticket, reply, in.patience)
}

// FinishWithBody is [Instance.Finish] in a body's turn. reply is given the body's content, and returns the
// facts, or nil if there is nothing left to finish. A reply waits for its turn however long that takes. So
// after an error the ticket is still good, and another connection or server can finish it.
func (in *Instance) FinishWithBody(ticket string, body Body, gone <-chan struct{}, reply ReplyFacts) error {
	wait := Wait{Gone: gone, Closing: in.host.Aborting.Done()}
	_, err := in.host.bodies.read(sender{namespace: in.namespace}, body, wait, func(content string) {
		source := reply(content)
		if source != nil {
			in.finish(ticket, source, parsePatience)
		}
	})
	return err
}

// ReplyFacts returns the facts about a reply, given what Kong has kept of its body.
type ReplyFacts func(content string) facts.Source

// Abandon finishes a request whose end nobody will report.
func (in *Instance) Abandon(ticket string) { in.Finish(ticket, facts.Map{}) }

func (in *Instance) finish(ticket string, reply facts.Source, patience time.Duration) {
	err := in.call(patience, func() error { return in.engine.Finish(ticket, reply) })
	if err != nil && !errors.Is(err, ErrGone) {
		in.fail(err)
		in.host.Lose(1, Rejected)
	}
}
