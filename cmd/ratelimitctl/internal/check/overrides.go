package check

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

// warnOfOverrides looks for instances of one plugin that shadow each other. Kong runs only the most
// specific one, though people often expect their limits to add up.
func (c *checker) warnOfOverrides(name string) {
	ranks, byEntity := map[int]*kongfile.Index{}, map[*yaml.Node]limit{}
	for _, l := range c.limits {
		if rank := gateway.Precedence(l.Plugin.Scope); l.Name == name {
			if ranks[rank] == nil {
				ranks[rank] = &kongfile.Index{}
			}
			ranks[rank].Add(l.Plugin)
			byEntity[l.Entity] = l
		}
	}
	ascending := slices.Sorted(maps.Keys(ranks))
	for _, l := range c.limits {
		for _, rank := range ascending {
			if l.Name != name || rank >= gateway.Precedence(l.Plugin.Scope) {
				break
			}
			if wider, ok := ranks[rank].First(l.Plugin.Scope); ok {
				c.reportOverride(l, byEntity[wider.Entity])
			}
		}
	}
}

func (c *checker) reportOverride(l, wider limit) {
	message := fmt.Sprintf("this instance shadows the one on line %d (%s): Kong runs only the more specific of the two", wider.Line, wider.Plugin.Scope)
	if lost := loses(l, wider); lost != "" {
		c.AddCommon(finding.Warning, l.Line, "", message+", so "+lost+" does not apply here",
			"to apply both, make this limit a rule of that instance, with routes or services")
	} else {
		c.AddCommon(finding.Note, l.Line, "", message, "")
	}
}

// loses names something that wider enforces and l does not, or returns "". A consumer's own instance
// is meant to have other numbers.
func loses(l, wider limit) string {
	if l.DryRun && !wider.DryRun {
		return "its limit, which unlike this one is no dry run,"
	}
	keeps := func(theirs *config.Limit) bool {
		return slices.ContainsFunc(l.Limits, func(own *config.Limit) bool {
			return sameIdentity(own, theirs) && (l.Plugin.Scope.Consumer != "" && gateway.Precedence(wider.Plugin.Scope) == 0 || asTight(own.Windows, theirs.Windows))
		})
	}
	if !keeps(wider.Main()) {
		return "its limit"
	}
	for _, rule := range wider.Rules() {
		if l.Limit(rule.Name) == nil && !keeps(rule) {
			return "its rule " + rule.Name
		}
	}
	return ""
}

// asTight reports whether whoever keeps to the windows own also keeps to theirs.
func asTight(own, theirs []limiter.Window) bool {
	return !slices.ContainsFunc(theirs, func(w limiter.Window) bool {
		return !slices.ContainsFunc(own, func(o limiter.Window) bool {
			return o.Limit <= w.Limit/int64((w.Size+o.Size-1)/o.Size) // that many of o cover w
		})
	})
}
