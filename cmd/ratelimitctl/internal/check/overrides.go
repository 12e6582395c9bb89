package check

import (
	"fmt"
	"maps"
	"reflect"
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
	ranks, byEntity := map[int]*kongfile.Index{}, map[*yaml.Node]instance{}
	for _, in := range c.instances {
		if rank := gateway.Precedence(in.Plugin.Scope); in.Name == name {
			if ranks[rank] == nil {
				ranks[rank] = &kongfile.Index{}
			}
			ranks[rank].Add(in.Plugin)
			byEntity[in.Entity] = in
		}
	}
	ascending := slices.Sorted(maps.Keys(ranks))
	for _, in := range c.instances {
		for _, rank := range ascending {
			if in.Name != name || rank >= gateway.Precedence(in.Plugin.Scope) {
				break
			}
			if wider, ok := ranks[rank].First(in.Plugin.Scope); ok {
				c.reportOverride(in, byEntity[wider.Entity])
			}
		}
	}
}

func (c *checker) reportOverride(in, wider instance) {
	message := fmt.Sprintf("this instance shadows the one on line %d (%s): "+
		"Kong runs only the more specific of the two",
		wider.Line, wider.Plugin.Scope)
	if lost := loses(in, wider); lost != "" {
		c.AddCommon(finding.Warning, in.Line, "", message+", so "+lost+" does not apply here",
			"to apply both, make this limit a rule of that instance, with routes or services")
	} else {
		c.AddCommon(finding.Note, in.Line, "", message, "")
	}
}

// loses names something that wider enforces and in does not, or returns "". A consumer's own instance
// is meant to have other numbers.
func loses(in, wider instance) string {
	if in.DryRun && !wider.DryRun {
		return "its limit, which unlike this one is no dry run,"
	}
	mayDiffer := in.Plugin.Scope.Consumer != "" && gateway.Precedence(wider.Plugin.Scope) == 0
	keeps := func(theirs *config.Limit) bool {
		return slices.ContainsFunc(in.Limits, func(own *config.Limit) bool {
			return sameIdentity(own, theirs) && seesAsMuch(own, theirs) && (mayDiffer || asTight(own, theirs))
		})
	}
	if !keeps(wider.Main()) {
		return "its limit"
	}
	for _, rule := range wider.Rules() {
		if in.Limit(rule.Name) == nil && !keeps(rule) {
			return "its rule " + rule.Name
		}
	}
	return ""
}

// seesAsMuch reports whether own applies to each request that theirs does.
func seesAsMuch(own, theirs *config.Limit) bool {
	condition := sourceOf(own.Expressions.Condition)
	when := own.When
	unconditional := len(when.Methods)+len(when.Routes)+len(when.Services)+len(when.Groups)+len(when.Headers) == 0 &&
		when.PathPrefix == ""
	return (unconditional || reflect.DeepEqual(when, theirs.When)) &&
		(condition == "" || condition == sourceOf(theirs.Expressions.Condition))
}

// asTight reports whether whoever keeps to the limit own also keeps to theirs.
func asTight(own, theirs *config.Limit) bool {
	if own.Overage != 0 && own.Overage != theirs.Overage {
		return false
	}
	for _, w := range theirs.Windows {
		holds := func(o limiter.Window) bool {
			return o.Limit <= w.Limit/int64((w.Size+o.Size-1)/o.Size) // that many of o cover w
		}
		if !slices.ContainsFunc(own.Windows, holds) {
			return false
		}
	}
	return true
}
