package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

var aiHeaders = &wording{
	severity: finding.Warning,
	message: "clients now get RateLimit-Remaining and X-RateLimit-* in place of X-AI-RateLimit-*, " +
		"and a refusal names no provider",
}

var promptReserved = &wording{
	severity: finding.Note,
	message:  "a request now holds its estimated tokens until its reply says what it used",
}

// convertAI rewrites a config of ai-rate-limiting-advanced. We read tokens from the reply and know
// nothing of providers, so only one limit on all of the scope's requests maps.
func (c *conversion) convertAI() {
	c.refuseForeign("limit", "window_size", "rules")
	for _, field := range []string{"request_prompt_count_function", "custom_cost_count_function"} {
		if kongfile.Get(c.config, field) != nil {
			c.say(finding.Error, field, "is Lua, which this plugin does not run",
				"have the upstream name the cost in a header, and use on_reply.cost_header")
		}
	}

	field, limit := "llm_providers", kongfile.NewMapping()
	counted := kongfile.Get(c.config, "tokens_count_strategy")
	switch providers, policies := kongfile.Items(c.config, "llm_providers"), kongfile.Items(c.config, "policies"); {
	case len(providers) == 1 && len(policies) == 0:
		c.convertProvider(providers[0], limit)
	case len(providers) == 0 && len(policies) == 1:
		field = "policies"
		counted = cmp.Or(c.convertPolicy(policies[0], limit), counted)
	case len(policies) > 0:
		c.say(finding.Error, "policies",
			"has several limits that depend on the request, and only a single one can be converted",
			"write them as group_limits or rules, each with on_reply.llm_tokens")
	default:
		var names []string
		for _, provider := range providers {
			names = append(names, kongfile.Text(provider, "name"))
		}
		named := cmp.Or(strings.Join(names, ", "), "none")
		c.say(finding.Error, "llm_providers",
			"must name exactly one provider, as this plugin cannot tell which one answered; it names "+named,
			"give each provider a route with its own instance, and migrate again")
	}
	kongfile.Set(kongfile.Mapping(limit, "on_reply"), "llm_tokens", c.weights(counted))
	if c.failed() {
		return
	}

	c.takeMainLimit(field, limit)
	for _, unused := range []string{
		"llm_providers", "policies", "tokens_count_strategy", "llm_format", "error_hide_providers", "disable_penalty",
		"request_prompt_count_function", "custom_cost_count_function", "decrease_by_fractions_in_redis",
	} {
		kongfile.Delete(c.config, unused)
	}
	// The old plugin ended such a message with the names of the providers.
	if strings.HasSuffix(strings.TrimSpace(kongfile.Text(c.config, "error_message")), "provider(s):") {
		kongfile.Delete(c.config, "error_message")
	}
	c.keepEnterpriseStore()
	c.mentionIdentity("identifier")
	c.mentionLongWindows(c.config)
	c.mention(needsBridge)
	c.mention(aiHeaders)
	c.mention(promptReserved)
}

// weights returns llm_tokens for a tokens_count_strategy, which may be nil.
func (c *conversion) weights(strategy *yaml.Node) *yaml.Node {
	var input, output int64
	switch cmp.Or(kongfile.Text(strategy), "total_tokens") {
	case "total_tokens":
		input = 1
		output = 1
	case "prompt_tokens":
		input = 1
	case "completion_tokens":
		output = 1
	default:
		c.say(finding.Error, "tokens_count_strategy",
			"only total_tokens, prompt_tokens and completion_tokens can be converted; "+
				"cost needs the prices in ai-proxy",
			"write the prices under on_reply.llm_tokens.models, as docs/llm.md shows")
	}
	weights := kongfile.NewMapping()
	weights.Style = yaml.FlowStyle
	kongfile.Set(weights, "input", kongfile.NewScalar(input))
	kongfile.Set(weights, "output", kongfile.NewScalar(output))
	return weights
}

// convertProvider fills in limit from an entry of llm_providers.
func (c *conversion) convertProvider(provider, limit *yaml.Node) {
	name := kongfile.Text(provider, "name")
	if name == "requestPrompt" {
		c.say(finding.Error, "llm_providers",
			"requestPrompt counts by a Lua function, which this plugin does not run", "")
	}
	for _, field := range []string{"limit", "window_size"} {
		value := kongfile.Get(provider, field)
		if value != nil && value.Kind == yaml.ScalarNode { // before Kong 3.10, a provider had one window
			value = kongfile.NewList(value)
		}
		kongfile.Set(limit, field, cmp.Or(value, kongfile.NewList()))
		c.spellings[field] = "llm_providers[0]." + field
	}
	c.say(finding.Warning, "llm_providers",
		"the limit now counts the tokens of every reply in its scope, not only those of "+name, "")
}

// convertPolicy fills in limit from an entry of policies. It returns the entry's own
// tokens_count_strategy, or nil.
func (c *conversion) convertPolicy(policy, limit *yaml.Node) (counted *yaml.Node) {
	limits, sizes := kongfile.NewList(), kongfile.NewList()
	for i, window := range kongfile.Items(policy, "limits") {
		if own := kongfile.Get(window, "tokens_count_strategy"); i > 0 && !kongfile.Equal(own, counted) {
			c.say(finding.Error, "policies", "its limits count different tokens",
				"write a rule for each, with its own on_reply.llm_tokens")
		} else {
			counted = own
		}
		most, size := kongfile.Get(window, "limit"), kongfile.Get(window, "window_size")
		if most != nil && size != nil {
			limits.Content = append(limits.Content, most)
			sizes.Content = append(sizes.Content, size)
		} else {
			c.say(finding.Error, "policies", "each of its limits needs limit and window_size", "")
		}
	}
	kongfile.Set(limit, "limit", limits)
	kongfile.Set(limit, "window_size", sizes)
	known := []string{"id", "limits", "match"}
	for key, value := range kongfile.Pairs(policy) {
		if key.Value == "window_type" {
			kongfile.Set(limit, key.Value, value)
		} else if !slices.Contains(known, key.Value) && kongfile.Get(policy, key.Value) != nil {
			c.sayAt(key.Line, finding.Error, "policies[0]."+key.Value, "has no counterpart in this plugin", "")
		}
	}

	matches := kongfile.Items(policy, "match")
	for _, match := range matches {
		by := kongfile.Text(match, "type")
		if len(matches) > 1 || by != "consumer" && by != "ip" || len(kongfile.Items(match, "values")) > 0 ||
			c.file.Value(kongfile.Get(match, "partition_by")) != true {
			c.sayAt(match.Line, finding.Error, "policies[0].match",
				"a match on "+by+" cannot be converted; only counting by each consumer or each ip can",
				"attach an instance to that consumer or route, or write the condition as a rule")
		}
		kongfile.Set(limit, "identifier", kongfile.NewScalar(by))
	}
	return counted
}
