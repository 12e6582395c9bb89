package migrate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/ratelimit/config"
)

// Kong Enterprise keeps a plugin's condition and expressions beside its config, where open-source Kong
// cannot store them. Both are CEL with the variables that we have too, so their text moves as it is.

var (
	conditionMoved = &wording{
		severity: finding.Note,
		field:    "condition",
		message:  "is now expressions.condition; if it fails, the limit applies, where Kong answered 500",
	}
	claimsOfJWT = &wording{
		severity: finding.Warning,
		message: "access_token.claims now comes only from the token that Kong's jwt plugin verified; " +
			"after any other plugin, such as openid-connect, an expression that reads it fails",
		suggestion: "authenticate with jwt, or have your plugin put the claim in kong.ctx.shared",
	}
)

// takeExpressions removes an instance's condition and expressions from beside its config, and returns them
// as our field expressions. It reads the config before that is converted.
func (c *conversion) takeExpressions() *yaml.Node {
	entity, ours := c.plugin.Entity, kongfile.NewMapping()
	if condition := kongfile.Get(entity, "condition"); !isBlank(condition) {
		c.compile(expression.Condition, "condition", condition)
		kongfile.Set(ours, "condition", condition)
		c.mention(conditionMoved)
	}

	theirs := kongfile.Get(entity, "expressions")
	if theirs != nil && !kongfile.IsMapping(theirs) {
		c.say(finding.Error, "expressions", "must be a mapping of fields", "")
	}
	for key, value := range kongfile.Pairs(theirs) {
		if !isBlank(value) {
			c.takeExpression(ours, key, value)
		}
	}
	kongfile.Delete(entity, "condition")
	kongfile.Delete(entity, "expressions")
	return ours
}

// takeExpression puts one field of the old plugin's expressions into ours.
func (c *conversion) takeExpression(ours, key, value *yaml.Node) {
	field, plugin := "expressions."+key.Value, c.plugin.Name
	isPeriod := func(p Period) bool { return p.Name == key.Value }
	switch {
	case key.Value == "custom_key" && (plugin == Advanced || plugin == Bundled):
		c.compile(expression.Key, field, value)
		kongfile.Set(ours, key.Value, value)
	case key.Value == "limit" && plugin == Advanced:
		for i, entry := range kongfile.Items(value) {
			c.compile(expression.Limit, field+"["+strconv.Itoa(i)+"]", entry)
		}
		kongfile.Set(ours, key.Value, kongfile.Copy(value))
	case plugin != Bundled || !slices.ContainsFunc(Periods, isPeriod):
		c.sayAt(key.Line, finding.Error, field, "is not an expression of "+plugin, "")
	case kongfile.Get(c.config, key.Value) == nil:
		c.sayAt(key.Line, finding.Error, field, "has no number to fall back on", "set "+key.Value+" under config")
	default:
		c.compile(expression.Limit, field, value)
		kongfile.Set(ours, "limit", c.periodExpressions())
	}
}

// periodExpressions lists the bundled plugin's expression for each of its windows, or "" where it has none.
func (c *conversion) periodExpressions() *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, period := range Periods {
		if kongfile.Get(c.config, period.Name) != nil {
			own := kongfile.Get(c.plugin.Entity, "expressions", period.Name)
			list.Content = append(list.Content, cmp.Or(own, kongfile.Shared("")))
		}
	}
	return list
}

// isBlank reports whether n holds no expression. A dump has a null or an empty value for each that is unset.
func isBlank(n *yaml.Node) bool {
	if n == nil {
		return true
	}
	hasText := func(entry *yaml.Node) bool { return !isBlank(entry) }
	return strings.TrimSpace(n.Value) == "" && !slices.ContainsFunc(n.Content, hasText) || n.ShortTag() == "!!null"
}

// compile reports what the plugin could not evaluate in an expression, or would evaluate otherwise.
func (c *conversion) compile(kind expression.Kind, field string, source *yaml.Node) {
	text, known := c.file.Value(source).(string)
	if !known || isBlank(source) {
		return
	}
	compiled, mistake := expression.Compile(kind, text)
	if mistake != nil {
		w := &wording{severity: finding.Error, field: field, message: mistake.Message}
		if strings.Contains(text, "principal.") {
			w.suggestion = principalRemedy
		}
		at := c.file.PositionIn(source, kongfile.Position{Line: mistake.Line, Column: mistake.Column})
		c.remarks = append(c.remarks, remark{wording: w, at: at})
		return
	}
	if slices.Contains(compiled.Variables(), "access_token.claims") {
		c.mention(claimsOfJWT)
	}
	if slices.Contains(compiled.Variables(), "consumer_group.names") {
		c.readsGroups = true
	}
}

const principalRemedy = "only Kong Enterprise has principals: use the consumer, its tags or a token's claims"

// putExpressions gives the result of takeExpressions to each limit of the converted config.
func (c *conversion) putExpressions(expressions *yaml.Node) {
	if len(expressions.Content) == 0 {
		return
	}
	if c.plugin.Scope.ConsumerGroup != "" {
		c.refuseExpressionsOfGroup(c.plugin)
		return
	}
	if kongfile.Get(expressions, "limit") != nil && kongfile.Get(c.config, "group_limits") != nil {
		c.sayf(finding.Error, "has both expressions.limit and the limits of consumer groups, "+
			"and Kong does not say which goes first")
	}
	for _, limit := range append(kongfile.Items(c.config, "rules"), c.config) {
		if kongfile.Get(limit, "expressions") != nil {
			c.say(finding.Error, "expressions", "stands both beside config and in it", "keep one of the two")
		}
		kongfile.Set(limit, "expressions", kongfile.Copy(expressions))
	}
}

func (c *conversion) refuseExpressionsOfGroup(p kongfile.Plugin) {
	c.sayAt(p.Line, finding.Error, "expressions",
		"the group "+p.Scope.ConsumerGroup+" has a condition or expressions, and an entry of group_limits has neither",
		"write this limit as a rule of "+config.Name+", with groups: ["+p.Scope.ConsumerGroup+"]")
}

// hasExpressions reports whether a plugin has a condition or expressions beside its config.
func hasExpressions(entity *yaml.Node) bool {
	for _, value := range kongfile.Pairs(kongfile.Get(entity, "expressions")) {
		if !isBlank(value) {
			return true
		}
	}
	return !isBlank(kongfile.Get(entity, "condition"))
}
