package check

import (
	"maps"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// groupsOf returns the groups that an instance names.
func groupsOf(in instance) []string {
	groups := slices.Clone(in.Bypass.Groups)
	for _, limit := range in.Limits {
		groups = append(groups, limit.When.Groups...)
		for _, entry := range limit.Groups {
			groups = append(groups, entry.Group)
		}
	}
	return groups
}

func (c *checker) nameGroups(groups ...string) {
	for _, group := range groups {
		c.groups[group] = true
	}
}

// A tagChecker knows what the consumers' tags can refer to.
type tagChecker struct {
	*checker
	windows   map[string][]limiter.Window // by the NAMESPACE or NAMESPACE:RULE of a limit: tag
	calendars bool                        // some window follows the calendar

	groupNames   []string
	anyGroupUsed bool              // also one that no instance names
	hints        map[string]string // for the groups that are not among groupNames
}

// checkTags checks the tags by which consumers get their plans.
func (c *checker) checkTags(consumers []consumer) {
	t := tagChecker{
		checker:      c,
		windows:      map[string][]limiter.Window{},
		calendars:    c.hasCalendar(),
		anyGroupUsed: c.incomplete,
		hints:        map[string]string{},
	}
	for _, in := range c.instances {
		t.learn(in)
	}
	t.groupNames = slices.Sorted(maps.Keys(c.groups))
	for _, who := range consumers {
		for i, tag := range who.tags {
			t.checkTerm(tag, who.lines[i])
			t.checkGroup(tag, who.lines[i])
		}
	}
}

func (t *tagChecker) learn(in instance) {
	t.nameGroups(groupsOf(in)...)
	for tag := range in.GroupTags { // an entry's tags may be other groups' too
		if group, isGroup := strings.CutPrefix(tag, fields.GroupPrefix); isGroup {
			t.nameGroups(group)
		}
	}
	for _, limit := range in.Limits {
		name := strings.TrimSuffix(in.Namespace+":"+limit.Name, ":")
		for _, w := range limit.AllWindows() {
			if !slices.ContainsFunc(t.windows[name], w.SameCounter) {
				t.windows[name] = append(t.windows[name], w)
			}
		}
		if limit.Identity.Uses(fields.ByConsumerGroup) || readsTags(limit) {
			t.anyGroupUsed = true
		}
	}
}

// checkTerm checks a limit:, billing-day: or tz: tag. The plugin ignores one that it cannot use.
func (t *tagChecker) checkTerm(tag string, line int) {
	term, err := ratelimit.ParseTag(tag)
	if err != nil {
		t.Add(finding.Error, line, "tags", tag+" is malformed, so the plugin ignores it", err.Error())
		return
	}
	if term.Kind == "" || t.incomplete || len(t.instances) == 0 {
		return
	}
	if reason := t.whyIgnored(term); reason != "" {
		t.AddCommon(finding.Warning, line, "tags", tag+" has no effect: "+reason, "")
	}
}

// whyIgnored says why no limit in the file can use a term, or returns "".
func (t *tagChecker) whyIgnored(term ratelimit.Term) string {
	if term.Kind != ratelimit.LimitTerm {
		if t.calendars {
			return ""
		}
		return "no limit in this file has calendar windows"
	}
	windows, known := t.windows[term.Namespace]
	if !known {
		return t.whyUnknown(term.Namespace)
	}
	if _, err := term.WindowIn(windows); err != nil {
		return err.Error()
	}
	return ""
}

// whyUnknown says which part of a NAMESPACE or NAMESPACE:RULE the file lacks. Both parts may hold colons.
func (t *tagChecker) whyUnknown(name string) string {
	for i, char := range name {
		if char == ':' && t.windows[name[:i]] != nil {
			return "the namespace " + name[:i] + " has no rule " + name[i+1:]
		}
	}
	return "no instance in this file has the namespace " + name
}

// maxHints bounds the searches for near misses, each of which looks at every name.
const maxHints = 100

// checkGroup checks a tag that is, or seems meant to be, a group: tag.
func (t *tagChecker) checkGroup(tag string, line int) {
	prefix, group, _ := strings.Cut(tag, ":")
	matches := strings.HasPrefix(tag, fields.GroupPrefix) && t.groups[group]
	if matches || len(t.groupNames) == 0 || !strings.EqualFold(prefix+":", fields.GroupPrefix) {
		return
	}
	hint, known := t.hints[group]
	if !known && len(t.hints) < maxHints {
		hint = closestGroup(group, t.groupNames)
		t.hints[group] = hint
	}
	if hint != "" || !t.anyGroupUsed {
		t.AddCommon(finding.Warning, line, "tags",
			tag+" matches no group that a limit in this file names, so it has no effect", hint)
	}
}

func closestGroup(written string, groups []string) string {
	written = strings.TrimSpace(written)
	if i := slices.IndexFunc(groups, func(group string) bool { return strings.EqualFold(group, written) }); i >= 0 {
		return "did you mean " + fields.GroupPrefix + groups[i] + "?"
	}
	return strings.Replace(schema.DidYouMean(written, groups), "mean ", "mean "+fields.GroupPrefix, 1)
}

// readsTags reports whether one of a limit's expressions reads the consumer's tags or groups.
func readsTags(limit *config.Limit) bool {
	return slices.ContainsFunc(limit.Expressions.OfRequest(), func(e *expression.Expression) bool {
		return slices.Contains(e.Needs().Always, facts.ConsumerTags)
	})
}
