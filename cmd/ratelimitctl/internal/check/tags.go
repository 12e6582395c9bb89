package check

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/schema"
)

const groupPrefix = "group:"

// groupsOf returns the groups that an instance names.
func groupsOf(l limit) []string {
	groups := slices.Clone(l.Bypass.Groups)
	for _, g := range l.Main().Groups {
		groups = append(groups, g.Group)
	}
	for _, rule := range l.Rules() {
		groups = append(groups, rule.When.Groups...)
	}
	return groups
}

func (c *checker) nameGroups(groups ...string) {
	for _, group := range groups {
		c.groups[group] = true
	}
}

func (c *checker) noteWindows(namespace string, windows []limiter.Window) {
	for _, w := range windows {
		if !slices.ContainsFunc(c.mainWindows[namespace], w.SameCounter) {
			c.mainWindows[namespace] = append(c.mainWindows[namespace], w)
		}
	}
}

// consumerTags checks the tags by which consumers get their plans.
func (c *checker) consumerTags() {
	anyGroupCounts := c.incomplete
	for _, l := range c.limits {
		c.nameGroups(groupsOf(l)...)
		c.hasCalendar = c.hasCalendar || l.HasCalendar
		c.noteWindows(l.Namespace, l.Main().Windows)
		for _, g := range l.Main().Groups {
			c.noteWindows(l.Namespace, g.Windows)
		}
		for _, own := range l.Limits {
			anyGroupCounts = anyGroupCounts || slices.Contains(own.Identity.By, fields.ByConsumerGroup)
		}
	}
	groups := slices.Sorted(maps.Keys(c.groups))
	hints := map[string]string{}
	c.eachTag(func(tag string, line int) {
		c.checkTerm(tag, line)
		prefix, group, _ := strings.Cut(tag, ":")
		if len(groups) == 0 || !strings.EqualFold(prefix+":", groupPrefix) || strings.HasPrefix(tag, groupPrefix) && c.groups[group] {
			return
		}
		hint, known := hints[group]
		if !known && len(hints) < maxHints {
			hint = closestGroup(group, groups)
			hints[group] = hint
		}
		if hint != "" || !anyGroupCounts {
			c.AddCommon(finding.Warning, line, "tags", tag+" matches no group that a limit in this file names, so it has no effect", hint)
		}
	})
}

// checkTerm checks a limit:, billing-day: or tz: tag. The plugin ignores one that it cannot use.
func (c *checker) checkTerm(tag string, line int) {
	term, err := ratelimit.ParseTag(tag)
	if err != nil {
		c.Add(finding.Error, line, "tags", tag+" is malformed, so the plugin ignores it", err.Error())
		return
	}
	ignored := func(reason string) { c.AddCommon(finding.Warning, line, "tags", tag+" has no effect: "+reason, "") }
	switch windows, known := c.mainWindows[term.Namespace]; {
	case term.Kind == "" || c.incomplete || len(c.limits) == 0:
	case term.Kind != ratelimit.LimitTerm:
		if !c.hasCalendar {
			ignored("no limit in this file has calendar windows")
		}
	case !known:
		ignored("no instance in this file has the namespace " + term.Namespace)
	default:
		if _, err := term.WindowIn(windows); err != nil {
			ignored(err.Error())
		}
	}
}

// maxHints bounds the search for near misses, each of which looks at every group.
const maxHints = 100

func closestGroup(written string, groups []string) string {
	written = strings.TrimSpace(written)
	if i := slices.IndexFunc(groups, func(group string) bool { return strings.EqualFold(group, written) }); i >= 0 {
		return "did you mean " + groupPrefix + groups[i] + "?"
	}
	return strings.Replace(schema.DidYouMean(written, groups), "mean ", "mean "+groupPrefix, 1)
}

// eachTag visits each tag of each consumer, unless a template hides it.
func (c *checker) eachTag(visit func(tag string, line int)) {
	text := func(n *yaml.Node) (string, bool) {
		tag, ok := c.file.Value(n).(string)
		return tag, ok
	}
	for _, root := range c.file.Configurations() {
		for _, consumer := range kongfile.Items(root, "consumers") {
			for _, n := range kongfile.Items(consumer, "tags") {
				if tag, ok := text(n); ok {
					visit(tag, n.Line)
				} else if kongfile.IsMapping(n) {
					c.Add(finding.Error, n.Line, "tags", "a tag must be text, and YAML reads this one as a mapping", "remove the space after its colon")
				}
			}
		}
	}
	for _, resource := range c.file.Resources() {
		n := kongfile.Get(resource, "metadata", "annotations", "konghq.com/tags")
		if tags, ok := text(n); ok && kongfile.Text(resource, "kind") == "KongConsumer" {
			for tag := range strings.SplitSeq(tags, ",") {
				visit(strings.TrimSpace(tag), n.Line)
			}
		}
	}
}
