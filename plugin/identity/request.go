// Package identity says whose requests count together, for both plugins.
package identity

import (
	"strings"

	"rate-limiting-go/plugin/facts"
)

// A Request makes sense of the facts about one request. A fact may cost a call to Kong, so it reads
// only what it is asked for.
type Request struct {
	facts.Source
	names *Names

	consumer      Consumer
	knowsConsumer bool
	body          *body    // once it has been needed
	claims        any      // likewise
	paths         []string // each reading of the path, once one has been needed
}

// Reset readies r for another request, and keeps its memory.
func (r *Request) Reset(source facts.Source, names *Names) {
	*r = Request{Source: source, names: names, consumer: Consumer{Tags: r.consumer.Tags[:0]}, paths: r.paths[:0]}
}

// Consumer returns the authenticated consumer. Its tags are valid until the next Reset.
func (r *Request) Consumer() Consumer {
	if r.knowsConsumer {
		return r.consumer
	}
	r.knowsConsumer = true
	r.consumer.ID = r.Get(facts.ConsumerID)
	r.consumer.Username = r.Get(facts.ConsumerUsername)
	r.consumer.CustomID = r.Get(facts.ConsumerCustomID)
	for tag := range strings.SplitSeq(r.Get(facts.ConsumerTags), ",") {
		if tag != "" {
			r.consumer.Tags = append(r.consumer.Tags, tag)
		}
	}
	return r.consumer
}

// IP returns the client's address, behind any trusted proxies.
func (r *Request) IP() string { return r.Get(facts.IP) }

// Method returns the request's method.
func (r *Request) Method() string { return r.Get(facts.Method) }

// Path returns the request's path, normalised as Kong routes on it.
func (r *Request) Path() string { return r.Get(facts.Path) }

// OnRoute reports whether the request's route has the given name or id.
func (r *Request) OnRoute(nameOrID string) bool {
	return nameOrID == r.Get(facts.RouteName) || nameOrID == r.Get(facts.RouteID)
}

// OnService is [Request.OnRoute] for the request's service.
func (r *Request) OnService(nameOrID string) bool {
	return nameOrID == r.Get(facts.ServiceName) || nameOrID == r.Get(facts.ServiceID)
}
