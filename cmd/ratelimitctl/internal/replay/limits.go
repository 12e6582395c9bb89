package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit"
)

// A limitName tells an instance's limits apart. The zero value is the main one.
type limitName struct{ rule, group string }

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

// limits are those that the requests have met, by all that makes two instances' limits the same one.
type limits map[string]*limit

// of returns the limit that a check of the request comes from.
func (all limits) of(p *plugin, r *ratelimit.Request, index int) *limit {
	check := &r.Plan.Checks[index]
	name := limitName{rule: check.Key.Rule}
	if name.rule == "" {
		name.group = r.Plan.Charges[index].Group
	}
	for _, l := range p.limits[name] {
		if slices.Equal(l.check.Windows, check.Windows) {
			return l
		}
	}

	id := fmt.Sprintf("%q %q %v %d", check.Key.Namespace, name, check.Windows, check.Units())
	l := all[id]
	if l == nil {
		l = &limit{limitName: name, check: *check, line: p.Line, namespace: p.Config.Namespace, clients: map[who]*client{}}
		l.check.Windows = slices.Clone(check.Windows) // the plan's memory is reused
		all[id] = l
	}
	l.scopes, l.line, p.limits[name] = append(l.scopes, p.Label), min(l.line, p.Line), append(p.limits[name], l)
	return l
}

// sorted returns the limits in the file's order.
func (all limits) sorted() []*limit {
	return slices.SortedFunc(maps.Values(all), func(a, b *limit) int {
		return cmp.Or(
			a.line-b.line, slices.Compare(a.scopes, b.scopes), strings.Compare(a.rule, b.rule), strings.Compare(a.group, b.group),
			slices.CompareFunc(a.check.Windows, b.check.Windows, func(a, b limiter.Window) int { return cmp.Compare(a.Limit, b.Limit) }),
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
	meters            []meter // one for each window
}

// client returns whom a check of the request charges.
func (l *limit) client(r *ratelimit.Request, index int, v *visit) *client {
	check := &r.Plan.Checks[index]
	name := who{check.Key.Kind, check.Key.Value}
	c := l.clients[name]
	if c == nil {
		name.value = strings.Clone(name.value) // it may be a part of all the visit's facts
		c = &client{who: name, limit: l, label: label(&r.Facts, v, r.Plan.Charges[index].Identity), firstSeen: v.where(), meters: make([]meter, len(check.Windows))}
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
