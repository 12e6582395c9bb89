package migrate

import (
	"fmt"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// Before Kong Enterprise 3.4, a group held no instance of its own but an override: other windows
// for the instances that switched on enforce_consumer_groups and listed it in consumer_groups.

// enforcedGroups returns the groups that some instance of rate-limiting-advanced lists that way.
func (m *migration) enforcedGroups() map[string]bool {
	groups := map[string]bool{}
	for _, p := range m.file.Plugins() {
		settings := m.file.Config(p)
		if p.Name == Advanced && p.Scope.ConsumerGroup == "" &&
			m.file.Value(kongfile.Get(settings, "enforce_consumer_groups")) == true {
			for _, name := range kongfile.Items(settings, "consumer_groups") {
				groups[name.Value] = true
			}
		}
	}
	return groups
}

func (m *migration) findOverrides() {
	m.overrides = map[string]kongfile.Plugin{}
	var enforced map[string]bool
	for _, p := range m.plugins {
		if p.Name != Advanced || p.Scope.ConsumerGroup == "" || gateway.Precedence(p.Scope) > 0 {
			continue
		}
		if enforced == nil {
			enforced = m.enforcedGroups()
		}
		if enforced[p.Scope.ConsumerGroup] {
			m.overrides[p.Scope.ConsumerGroup] = p
		}
	}
}

func (m *migration) isOverride(p kongfile.Plugin) bool {
	return m.overrides[p.Scope.ConsumerGroup].Entity == p.Entity
}

// addOverrides gives the instance an entry of group_limits for each group that it lists.
func (c *conversion) addOverrides() {
	if len(kongfile.Items(c.config, "group_limits")) > 0 {
		return
	}
	for _, name := range kongfile.Items(c.config, "consumer_groups") {
		c.groups = append(c.groups, name.Value)
		switch override, ok := c.overrides[name.Value]; {
		case ok:
			c.addOverride(override)
		case c.find("consumer_groups", name) != nil:
			c.say(finding.Note, "consumer_groups",
				name.Value+" has no limits of its own, so its consumers keep the main limit", "")
		default:
			c.say(finding.Error, "group_limits", "the limits of the group "+name.Value+" are not in this file",
				"add the group under consumer_groups, as deck gateway dump writes it, or write group_limits yourself")
		}
	}
	kongfile.Delete(c.config, "enforce_consumer_groups")
	kongfile.Delete(c.config, "consumer_groups")
}

func (c *conversion) addOverride(override kongfile.Plugin) {
	group, settings := override.Scope.ConsumerGroup, c.file.Config(override)
	if hasExpressions(override.Entity) {
		c.refuseExpressionsOfGroup(override)
	}
	kongfile.Append(c.config, "group_limits", groupEntry(group, settings, c.config))
	for key := range kongfile.Pairs(settings) {
		own := kongfile.Get(settings, key.Value)
		carried := slices.Contains([]string{"limit", "window_size", "window_type"}, key.Value)
		bothZero := c.file.Value(own) == 0.0 && c.value(key.Value) == nil
		if own != nil && !carried && !bothZero && !kongfile.Equal(own, kongfile.Get(c.config, key.Value)) {
			c.sayAt(key.Line, finding.Warning, key.Value,
				fmt.Sprintf("the group %s now has the setting of the instance on line %d", group, c.plugin.Line), "")
		}
	}
}

// dropOverrides removes the overrides that no instance needs any more, and returns how many.
func (m *migration) dropOverrides() (dropped int) {
	if len(m.overrides) == 0 {
		return 0
	}
	needed := m.enforcedGroups()
	for _, p := range m.plugins {
		if m.isOverride(p) && !needed[p.Scope.ConsumerGroup] {
			m.Add(finding.Note, p.Line, "", "the limit of group "+p.Scope.ConsumerGroup+" is now in group_limits", "")
			m.removal.Add(p.Parent, p.List, p.Entity)
			dropped++
		}
	}
	m.removal.Apply()
	return dropped
}
