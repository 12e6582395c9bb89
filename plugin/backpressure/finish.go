package backpressure

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/plugin/facts"
)

// An ending is what the upstream had to do with a response, as metrics name it.
type ending string

const (
	notSent  ending = "not_sent" // Kong or a later plugin answered instead
	answered ending = "answered"
	errored  ending = "failed" // with a failure's status, or by a broken connection
	timedOut ending = "timed_out"
	aborted  ending = "aborted" // by the client, before the upstream had answered
)

// A result is how an admitted request ended.
type result struct {
	ending  ending
	latency time.Duration // until the upstream's headers came, or Kong stopped waiting for them
}

func (r result) failure() bool   { return r.ending == errored || r.ending == timedOut }
func (r result) abandoned() bool { return r.ending == aborted || r.ending == timedOut }

// replyFacts are those that Finish reads.
var replyFacts = []facts.Fact{facts.ReplyStatus, facts.ReplyGRPCStatus, facts.ReplySource, facts.ReplyLatency}

// Finish implements [engine.Engine].
func (in *instance) Finish(text string, reply facts.Source) error {
	t, err := parseTicket(text)
	if err != nil {
		return err
	}
	r := in.cfg.resultOf(reply)
	in.settle(t, r)
	in.metrics.observe(t.Namespace, r)
	return nil
}

func (c *Config) resultOf(reply facts.Source) result {
	ms, err := strconv.ParseFloat(reply.Get(facts.ReplyLatency), 64)
	if err != nil { // the upstream was never called
		return result{ending: notSent}
	}
	ending := c.ending(reply)
	if ending == notSent {
		return result{ending: notSent}
	}
	return result{ending: ending, latency: time.Duration(ms * float64(time.Millisecond))}
}

// ending judges a request that Kong set out to proxy.
func (c *Config) ending(reply facts.Source) ending {
	source := reply.Get(facts.ReplySource)
	status, clientLeft := facts.StatusOf(reply)
	switch {
	case source == "exit": // from a cache, for one
		return notSent
	case clientLeft:
		return aborted
	case source == "service" && c.isFailure(status):
		return errored
	case source == "service":
		return answered
	case status == http.StatusGatewayTimeout:
		return timedOut
	case status == http.StatusBadGateway:
		return errored
	}
	return notSent // such as a body that the client never finished
}

// settle returns a ticket's permits and learns from its result.
func (in *instance) settle(t ticket, r result) {
	grace := in.upstream(t.Namespace).learn(time.Now(), t, r, in.cfg)
	own := in.table()
	for _, p := range t.Permits {
		release := func(table *permits.Table) bool { return table.Release(p, grace) }
		if !release(own) && !slices.ContainsFunc(in.tables(), release) {
			own.Revoke(p) // it has expired, or is from before this server started
		}
	}
}
