package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

// Kong runs each of its limiters on a request, but only one instance of rate-limiting-go. So where
// two limiters see the same requests, the second becomes a rule in the instance of the first.

// rival returns an instance of rate-limiting-go that this one cannot stand beside.
func (c *conversion) rival() (kongfile.Plugin, bool) {
	if other, ok := c.ours.byScope[attachment(c.plugin.Scope)]; ok {
		return *other, true
	}
	other, ok := c.ours.enabled.First(c.plugin.Scope)
	return other, ok && c.plugin.Enabled
}

func (c *conversion) refuseBeside(rival kongfile.Plugin, reason string) {
	remedy := "give the limiters one scope and one Redis, or write this limit under rules yourself"
	if c.plugin.Name == ServiceProtection {
		remedy += "; with the bridge, " + config.Name + "-preauth can also hold it"
	}
	message := fmt.Sprintf("applies together with the limiter on line %d (%s). Kong runs one %s for a request, "+
		"and this limit cannot be a rule of it: %s", rival.Line, rival.Scope, config.Name, reason)
	c.sayAt(c.plugin.Line, finding.Error, "", message, remedy)
}

// becomeRules moves the instance's limits into the rules of each instance that sees its requests.
func (c *conversion) becomeRules(rival kongfile.Plugin) {
	own := c.plugin.Scope
	cover, covered := c.ours.covering(own)
	sibling, overridden := c.family.sibling(c.plugin)
	switch {
	case !c.plugin.Enabled || !rival.Enabled:
		c.refuseBeside(rival, "one of the two is disabled")
	case c.plugin.Parent == nil || rival.Parent == nil:
		c.refuseBeside(rival, "Kubernetes attaches the two separately")
	case overridden:
		c.refuseBeside(rival,
			fmt.Sprintf("it overrides or gives way to the instance on line %d, which a rule cannot do", sibling.Line))
	case own.Consumer != "" || !covered:
		c.refuseBeside(rival, "the two do not cover the same requests")

	case len(kongfile.Items(cover.Entity, "config", "rules")) >= config.MaxRules:
		c.refuseBeside(cover, fmt.Sprintf("that instance has %d rules already", config.MaxRules))
	default:
		c.addRulesTo(cover)
	}
}

func (c *conversion) addRulesTo(cover kongfile.Plugin) {
	namespace := kongfile.Text(cover.Entity, "config", "namespace")
	hosts := []kongfile.Plugin{cover}
	for host := range c.ours.enabled.Overlapping(c.plugin.Scope) {
		switch {
		case gateway.Precedence(host.Scope) <= gateway.Precedence(cover.Scope): // it is cover, or gives way to it here
		case namespace == "" || kongfile.Text(host.Entity, "config", "namespace") != namespace:
			c.refuseBeside(host,
				fmt.Sprintf("that instance and the one on line %d would each keep their own count of it", cover.Line))
			return
		default:
			hosts = append(hosts, host)
		}
	}

	own := c.resolve(c.plugin)
	for _, host := range hosts {
		c.willEdit(host)
		if c.failed() {
			return
		}
		theirs := c.resolve(host)
		if own != nil && theirs != nil && !sameStore(own, theirs) {
			c.refuseBeside(host, "the two count in different places")
			return
		}
		for _, rule := range c.rules(host, cover) {
			kongfile.Append(kongfile.Get(host.Entity, "config"), "rules", rule)
		}
		c.validate(host)
		if c.failed() {
			return
		}
		c.warnOfInherited(host.Line, own, theirs, "this limit", ruleInherits)
	}
	c.absorbed = true
	c.joined = hosts
	c.sayf(finding.Note, "this %s is now a rule of the instance on line %d", c.plugin.Name, cover.Line)
}

// ruleFields are the fields of a converted main limit, which a rule has too.
var ruleFields = []string{
	"limit", "window_size", "window_type", "calendar", "period", "group_limits",
	"identifier", "limit_by", "compound_identifier", "counter_key", "header_name", "path", "custom_key",
	"expressions", "on_reply",
}

// rules returns the instance's main limit and its own rules as rules for host.
func (c *conversion) rules(host, cover kongfile.Plugin) []*yaml.Node {
	main := kongfile.NewMapping()
	kongfile.Set(main, "name", kongfile.NewScalar(c.plugin.Name))
	for _, field := range ruleFields {
		if value := kongfile.Get(c.config, field); value != nil {
			kongfile.Set(main, field, kongfile.Copy(value))
		}
	}
	rules := []*yaml.Node{main}
	for _, rule := range kongfile.Items(c.config, "rules") {
		rules = append(rules, kongfile.Copy(rule))
	}

	own := c.plugin.Scope
	for _, rule := range rules {
		if kongfile.Get(rule, "limit_by") == nil { // beside the host's identifier, the default would mislead
			setDefault(rule, "identifier", string(fields.ByConsumer))
		}
		c.keepRefusal(rule, host, "error_code", kongfile.NewScalar[int64](429))
		c.keepRefusal(rule, host, "error_message", kongfile.NewScalar("API rate limit exceeded"))
		if !own.Covers(cover.Scope) {
			c.confine(rule, host, "services", own.Service)
			c.confine(rule, host, "routes", own.Route)
		}
	}
	return rules
}

// keepRefusal gives a rule the instance's error_code or error_message, unless it would take the same from host.
func (c *conversion) keepRefusal(rule *yaml.Node, host kongfile.Plugin, field string, usual *yaml.Node) {
	own := cmp.Or(kongfile.Get(c.config, field), usual)
	inherited := cmp.Or(kongfile.Get(host.Entity, "config", field), usual)
	if !kongfile.Equal(own, inherited) {
		kongfile.Set(rule, field, own)
	}
}

// confine makes a rule apply only to the named route or service, if there is one.
func (c *conversion) confine(rule *yaml.Node, host kongfile.Plugin, field, name string) {
	if isUnnamed(name) {
		c.refuseBeside(host, "a rule needs the name of its route or service")
	} else if name != "" {
		kongfile.Set(rule, field, kongfile.NewList(kongfile.NewScalar(name)))
		kongfile.SetText(rule, "name", ruleName(kongfile.Text(rule, "name"), name))
	}
}

// ruleName joins texts into a name that a rule may have.
func ruleName(parts ...string) string {
	const longest = 64
	name := strings.Join(parts, ":")
	if len(name) > longest || strings.ContainsFunc(name, func(c rune) bool {
		return !strings.ContainsRune(ruleNameAlphabet, c)
	}) {
		return strings.Join(append(slices.Clone(parts[:len(parts)-1]), limiter.Digest(name)[:12]), ":")
	}
	return name
}

const ruleNameAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"

// willEdit makes edits to another instance part of this conversion, which fails if that one may not be edited.
func (c *conversion) willEdit(other kongfile.Plugin) {
	switch {
	case !isOurs(other) || !kongfile.IsMapping(kongfile.Get(other.Entity, "config")):
		c.sayf(finding.Error, "belongs in the instance on line %d, which could not be converted", other.Line)
	case c.Shadow && other.Name == config.Name:
		c.sayf(finding.Error, "belongs in the instance on line %d, which is live, so a shadow run leaves it alone",
			other.Line)
	default:
		c.undo = append(c.undo, kongfile.Snapshot(other.Entity))
	}
}
