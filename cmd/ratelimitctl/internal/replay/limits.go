package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A limitName tells an instance's limits apart. The zero value is the main one.
type limitName struct{ rule, group string }

// A variant is a limit with the numbers that one request has, which tags and expressions may have set.
type variant struct {
	limitName
	windows [config.MaxWindows]limiter.Window
}

// A limit is a main limit, a group's, a consumer's own or a rule. Instances that share a namespace may
// share one.
type limit struct {
	limitName
	check     limiter.Check // of its first client
	namespace string        // as configured
	scopes    []string
	line      int
	clients   map[who]*client
}

// A limitID is all that makes the limits of two instances the same one.
type limitID struct {
	variant
	namespace     string
	cost, overage int64
}

// limits are those that the requests have met.
type limits map[limitID]*limit

// of returns the limit that a check of the request comes from.
func (all limits) of(p *plugin, r *ratelimit.Request, index int) *limit {
	check, charge := &r.Plan.Checks[index], &r.Plan.Charges[index]
	own := variant{limitName: limitName{rule: check.Key.Rule, group: charge.Group}}
	copy(own.windows[:], check.Windows)
	if l := p.limits[own]; l != nil {
		return l
	}

	id := limitID{variant: own, namespace: check.Key.Namespace, cost: charge.Limit.Cost, overage: check.Overage}
	l := all[id]
	if l == nil {
		l = &limit{
			limitName: own.limitName,
			check:     *check,
			namespace: p.Config.Namespace,
			line:      p.Line,
			clients:   map[who]*client{},
		}
		l.check.Windows = slices.Clone(check.Windows) // the plan's memory is reused
		all[id] = l
	}
	l.scopes = append(l.scopes, p.Label)
	l.line = min(l.line, p.Line)
	p.limits[own] = l
	return l
}

// sorted returns the limits in the file's order.
func (all limits) sorted() []*limit {
	byLimit := func(a, b limiter.Window) int { return cmp.Compare(a.Limit, b.Limit) }
	return slices.SortedFunc(maps.Values(all), func(a, b *limit) int {
		return cmp.Or(
			a.line-b.line,
			slices.Compare(a.scopes, b.scopes),
			strings.Compare(a.rule, b.rule),
			strings.Compare(a.group, b.group),
			slices.CompareFunc(a.check.Windows, b.check.Windows, byLimit),
		)
	})
}

// A who is the part of a counter's key that names the client.
type who struct{ kind, value string }

// A client is one identity under one limit.
type client struct {
	who
	limit            *limit
	label, firstSeen string

	requests, refused int
	overage           int     // requests that were served past the limit
	meters            []meter // one for each window
}

// client returns whom a check of the request charges.
func (l *limit) client(r *ratelimit.Request, index int, v *visit) *client {
	check := &r.Plan.Checks[index]
	name := who{kind: check.Key.Kind, value: check.Key.Value}
	c := l.clients[name]
	if c == nil {
		name.value = strings.Clone(name.value) // it may be a part of all the visit's facts
		c = &client{
			who:       name,
			limit:     l,
			label:     label(&r.Facts, v, r.Plan.Charges[index].Identity),
			firstSeen: v.where(),
			meters:    make([]meter, len(check.Windows)),
		}
		for i, w := range check.Windows {
			c.meters[i] = newMeter(check, w)
		}
		l.clients[name] = c
	}
	return c
}

func (c *client) key() limiter.Key {
	return limiter.Key{Namespace: c.limit.check.Key.Namespace, Rule: c.limit.rule, Kind: c.kind, Value: c.value}
}

func (c *client) measure(now time.Time, units int64) {
	for i := range c.meters {
		c.meters[i].add(now, units)
	}
}
