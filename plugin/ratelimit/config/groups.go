package config

import (
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// A GroupLimit replaces a limit's numbers for the consumers in a group.
type GroupLimit struct {
	Group string
	Tags  []string // each puts a consumer in the group, as group:Group does

	Windows []limiter.Window
	Overage int64

	// When the group's calendar windows turn. Each is zero if the entry does not say.
	BillingDay int
	Zone       *time.Location
}

// GroupOf returns the first entry of group_limits that a consumer with these tags matches, or nil.
func (l *Limit) GroupOf(tags []string) *GroupLimit {
	if len(l.Groups) == 0 {
		return nil
	}
	first := len(l.Groups)
	for _, tag := range tags {
		if i, selects := l.GroupIndex[tag]; selects {
			first = min(first, i)
		}
	}
	if first == len(l.Groups) {
		return nil
	}
	return &l.Groups[first]
}

// A TagSet holds the tags that put a consumer in any of some groups.
type TagSet map[string]bool

// HasAny reports whether one of a consumer's tags is in the set.
func (s TagSet) HasAny(tags []string) bool {
	for _, tag := range tags {
		if s[tag] {
			return true
		}
	}
	return false
}

// indexGroups works out which tags select each group that c names. An entry's tags count wherever in the
// config its group is named, so that they are written once.
func (c *Config) indexGroups() {
	members := map[string][]string{}
	for _, limit := range c.Limits {
		for _, entry := range limit.Groups {
			members[entry.Group] = append(members[entry.Group], entry.Tags...)
		}
	}
	tagsOf := func(groups ...string) TagSet {
		var set TagSet
		for _, group := range groups {
			for _, tag := range append([]string{fields.GroupPrefix + group}, members[group]...) {
				set = set.with(tag)
				c.GroupTags = c.GroupTags.with(tag)
			}
		}
		return set
	}

	c.Bypass.GroupTags = tagsOf(c.Bypass.Groups...)
	for _, limit := range c.Limits {
		limit.When.GroupTags = tagsOf(limit.When.Groups...)
		if len(limit.Groups) > 0 {
			limit.GroupIndex = map[string]int{}
		}
		for i := len(limit.Groups) - 1; i >= 0; i-- { // so that the first entry wins
			for tag := range tagsOf(limit.Groups[i].Group) {
				limit.GroupIndex[tag] = i
			}
		}
	}
}

func (s TagSet) with(tag string) TagSet {
	if s == nil {
		return TagSet{tag: true}
	}
	s[tag] = true
	return s
}

const maxGroupTags = 1024

var groupLimitsField = schema.Field{
	Name: "group_limits", Type: schema.Array, Must: must{schema.Length(0, fields.MaxGroups)},
	Doc: "Other numbers for the consumers in a group. A consumer gets the first entry that it matches. " +
		"An entry takes from its limit the windows and `overage` that it leaves out.",
	Into: schema.Bind(func(l *Limit, entries []schema.Values) {
		for _, entry := range entries {
			written := groupWindowsOf(entry)
			group := GroupLimit{Windows: written.resolve(), Overage: written.usableOverage()}
			entry.Fill(&group)
			l.Groups = append(l.Groups, group)
		}
	}),
	Elements: &schema.Field{Type: schema.Record, Fields: groupFields, Checks: windowChecks()},
}

var groupFields = []schema.Field{
	{
		Name: "group", Type: schema.String, Required: true, Must: fields.GroupName,
		Doc:  "The group's name. A consumer tagged `group:NAME` is in it.",
		Into: schema.Bind(func(g *GroupLimit, name string) { g.Group = name }),
	},
	{
		Name: "tags", Type: schema.Array, Must: must{schema.Length(0, maxGroupTags)},
		Elements: &schema.Field{Type: schema.String, Must: fields.Tag},
		Doc: "A consumer with one of these tags, such as `org:acme`, is in the group too, " +
			"wherever this config names the group.",
		Into: schema.Bind(func(g *GroupLimit, tags []string) { g.Tags = tags }),
	},
	limitField.With(groupFitsLog, groupHasSizes),
	windowSizeField.WhenUnset("the limit's"),
	{
		Name: "window_type", Type: schema.String, IfUnset: "the limit's", Must: must{windowTypes},
		Doc:  "The algorithm for this group. The limit's `calendar` applies to it too.",
		Into: intoAlgorithm,
	},
	burstSizeField.With(groupIsBucket),
	periodField.WhenUnset("the limit's"),
	overageField.WhenUnset("the limit's").With(groupHasPeriods),
	{
		Name: "billing_day", Type: schema.Integer, IfUnset: "`1`", Must: must{schema.Between(1, 31)},
		Doc:  "The day on which the group's months turn. In a shorter month it is the last day.",
		Into: schema.Bind(func(g *GroupLimit, day int64) { g.BillingDay = int(day) }),
	},
	timezoneField("the config's", "The time zone at whose midnight the group's periods turn.",
		func(g *GroupLimit, zone *time.Location) { g.Zone = zone }),
}
