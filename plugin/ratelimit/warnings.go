package ratelimit

import (
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/facts"
)

// warnings logs what is amiss in the plans of one instance, each kind of thing once an hour.
type warnings struct {
	log                           *slog.Logger
	badTag, failure, lostConsumer rate.Sometimes
}

func newWarnings(log *slog.Logger) *warnings {
	return &warnings{
		log:          log,
		badTag:       rate.Sometimes{Interval: time.Hour},
		failure:      rate.Sometimes{Interval: time.Hour},
		lostConsumer: rate.Sometimes{Interval: time.Hour},
	}
}

func (w *warnings) observe(r *Request) {
	for _, bad := range r.Plan.BadTags {
		w.badTag.Do(func() {
			w.log.Warn("ignored a consumer's tag",
				"consumer_id", r.Facts.Get(facts.ConsumerID), "tag", bad.Tag, "error", bad.Err)
		})
	}
	for _, f := range r.Plan.Failures {
		if errors.Is(f.Err, expression.ErrNull) { // that is how an expression asks for the static field
			continue
		}
		w.failure.Do(func() {
			w.log.Warn("an expression failed, so the static field applies",
				"namespace", r.Namespace, "rule", f.Limit.Name, "field", f.Field, "error", f.Err)
		})
	}
	if r.Plan.LacksConsumer() {
		w.lostConsumer.Do(func() {
			w.log.Warn("a request has no consumer, so it is limited by its IP address; "+
				"authentication is missing or runs after this plugin", "namespace", r.Namespace)
		})
	}
}
