package quota

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit/config"
)

// unknown stands for a fact that a request must have, and that the operator has not given.
const unknown = "unknown-to-ratelimitctl"

var unknownDigest = limiter.Digest(unknown)

func holdsUnknown(key limiter.Key) bool {
	return strings.Contains(key.Value, unknown) || strings.Contains(key.Value, unknownDigest)
}

// targets returns the entities of each request that the client may send: one to each place, with each
// of its credentials.
func (c Client) targets(g *gateway.Gateway) (targets []gateway.Target) {
	places := slices.DeleteFunc(slices.Clone(g.Places), func(p *gateway.Place) bool {
		return c.route.ID != "" && p.Route.ID != c.route.ID || c.service.ID != "" && p.Service.ID != c.service.ID
	})
	if len(places) == 0 {
		places = append(places, gateway.NewPlace(c.route, c.service))
	}
	for _, place := range places {
		for i := range c.credentials {
			targets = append(targets, gateway.Target{Place: place, Consumer: c.consumer, Credential: &c.credentials[i]})
		}
		if len(c.credentials) == 0 {
			targets = append(targets, gateway.Target{Place: place, Consumer: c.consumer})
		}
	}
	return targets
}

// A request is a [facts.Source] for one of the client's requests.
type request struct {
	gateway.Target
	given, made facts.Map // what the operator has said, and what is made up for the rest
}

// request returns a request that meets the rule's conditions, as far as what is known of it allows.
func (c Client) request(target gateway.Target, rule *config.Limit) *request {
	r := &request{Target: target, given: c.facts, made: facts.Map{
		facts.IP: unknown, facts.Method: cmp.Or(cmp.Or(rule.When.Methods...), http.MethodGet), facts.Path: cmp.Or(rule.Identity.Path, rule.When.PathPrefix, "/"),
	}}
	for _, condition := range rule.When.Headers {
		r.made[condition.Header] = cmp.Or(cmp.Or(condition.Values...), unknown)
	}
	if len(rule.When.Groups) > 0 && !c.known && len(c.groups()) == 0 {
		member := *cmp.Or(target.Consumer, &gateway.Entity{ID: unknown})
		member.Tags = append(slices.Clone(member.Tags), groupPrefix+rule.When.Groups[0])
		r.Consumer = &member
	}
	if consumer := target.Consumer; consumer != nil { // Kong sets these when it authenticates a request
		r.made[facts.Header("X-Consumer-ID")] = consumer.ID
		r.made[facts.Header("X-Consumer-Username")] = consumer.Username
		r.made[facts.Header("X-Consumer-Custom-ID")] = consumer.CustomID
	}
	return r
}

// Get implements [facts.Source].
func (r *request) Get(f facts.Fact) string {
	return cmp.Or(r.Target.Get(f), r.given[f], r.made[f])
}
