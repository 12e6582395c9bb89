// Package check validates the instances of our plugins in a Kong file without Kong, and warns of those
// that are valid but unlikely to do what their author means.
package check

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// File checks f, and returns what it found and how many instances it checked.
func File(f *kongfile.File) (findings []finding.Finding, instances int) {
	log := &finding.Log{File: f}
	for _, part := range f.Gateways() {
		instances += newChecker(log, part).run()
	}
	return log.Findings(), instances
}

// A checker works on one gateway's part of a file.
type checker struct {
	*finding.Log
	file     *kongfile.File
	plugins  []kongfile.Plugin
	attached map[attachment]int // the line of each instance so far
	guesses  map[string]string  // what each other plugin's name may be a slip for

	instances  []instance // those that are valid and enabled
	incomplete bool       // some instance is not among them, as it could not be read

	counters map[counterName]counter // the first with each name
	guards   map[string]guard        // the first in each namespace

	groups map[string]bool // those that some instance names
}

func newChecker(log *finding.Log, part *kongfile.File) *checker {
	return &checker{
		Log:      log,
		file:     part,
		plugins:  part.Plugins(),
		attached: map[attachment]int{},
		guesses:  map[string]string{},
		counters: map[counterName]counter{},
		guards:   map[string]guard{},
		groups:   map[string]bool{},
	}
}

// An attachment is what Kong allows only one of.
type attachment struct {
	plugin string
	scope  kongfile.Scope
}

// An instance is a valid instance of the rate limiter.
type instance struct {
	*kongfile.Plugin
	*config.Config
}

// pathOf returns the path of a config's i'th limit. The main limit's is empty.
func pathOf(i int) schema.Path {
	if i == 0 {
		return nil
	}
	return schema.Path{}.Field("rules").Entry(i - 1)
}

// ours are the plugins that are checked.
var ours = []string{config.Name, config.PreauthName, backpressure.Name}

func (c *checker) run() (instances int) {
	for i := range c.plugins {
		switch p := &c.plugins[i]; p.Name {
		case config.Name:
			c.limiter(p, config.Schema)
		case config.PreauthName:
			c.limiter(p, config.PreauthSchema)
		case backpressure.Name:
			c.backpressure(*p)
		default:
			c.other(*p)
			continue
		}
		instances++
	}
	for _, name := range c.file.Unread(c.plugins, ours) {
		c.Add(finding.Error, name.Line, "",
			name.Value+" is named here, but not in a list of plugins or a KongPlugin, so it was not checked",
			"check the key above it, or the resource's kind")
	}
	c.warnOfMissingAuthentication()
	c.warnOfOverrides(config.Name)
	c.warnOfOverrides(config.PreauthName)
	c.warnOfWindowsWithoutHistory()
	c.warnOfMisspeltPlaces()

	consumers := c.readConsumers()
	c.checkTags(consumers)
	c.warnOfMixedPlans(consumers)
	return instances
}

func (c *checker) limiter(p *kongfile.Plugin, s schema.Plugin) {
	values, ok := c.validate(*p, s)
	if !ok {
		c.incomplete = true
		return
	}
	resolved, err := config.Resolve(values, "")
	if err != nil {
		c.refuseUnresolved(*p, err)
		c.incomplete = true
		return
	}
	in := instance{Plugin: p, Config: resolved}
	c.reportMistakes(in)
	c.notePreauth(in)
	if !p.Enabled {
		return
	}
	c.instances = append(c.instances, in)
	if in.Redis == nil {
		c.warnOfLocalCounting(*p, values)
	}
	c.warnOfIdleSettings(in)
	c.warnOfUnnamedIdentifiers(in)
	c.warnOfPooledPlans(in)
	c.warnOfNamespaceConflicts(in)
}

// reportMistakes points at the mistake in each expression that does not compile.
func (c *checker) reportMistakes(in instance) {
	for _, mistake := range in.Mistakes {
		written := kongfile.At(c.file.Config(*in.Plugin), mistake.Path)
		at := c.file.PositionIn(written, kongfile.Position{Line: mistake.Line, Column: mistake.Column})
		c.AddAt(finding.Error, at, mistake.Path.String(), mistake.Message, suggestComparison(written.Value, mistake))
	}
}

// suggestComparison answers a mistake at an equals sign that stands alone.
func suggestComparison(expression string, mistake config.Mistake) string {
	lines := strings.Split(expression, "\n")
	if mistake.Line < 1 || mistake.Line > len(lines) {
		return ""
	}
	line := []rune(lines[mistake.Line-1])
	rest := string(line[min(max(mistake.Column-1, 0), len(line)):])
	if strings.HasPrefix(rest, "=") && !strings.HasPrefix(rest, "==") {
		return "to compare, write =="
	}
	return ""
}

// validate reports what Kong would refuse in an instance, and returns its values if they are valid.
func (c *checker) validate(p kongfile.Plugin, s schema.Plugin) (schema.Values, bool) {
	place := attachment{plugin: p.Name, scope: p.Scope}
	if first, twice := c.attached[place]; twice {
		c.Add(finding.Error, p.Line, "",
			fmt.Sprintf("Kong allows one %s per scope, and line %d has the same (%s)", p.Name, first, p.Scope),
			"merge the two into one instance")
	} else {
		c.attached[place] = p.Line
	}
	c.entity(p, s)

	for _, key := range []string{"configFrom", "configPatches", "partials", "_config"} {
		if kongfile.Get(p.Entity, key) == nil || key == "_config" && c.file.SharedConfig(p) != nil {
			continue
		}
		c.Add(finding.Warning, kongfile.Key(p.Entity, key).Line, key,
			"brings in settings from elsewhere, which were not checked", "")
		if key == "configFrom" || key == "_config" {
			return schema.Values{}, false
		}
	}
	values, err := c.file.Validate(p, s)
	if err != nil {
		c.Refusal(p, err)
	}
	return values, err == nil
}

// refuseUnresolved reports the error from resolving a valid config.
func (c *checker) refuseUnresolved(p kongfile.Plugin, err error) {
	if refusal := c.file.DiscountTemplates(p, err); refusal != nil {
		c.Refusal(p, refusal)
	}
}

// entityKeys are those of a plugin in Kong, in Kong Enterprise and in decK.
var entityKeys = []string{
	"name", "config", "enabled", "protocols", "tags", "id", "instance_name", "created_at", "updated_at",
	"service", "route", "consumer", "consumer_group", "ordering", "partials", "condition", "ws_id", "run_on",
}

// entity checks what stands beside an instance's config.
func (c *checker) entity(p kongfile.Plugin, s schema.Plugin) {
	for key := range kongfile.Pairs(p.Entity) {
		isField := func(f schema.Field) bool { return f.Name == key.Value }
		switch {
		case kongfile.Get(p.Entity, key.Value) != nil && key.Value == "condition":
			c.Add(finding.Warning, key.Line, key.Value, "only Kong Enterprise accepts a condition beside config",
				"write it as expressions.condition under config")
		case slices.Contains(entityKeys, key.Value):
		case key.Value == "expressions" && kongfile.Get(p.Entity, key.Value) == nil: // as Kong Enterprise dumps it
		case slices.ContainsFunc(s.Fields, isField):
			c.Add(finding.Error, key.Line, key.Value, "is outside config", "indent it under config")
		case p.Parent != nil && !strings.HasPrefix(key.Value, "_"):
			c.Add(finding.Error, key.Line, key.Value, "unknown field of a plugin",
				schema.DidYouMean(key.Value, entityKeys))
		}
	}
	for _, protocol := range kongfile.Items(p.Entity, "protocols") {
		if !slices.Contains(schema.Protocols, protocol.Value) && !c.file.IsTemplate(protocol) {
			c.Add(finding.Error, protocol.Line, "protocols",
				"must be among "+strings.Join(schema.Protocols, ", "), "")
		}
	}
	if p.Scope.ConsumerGroup != "" {
		c.Add(finding.Warning, p.Line, "", "only Kong Enterprise can attach a plugin to a consumer group",
			"on open-source Kong, tag the consumers group:NAME and use group_limits")
	}
}

// other looks at an instance of a plugin that is not ours.
func (c *checker) other(p kongfile.Plugin) {
	guess, known := c.guesses[p.Name]
	if !known {
		guess = schema.DidYouMean(norm.NFKC.String(p.Name), ours)
		if slices.Contains(migrate.Plugins, p.Name) {
			guess = "ratelimitctl migrate turns it into " + config.Name
		}
		c.guesses[p.Name] = guess
	}
	if guess != "" {
		c.AddCommon(finding.Warning, p.Line, "", p.Name+" was not checked", guess)
	}
}
