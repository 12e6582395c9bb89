package gateway

import (
	"cmp"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// A scope is a plugin's name and where it is attached. Parts that are not set are empty.
type scope struct{ plugin, consumer, route, service string }

// A level says which parts a scope has.
type level struct{ consumer, route, service bool }

// levels is Kong's order of precedence, from the lowest to the highest.
var levels = []level{
	{},
	{service: true},
	{route: true},
	{consumer: true},
	{route: true, service: true},
	{consumer: true, service: true},
	{consumer: true, route: true},
	{consumer: true, route: true, service: true},
}

// Precedence ranks a scope as Kong does, with 0 for a global one. Of the instances of one plugin that
// match a request, only the one with the highest rank runs. A Kubernetes resource ranks as a route.
func Precedence(s kongfile.Scope) int {
	return slices.Index(levels, level{
		consumer: s.Consumer != "",
		route:    cmp.Or(s.Resource, s.Route) != "",
		service:  s.Service != "",
	})
}

// Pick returns the instance of a plugin that Kong runs for a request, or nil.
func (g *Gateway) Pick(plugin string, t Target) *Instance {
	consumers := consumerNames(t.Consumer)
	for _, l := range slices.Backward(levels) {
		in := g.attached(plugin, only(l.consumer, consumers), only(l.route, t.routeNames),
			only(l.service, t.serviceNames))
		if in != nil {
			return in
		}
	}
	return nil
}

var unset = []string{""}

func only(wanted bool, names []string) []string {
	if wanted {
		return names
	}
	return unset
}

// attached returns an instance that is attached under any of these names. An entity that a file does not
// define may go by its name in one scope and by its id in another.
func (g *Gateway) attached(plugin string, consumers, routes, services []string) *Instance {
	for _, consumer := range consumers {
		for _, route := range routes {
			for _, service := range services {
				in := g.byScope[scope{plugin: plugin, consumer: consumer, route: route, service: service}]
				if in != nil {
					return in
				}
			}
		}
	}
	return nil
}

// Applying returns the instances that a request meets. A Kubernetes resource may be attached anywhere,
// so each of those is among them.
func (g *Gateway) Applying(t Target) []*Instance {
	applying := slices.Clone(g.resources)
	for _, plugin := range Names {
		in := g.Pick(plugin, t.SeenBy(plugin))
		if in != nil && in.Scope.Resource == "" {
			applying = append(applying, in)
		}
	}
	return applying
}

// Rival returns an earlier instance that has the plugin and the scope of in, or nil. Kong refuses that.
func (g *Gateway) Rival(in *Instance) *Instance {
	if first := g.byScope[in.scope]; first != in {
		return first
	}
	return nil
}
