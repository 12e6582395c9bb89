package config

import (
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// A GroupLimit replaces a limit's windows for the consumers tagged group:Group.
type GroupLimit struct {
	Group   string
	Windows []limiter.Window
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

func (l *Limit) addGroup(v schema.Values) {
	group := GroupLimit{Windows: groupWindowsOf(v).resolve()}
	v.Fill(&group)
	if l.GroupIndex == nil {
		l.GroupIndex = map[string]int{}
	}
	tag := fields.GroupPrefix + group.Group
	if _, taken := l.GroupIndex[tag]; !taken {
		l.GroupIndex[tag] = len(l.Groups)
	}
	l.Groups = append(l.Groups, group)
}

var groupLimitsField = schema.Field{
	Name: "group_limits", Type: schema.Array, Must: must{schema.Length(0, fields.MaxGroups)},
	Doc: "Other numbers for consumers tagged `group:NAME`. A consumer gets the first entry that it matches.",
	Into: schema.Bind(func(l *Limit, entries []schema.Values) {
		for _, entry := range entries {
			l.addGroup(entry)
		}
	}),
	Elements: &schema.Field{
		Type: schema.Record,
		Fields: []schema.Field{
			{
				Name: "group", Type: schema.String, Required: true, Must: fields.GroupName,
				Doc:  "The NAME of the consumers' `group:NAME` tag.",
				Into: schema.Bind(func(g *GroupLimit, name string) { g.Group = name }),
			},
			limitField.With(groupFitsLog),
			windowSizeField,
			{
				Name: "window_type", Type: schema.String, IfUnset: "the limit's", Must: must{windowTypes},
				Doc:  "The algorithm for this group. The limit's `calendar` applies to it too.",
				Into: intoAlgorithm,
			},
			burstSizeField.With(groupIsBucket),
		},
		Checks: windowChecks(),
	},
}
