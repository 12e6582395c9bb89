package migrate

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// A conversion is the work on one instance.
type conversion struct {
	*migration
	family *family
	plugin kongfile.Plugin
	config *yaml.Node

	// spellings are the file's own names for the fields that the conversion made, for its errors.
	spellings map[string]string

	absorbed    bool              // its limit has gone into other instances, so it is to be removed
	host        *kongfile.Plugin  // an instance to add for that
	joined      []kongfile.Plugin // the instances in which it has become rules
	inlined     []*yaml.Node      // the partials and shared configs that were copied in
	groups      []string          // the consumer groups that its limits name
	readsGroups bool              // an expression may name any group
	importable  bool              // ratelimitctl import can carry its counts
	heldBy      int               // the line of an instance that it has to stay with

	remarks []remark // held back until the outcome is known
	undo    []func()
}

type remark struct {
	*wording
	at     kongfile.Position
	common bool // see [finding.Log.AddCommon]
}

// A wording is a finding without its place.
type wording struct {
	severity                   finding.Severity
	field, message, suggestion string
}

// attempt converts p by the given steps.
func (m *migration) attempt(p kongfile.Plugin, f *family, steps func(*conversion)) *conversion {
	c := &conversion{migration: m, family: f, plugin: p, undo: []func(){kongfile.Snapshot(p.Entity)}}
	steps(c)
	if c.failed() {
		c.undoAll()
	}
	return c
}

func (c *conversion) undoAll() {
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
	c.undo = nil
}

func (c *conversion) failed() bool {
	return slices.ContainsFunc(c.remarks, func(r remark) bool { return r.severity == finding.Error })
}

// stays reports whether the instance is left as it was.
func (c *conversion) stays() bool { return c.heldBy > 0 || c.failed() }

// report logs the remarks that fit the outcome.
func (c *conversion) report() {
	p, stays := c.plugin, c.stays()
	for _, r := range c.remarks {
		switch {
		case stays && r.severity != finding.Error:
		case r.common:
			c.AddCommon(r.severity, r.at.Line, r.field, r.message, r.suggestion)
		default:
			c.AddAt(r.severity, r.at, r.field, r.message, r.suggestion)
		}
	}
	if c.heldBy > 0 {
		c.AddCommon(finding.Error, p.Line, "",
			fmt.Sprintf("this %s is left as it was, together with the one on line %d", p.Name, c.heldBy),
			"one of them overrides the other, and if only one were converted, both limits would apply")
	} else if stays {
		c.Add(finding.Note, p.Line, "", fmt.Sprintf("this %s (%s) is left as it was", p.Name, p.Scope), "")
	}
	if !stays {
		c.remarks = nil
		c.undo = nil
	}
}

func (c *conversion) sayAt(line int, severity finding.Severity, field, message, suggestion string) {
	w := &wording{severity: severity, field: field, message: message, suggestion: suggestion}
	c.remarks = append(c.remarks, remark{wording: w, at: kongfile.Position{Line: line}})
}

// sayf remarks on the instance as a whole.
func (c *conversion) sayf(severity finding.Severity, format string, args ...any) {
	c.sayAt(c.plugin.Line, severity, "", fmt.Sprintf(format, args...), "")
}

// say remarks on a field at the top of the instance's config.
func (c *conversion) say(severity finding.Severity, field, message, suggestion string) {
	c.sayAt(c.lineOf(field), severity, field, message, suggestion)
}

// mention is say for what holds for many instances, and is said once for all of them.
func (c *conversion) mention(w *wording) {
	at := kongfile.Position{Line: c.lineOf(w.field)}
	c.remarks = append(c.remarks, remark{wording: w, at: at, common: true})
}

func (c *conversion) lineOf(field string) int {
	for _, mapping := range []*yaml.Node{kongfile.Get(c.plugin.Entity, "config"), c.plugin.Entity} {
		if key := kongfile.Key(mapping, field); key != nil && key.Line > 0 {
			return key.Line
		}
	}
	return c.plugin.Line
}

// standAlone converts an instance that is on no consumer group.
func (c *conversion) standAlone() {
	c.convertConfig()
	if c.failed() {
		return
	}
	if rival, ok := c.rival(); ok {
		c.becomeRules(rival)
		return
	}
	if kongfile.Get(c.config, "namespace") == nil {
		c.setNamespace(c.plugin, c.config)
	}
	c.renameEntity()
	c.warnOfUnseenRivals()
}

// convertConfig rewrites the instance's config and validates the result.
func (c *conversion) convertConfig() {
	c.convertEntity()
	if c.failed() {
		return
	}
	c.config = kongfile.Mapping(c.plugin.Entity, "config")
	if !kongfile.IsMapping(c.config) {
		c.say(finding.Error, "config", "must be a mapping of fields",
			"if a template fills it in, render the file first")
		return
	}
	c.spellings = map[string]string{}
	expressions := c.takeExpressions()
	switch c.plugin.Name {
	case Advanced:
		c.convertAdvanced()
	case Bundled:
		c.convertBundled()
	case ServiceProtection:
		c.convertServiceProtection()
	case Response:
		c.convertResponse()
	case AI:
		c.convertAI()
	}
	c.putExpressions(expressions)
	if !c.failed() {
		c.validate(c.plugin)
	}
	c.spellings = nil
}

// validate reports whatever Kong would refuse in p, or the plugin server could not run as written.
func (c *conversion) validate(p kongfile.Plugin) {
	fingerprint := kongfile.Fingerprint(c.file.Config(p))
	if c.valid[fingerprint] {
		return
	}
	_, err := c.file.Validate(p, config.Schema)
	if err == nil {
		c.valid[fingerprint] = true
		return
	}
	for _, problem := range finding.Problems(err) {
		line := c.file.LineOf(p, problem.Path)
		c.sayAt(line, finding.Error, c.spell(problem.Path), problem.Message, problem.Suggestion)
	}
}

// spell names a field as the file does.
func (c *conversion) spell(path schema.Path) string {
	return cmp.Or(c.spellings[path.String()], path.String())
}

// setDefault gives a field a value unless it has one, and reports whether it did.
func setDefault[T string | bool](mapping *yaml.Node, key string, value T) bool {
	if kongfile.Get(mapping, key) != nil {
		return false
	}
	kongfile.Set(mapping, key, kongfile.Shared(value))
	return true
}

// value returns what a field of the instance's config holds.
func (c *conversion) value(keys ...string) any { return c.file.Value(kongfile.Get(c.config, keys...)) }

// refuseForeign reports the fields of ours that the old plugin does not have. Such a file never
// loaded, so there is no behaviour to keep.
func (c *conversion) refuseForeign(fields ...string) {
	for _, field := range fields {
		if kongfile.Get(c.config, field) != nil {
			c.say(finding.Error, field, "is not a field of "+c.plugin.Name, "remove it, or correct the plugin's name")
		}
	}
}
