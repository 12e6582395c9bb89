package migrate

import (
	"cmp"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// An instanceSet holds instances of which Kong runs only one for a request.
type instanceSet struct {
	byScope map[kongfile.Scope]*kongfile.Plugin
	enabled kongfile.Index
	shared  kongfile.Index // those on no consumer or group, enabled or not
}

func newInstanceSet() *instanceSet {
	return &instanceSet{byScope: map[kongfile.Scope]*kongfile.Plugin{}}
}

// attachment returns the scope without what only follows from it.
func attachment(s kongfile.Scope) kongfile.Scope {
	s.RouteService = ""
	return s
}

func (set *instanceSet) add(p *kongfile.Plugin) {
	set.byScope[attachment(p.Scope)] = p
	if p.Enabled {
		set.enabled.Add(p)
	}
	if p.Parent != nil && p.Scope.Consumer == "" && p.Scope.ConsumerGroup == "" {
		set.shared.Add(p)
	}
}

// covering returns the most specific enabled instance that sees every request in s, consumers aside.
func (set *instanceSet) covering(s kongfile.Scope) (kongfile.Plugin, bool) {
	service := cmp.Or(s.Service, s.RouteService)
	wider := []kongfile.Scope{{Route: s.Route, Service: service}, {Route: s.Route}, {Service: service}, {}}
	for _, scope := range wider {
		if p, ok := set.byScope[scope]; ok && p.Enabled {
			return *p, true
		}
	}
	return kongfile.Plugin{}, false
}

// A family is the instances of one of Kong's limiters.
type family struct {
	ungrouped, grouped []*kongfile.Plugin
	consumerLine       int // of an instance on a consumer alone, if there is one

	enabled *kongfile.Index // see sibling
	hosts   *instanceSet    // see (*conversion).candidates
}

func (f *family) add(p *kongfile.Plugin) {
	if p.Scope.Consumer != "" && p.Scope.Route == "" && p.Scope.Service == "" {
		f.consumerLine = cmp.Or(f.consumerLine, p.Line)
	}
	if p.Scope.ConsumerGroup == "" {
		f.ungrouped = append(f.ungrouped, p)
	} else {
		f.grouped = append(f.grouped, p)
	}
}

// groupsByPrecedence returns the instances that Kong Enterprise 3.4 and later attach to consumer
// groups, in its order of precedence. That is the order in which they must enter group_limits.
func (f *family) groupsByPrecedence() []*kongfile.Plugin {
	slices.SortStableFunc(f.grouped, func(a, b *kongfile.Plugin) int {
		return cmp.Or(gateway.Precedence(b.Scope)-gateway.Precedence(a.Scope),
			cmp.Compare(a.Scope.ConsumerGroup, b.Scope.ConsumerGroup))
	})
	return f.grouped
}

// sibling returns another enabled instance that sees some of the requests of p.
func (f *family) sibling(p kongfile.Plugin) (kongfile.Plugin, bool) {
	if f.enabled == nil {
		f.enabled = &kongfile.Index{}
		for _, other := range slices.Concat(f.ungrouped, f.grouped) {
			if other.Enabled {
				f.enabled.Add(other)
			}
		}
	}
	for other := range f.enabled.Overlapping(p.Scope) {
		if other.Entity != p.Entity {
			return other, true
		}
	}
	return kongfile.Plugin{}, false
}
