package check

import (
	"fmt"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A pool is a limit in which the consumers that have one tag share a count.
type pool struct {
	planner *ratelimit.Planner
	limit   *config.Limit // without what depends on a request
	line    int
}

// An organisation is the consumers that share a count.
type organisation struct {
	tag     string
	members []consumer // the first, and each whose tags may give it another plan than the first
}

// warnOfMixedPlans looks for an organisation whose members hold their one count to different limits.
func (c *checker) warnOfMixedPlans(consumers []consumer) {
	for prefix, pools := range c.poolsByPrefix() {
		for _, org := range organisations(consumers, prefix, planTagsOf(pools)) {
			if len(org.members) > 1 {
				c.comparePlans(org, pools)
			}
		}
	}
}

func (c *checker) poolsByPrefix() map[string][]pool {
	pools := map[string][]pool{}
	for _, in := range c.instances {
		for i, limit := range in.Limits {
			id := limit.Identity
			shared := id.Uses(fields.ByTag) && !id.Uses(fields.ByConsumer, fields.ByCredential, fields.ByConsumerGroup)
			if !shared || hasCustomKey(limit) || in.Plugin.Scope.Consumer != "" {
				continue
			}
			anywhere := *limit
			anywhere.When = config.Conditions{Groups: limit.When.Groups, GroupTags: limit.When.GroupTags}
			anywhere.Identity = fields.Identity{By: []fields.Identifier{fields.ByTag}, TagPrefix: id.TagPrefix}
			anywhere.OnReply = nil
			anywhere.Expressions = config.Expressions{}
			pools[id.TagPrefix] = append(pools[id.TagPrefix], pool{
				planner: ratelimit.NewPlanner(in.Config),
				limit:   &anywhere,
				line:    c.file.LineOf(*in.Plugin, pathOf(i)),
			})
		}
	}
	return pools
}

// planTagsOf returns a function that picks from a consumer's tags those that can change its plan in a pool.
func planTagsOf(pools []pool) func(consumer) []string {
	selects := map[string]bool{}
	for _, p := range pools {
		for tag := range p.limit.GroupIndex {
			selects[tag] = true
		}
	}
	return func(who consumer) (tags []string) {
		for _, tag := range who.tags {
			if term, _ := ratelimit.ParseTag(tag); selects[tag] || term.Kind != "" {
				tags = append(tags, tag)
			}
		}
		slices.Sort(tags)
		return tags
	}
}

func organisations(consumers []consumer, prefix string, planTags func(consumer) []string) map[string]*organisation {
	all := map[string]*organisation{}
	seen := map[string]bool{}
	for _, who := range consumers {
		name := identity.Consumer{Tags: who.tags}.FirstTag(prefix)
		kind := fmt.Sprintf("%q %q", name, planTags(who))
		if name == "" || seen[kind] {
			continue
		}
		seen[kind] = true
		if all[name] == nil {
			all[name] = &organisation{tag: prefix + name}
		}
		all[name].members = append(all[name].members, who)
	}
	return all
}

// comparePlans reports the first member whose plan differs from an earlier one's.
func (c *checker) comparePlans(org *organisation, pools []pool) {
	for _, p := range pools {
		var first consumer
		var firstPlan string
		for _, who := range org.members {
			switch plan := p.planOf(who); {
			case plan == "" || plan == firstPlan:
			case firstPlan == "":
				first = who
				firstPlan = plan
			default:
				message := fmt.Sprintf("%s shares one count in the limit on line %d, "+
					"but %s has %s and %s (line %d) has %s",
					org.tag, p.line, who.name, plan, first.name, first.line, firstPlan)
				c.Add(finding.Warning, who.line, "tags", message,
					"name "+org.tag+" under tags in one entry of group_limits, and remove the members' own plans")
				return
			}
		}
	}
}

// planOf describes what the plugin holds a consumer to. That is "" if the limit does not apply to it.
func (p pool) planOf(who consumer) string {
	target := gateway.Target{Place: &gateway.Place{}, Consumer: &gateway.Entity{ID: who.name, Tags: who.tags}}
	plan, err := p.planner.PlanLimit(target, p.limit)
	if err != nil || len(plan.Checks) == 0 {
		return ""
	}
	return describe(&plan.Checks[0])
}

func describe(check *limiter.Check) string {
	var text string
	for i, w := range check.Windows {
		if i > 0 {
			text += ", "
		}
		text += fmt.Sprintf("%d per %.0f s (%s)", w.Limit, w.Size.Seconds(), w.Algorithm)
		if w.Burst > 0 {
			text += fmt.Sprintf(" in bursts of %d", w.Burst)
		}
	}
	if check.Overage != 0 {
		text += fmt.Sprintf(" with overage %d", check.Overage)
	}
	if !slices.ContainsFunc(check.Windows, isCalendar) {
		return text
	}
	if check.BillingDay > 1 {
		text += fmt.Sprintf(" from day %d", check.BillingDay)
	}
	if zone := check.Zone.String(); zone != "UTC" {
		text += " in " + zone
	}
	return text
}
