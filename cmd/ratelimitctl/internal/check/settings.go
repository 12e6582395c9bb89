package check

import (
	"fmt"
	"slices"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// onCommonField is [finding.Log.AddCommon] for a field at the top of an instance's config.
func (c *checker) onCommonField(severity finding.Severity, p kongfile.Plugin, field, message, suggestion string) {
	c.AddCommon(severity, c.file.LineOf(p, schema.Path{}.Field(field)), field, message, suggestion)
}

// warnOfLocalCounting looks at an instance that names no Redis. Without a strategy that is the usual
// setup, in which the plugin server's environment names one.
func (c *checker) warnOfLocalCounting(p kongfile.Plugin, values schema.Values) {
	if values.Has("strategy") {
		c.onCommonField(finding.Warning, p, "strategy",
			"with local, each node counts by itself, so N nodes admit N times the limit",
			"set strategy: redis to share one count")
	} else {
		c.onCommonField(finding.Note, p, "strategy",
			"is unset, so the nodes share one count only if the plugin server has "+fields.RedisURLEnv, "")
	}
}

func (c *checker) notePreauth(in instance) {
	if in.Name == config.PreauthName {
		c.AddCommon(finding.Note, in.Line, "",
			config.PreauthName+" runs only if kong.conf has its name under plugins", "")
	}
}

// warnOfIdleSettings looks for settings that can have no effect.
func (c *checker) warnOfIdleSettings(in instance) {
	written := c.file.Config(*in.Plugin)
	for i, limit := range in.Limits {
		calendar := pathOf(i).Field("calendar")
		isSet := c.file.Value(kongfile.At(written, calendar)) == true
		if isSet && !slices.ContainsFunc(limit.AllWindows(), isCalendar) {
			c.OnPath(finding.Warning, *in.Plugin, calendar, "has no effect",
				"for a calendar day, week, month or year, write period in place of window_size and calendar")
		}

		selected := make([]bool, len(limit.Groups))
		for _, entry := range limit.GroupIndex {
			selected[entry] = true
		}
		for entry := range selected {
			if !selected[entry] {
				c.OnPath(finding.Warning, *in.Plugin, pathOf(i).Field("group_limits").Entry(entry),
					"never applies: an earlier entry has the same group", "")
			}
		}
	}
}

func isCalendar(w limiter.Window) bool { return w.Algorithm == limiter.Calendar }

// warnOfUnnamedIdentifiers looks for a rule that seems to count as the main limit does, and does not.
func (c *checker) warnOfUnnamedIdentifiers(in instance) {
	main := in.Main()
	if !hasCustomKey(main) && slices.Equal(main.Identity.By, []fields.Identifier{fields.ByConsumer}) {
		return
	}
	written := c.file.Config(*in.Plugin)
	for i, limit := range in.Limits {
		rule := kongfile.At(written, pathOf(i))
		named := kongfile.Get(rule, "identifier") != nil || kongfile.Get(rule, "limit_by") != nil ||
			len(kongfile.Items(rule, "compound_identifier")) > 0
		if limit != main && !named && !hasCustomKey(limit) {
			c.OnPath(finding.Warning, *in.Plugin, pathOf(i),
				"names no identifier, so it counts each consumer, and not as the main limit does",
				"repeat the main limit's identifier here, or write identifier: consumer")
		}
	}
}

// warnOfPooledPlans looks for plans whose customers all spend one quota.
func (c *checker) warnOfPooledPlans(in instance) {
	for i, limit := range in.Limits {
		byGroup := slices.Equal(limit.Identity.By, []fields.Identifier{fields.ByConsumerGroup})
		if len(limit.Groups) == 0 || !byGroup || hasCustomKey(limit) {
			continue
		}
		c.OnPath(finding.Warning, *in.Plugin, pathOf(i).Field("identifier"),
			"with consumer-group, everybody in the group "+limit.Groups[0].Group+" shares one count, "+
				"and so does each other group in group_limits",
			"to give each consumer its group's limit, set identifier: consumer; "+
				"to pool an organisation, use identifier: tag")
	}
}

// periods are the calendar periods that a fixed window of the same size is easily taken for.
var periods = map[time.Duration]string{limiter.Week: "week", limiter.Month: "month", limiter.Year: "year"}

// warnOfWindowsWithoutHistory looks for fixed windows that a bill for a calendar period would leave out.
func (c *checker) warnOfWindowsWithoutHistory() {
	if !c.hasCalendar() {
		return
	}
	for _, in := range c.instances {
		for i, limit := range in.Limits {
			for _, w := range limit.AllWindows() {
				period, resembles := periods[w.Size]
				if !resembles || w.Algorithm != limiter.Fixed {
					continue
				}
				message := fmt.Sprintf("a fixed window of %.0f s is no calendar %s, unlike others here: "+
					"it turns on other days and keeps no history, so usage --period cannot list it",
					w.Size.Seconds(), period)
				c.OnPath(finding.Warning, *in.Plugin, pathOf(i).Field("window_size"), message,
					"write period: "+period+", whose count starts at zero")
			}
		}
	}
}

func (c *checker) hasCalendar() bool {
	return slices.ContainsFunc(c.instances, func(in instance) bool { return in.HasCalendar })
}
