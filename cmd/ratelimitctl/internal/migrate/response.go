package migrate

import (
	"cmp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

var (
	refusedEarly = &wording{
		severity: finding.Warning,
		field:    "block_on_first_violation",
		message: "a client that has used up any one of these limits is now refused before the upstream, " +
			"as with block_on_first_violation: true",
		suggestion: "to keep the limits apart, give each rule a path_prefix or methods",
	}
	responseHeaders = &wording{
		severity: finding.Warning,
		field:    "limits",
		message: "clients now get headers such as X-RateLimit-Remaining-Minute, with no name of a limit in them, " +
			"and the upstream gets no X-RateLimit-Remaining-NAME",
	}
)

// convertResponse rewrites a config of response-ratelimiting. The first of its limits becomes the
// main limit, and the others become rules. Each reads its own entry of the upstream's header.
func (c *conversion) convertResponse() {
	c.refuseForeign("limit", "window_size", "window_type", "strategy", "identifier", "rules")
	limits := kongfile.Get(c.config, "limits")
	if !kongfile.IsMapping(limits) || len(limits.Content) == 0 {
		c.say(finding.Error, "limits", "must name at least one limit, as in 'limits: {videos: {minute: 10}}'", "")
	}
	if c.failed() {
		return
	}
	c.keepBundledStore()
	c.mentionIdentity("limit_by")
	c.mention(needsBridge)
	if c.value("hide_client_headers") != true {
		c.mention(responseHeaders)
	}
	if c.value("block_on_first_violation") != true {
		c.mention(refusedEarly)
	}

	header := cmp.Or(kongfile.Get(c.config, "header_name"), kongfile.NewScalar("x-kong-limit"))
	var converted []*yaml.Node
	for name, periods := range kongfile.Pairs(limits) {
		limit, ours := kongfile.NewMapping(), ""
		if len(converted) > 0 {
			ours = "rules[" + strconv.Itoa(len(converted)-1) + "]."
			kongfile.Set(limit, "name", kongfile.NewScalar(ruleName(name.Value)))
			if by := kongfile.Get(c.config, "limit_by"); by != nil {
				kongfile.Set(limit, "limit_by", by)
			}
		}
		kongfile.Fill(limit, periods)
		c.convertPeriods(limit, ours, "limits."+name.Value+".")
		onReply := kongfile.Mapping(limit, "on_reply")
		kongfile.Set(onReply, "reserve", kongfile.NewScalar[int64](0)) // the old plugin charged only afterwards
		kongfile.Set(onReply, "cost_header", header)
		kongfile.Set(onReply, "cost_entry", kongfile.NewScalar(name.Value))
		c.mentionLongWindows(limit)
		converted = append(converted, limit)
	}

	c.takeMainLimit("limits", converted[0])
	for _, rule := range converted[1:] {
		kongfile.Append(c.config, "rules", rule)
	}
	kongfile.Delete(c.config, "header_name")
	kongfile.Delete(c.config, "block_on_first_violation")
}

// takeMainLimit puts the fields of limit into the config, in place of the given field.
func (c *conversion) takeMainLimit(field string, limit *yaml.Node) {
	previous := field
	for key, value := range kongfile.Pairs(limit) {
		kongfile.SetAfter(c.config, previous, key.Value, value)
		previous = key.Value
	}
	kongfile.Delete(c.config, field)
}
