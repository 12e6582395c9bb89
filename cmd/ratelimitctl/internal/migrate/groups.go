package migrate

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

// joinGroupLimits turns an instance on a consumer group into an entry in the group_limits of every
// instance that it took precedence over.
func (c *conversion) joinGroupLimits() {
	p := c.plugin
	if !p.Enabled {
		c.say(finding.Error, "enabled", "an entry of group_limits cannot be disabled",
			"enable the instance or delete it")
	}
	if rival, ok := c.ours.enabled.First(p.Scope); ok && rival.Name != config.Name {
		c.refuseBeside(rival, "it is on a consumer group")
	}
	c.convertConfig()
	if c.failed() {
		return
	}

	hosts := c.hosts()
	if !slices.ContainsFunc(hosts, func(h kongfile.Plugin) bool { return h.Enabled && h.Scope.Covers(p.Scope) }) {
		c.host = c.newHost()
		hosts = append(hosts, *c.host)
	}
	namespaces, own := map[string]bool{}, c.resolve(p)
	for _, host := range hosts {
		c.join(host, own)
		namespaces[cmp.Or(kongfile.Text(host.Entity, "config", "namespace"), host.Scope.String())] = true
	}
	if c.failed() {
		return
	}

	group := p.Scope.ConsumerGroup
	if c.find("consumer_groups", kongfile.NewScalar(group)) == nil {
		c.say(finding.Warning, "consumer_group", group+" is not defined in this file", "tag its members group:"+group)
	}
	if line := c.family.consumerLine; line > 0 && gateway.Precedence(p.Scope) > 0 {
		// The one change in precedence: a group on a route or service went before a consumer alone.
		c.sayf(finding.Warning, "a member's own instance, such as that on line %d, now goes before the group's limit",
			line)
	}
	if len(namespaces) > 1 {
		c.sayf(finding.Warning, "the group had one count, and now has one in each of the %d instances that it joins",
			len(hosts))
	}
	c.say(finding.Note, "", "the limit of group "+group+" is now in group_limits", "")
	c.groups = []string{group}
	c.absorbed = true
	if c.host != nil {
		c.candidates().add(c.host)
	}
}

// candidates returns the instances that a group can join: those of the same plugin, and those that
// were ours from the start.
func (c *conversion) candidates() *instanceSet {
	if c.family.hosts == nil {
		c.family.hosts = newInstanceSet()
		for i, p := range c.plugins {
			if (p.Name == c.plugin.Name || p.Name == config.Name) && p.Scope.ConsumerGroup == "" {
				c.family.hosts.add(&c.plugins[i])
			}
		}
	}
	return c.family.hosts
}

// hosts returns the instances within the group instance's scope that gave way to it.
func (c *conversion) hosts() (hosts []kongfile.Plugin) {
	own := c.plugin.Scope
	for h := range c.candidates().shared.Overlapping(own) {
		outranks := gateway.Precedence(own) == 0 && h.Scope.Route != "" && h.Scope.Service != ""
		if !outranks && own.Covers(h.Scope) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// newHost returns an instance for the group instance's route or service, or a global one, that gives
// consumers outside the group the limit that they had.
func (c *conversion) newHost() *kongfile.Plugin {
	host := c.plugin
	host.Scope.ConsumerGroup = ""
	host.List = "plugins"
	host.Entity = kongfile.NewMapping()
	kongfile.Set(host.Entity, "name", kongfile.NewScalar(config.Name))
	for _, key := range []string{"service", "route", "protocols", "tags"} {
		if value := kongfile.Get(c.plugin.Entity, key); value != nil {
			kongfile.Set(host.Entity, key, kongfile.Copy(value))
		}
	}
	if host.Parent == c.find("consumer_groups", host.Parent) {
		host.Parent = host.Root
	}
	if disabled, taken := c.candidates().byScope[attachment(host.Scope)]; taken {
		c.sayf(finding.Error, "belongs in the group_limits of the instance on line %d, which is disabled",
			disabled.Line)
	}

	settings := c.unlimited()
	wider, covered := c.candidates().covering(host.Scope)
	if covered {
		c.willEdit(wider)
		settings = kongfile.Copy(cmp.Or(kongfile.Get(wider.Entity, "config"), settings))
		c.sayf(finding.Warning, "the new instance (%s) is a copy of that on line %d, "+
			"so consumers outside the group keep their limit but have a separate count here", host.Scope, wider.Line)
	} else {
		c.sayf(finding.Note, "consumers outside the group had no limit, "+
			"so the new instance (%s) gives them the largest", host.Scope)
	}
	// In the wider one's namespace, a member's requests elsewhere would use up the group's limit here.
	c.setNamespace(host, settings)
	kongfile.Set(host.Entity, "config", settings)
	return &host
}

// unlimited returns the instance's config with a main limit that nobody reaches.
func (c *conversion) unlimited() *yaml.Node {
	settings := kongfile.Copy(c.config)
	kongfile.Delete(settings, "period")
	kongfile.Set(settings, "limit", kongfile.NewList(kongfile.NewScalar[int64](limiter.MaxLimit)))
	kongfile.Set(settings, "window_size", kongfile.NewList(kongfile.NewScalar[int64](1)))
	return settings
}

// join adds the group's limit to host. own is the config of the group's instance, or nil.
func (c *conversion) join(host kongfile.Plugin, own *config.Config) {
	if c.failed() {
		return
	}
	c.willEdit(host)
	if c.failed() {
		return
	}
	settings, group := kongfile.Get(host.Entity, "config"), c.plugin.Scope.ConsumerGroup
	sameReplies := kongfile.Equal(kongfile.Get(c.config, "on_reply"), kongfile.Get(settings, "on_reply"))
	if kongfile.Get(c.config, "rules") != nil || !sameReplies {
		c.say(finding.Error, "", fmt.Sprintf("counts other things than the instance on line %d, "+
			"and an entry of group_limits holds only windows", host.Line), "write it as rules with groups")
		return
	}
	if kongfile.Get(settings, "expressions") != nil {
		c.say(finding.Error, "", fmt.Sprintf("belongs in the instance on line %d, "+
			"whose condition and expressions would then apply to the group too", host.Line),
			"write it as rules with groups")
		return
	}
	isOwn := func(entry *yaml.Node) bool { return kongfile.Text(entry, "group") == group }
	if !slices.ContainsFunc(kongfile.Items(settings, "group_limits"), isOwn) {
		kongfile.Append(settings, "group_limits", groupEntry(group, c.config, settings))
	}
	if c.value("calendar") == true {
		setDefault(settings, "calendar", true)
	}
	c.validate(host)
	if c.failed() {
		return
	}
	theirs := c.resolve(host)
	if own != nil && theirs != nil && !sameIdentity(own.Main(), theirs.Main()) {
		c.say(finding.Error, "identifier", fmt.Sprintf("differs from that of the instance on line %d, "+
			"and an entry of group_limits has none of its own", host.Line), "make the two agree")
	}
	c.warnOfInherited(host.Line, own, theirs, "the group", groupInherits)
}

// groupEntry returns the entry of group_limits that gives a group the windows of from, within host.
func groupEntry(group string, from, host *yaml.Node) *yaml.Node {
	entry := kongfile.NewMapping()
	kongfile.Set(entry, "group", kongfile.NewScalar(group))
	for _, key := range []string{"limit", "window_size", "period"} {
		if value := kongfile.Get(from, key); value != nil {
			kongfile.Set(entry, key, kongfile.Copy(value))
		}
	}
	if kongfile.Get(from, "period") == nil && windowType(from) != windowType(host) {
		kongfile.Set(entry, "window_type", kongfile.NewScalar(windowType(from)))
	}
	return entry
}

func windowType(limit *yaml.Node) string {
	if kongfile.Get(limit, "period") != nil {
		return "fixed"
	}
	return cmp.Or(kongfile.Text(limit, "window_type"), "sliding")
}
