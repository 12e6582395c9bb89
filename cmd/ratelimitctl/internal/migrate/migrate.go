// Package migrate turns the instances of Kong's own limiters in a file into instances of
// rate-limiting-go that limit the same requests in the same way.
//
// An instance is converted whole or not at all. One that cannot be is left exactly as it was, with
// an error on the line at fault, so no limit is ever dropped and a second run changes nothing.
package migrate

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// The plugins that are converted.
const (
	Advanced          = "rate-limiting-advanced"
	Bundled           = "rate-limiting"
	ServiceProtection = "service-protection"
	Response          = "response-ratelimiting"
	AI                = "ai-rate-limiting-advanced"
)

// Plugins lists them in the order of conversion. Where two see the same requests, the later one
// becomes a rule of the earlier one.
var Plugins = []string{Advanced, Bundled, ServiceProtection, Response, AI}

// Options say how to migrate.
type Options struct {
	// Shadow keeps each old instance, and adds the new one beside it as a dry run.
	Shadow bool
}

// File edits f in place, and returns what it has to say and how many instances it converted.
func File(f *kongfile.File, opts Options) (findings []finding.Finding, converted int) {
	log := &finding.Log{File: f}
	for _, gateway := range f.Gateways() {
		m := &migration{
			Log: log, Options: opts, file: gateway,
			entityIndex: map[string]map[[2]string]*yaml.Node{}, valid: map[uint64]bool{},
		}
		converted += m.run()
	}
	return log.Findings(), converted
}

// A migration is the work on one gateway's part of a file.
type migration struct {
	*finding.Log
	Options
	file *kongfile.File

	// plugins are the instances, under the names that they had when the file was read. For a shadow
	// run, those to convert are copies that are not in the file yet.
	plugins   []kongfile.Plugin
	originals map[*yaml.Node]*yaml.Node // of those copies

	ours       *instanceSet // the instances of rate-limiting-go, before the plugin now being converted
	namespaces namespaces
	done       []*conversion
	removal    kongfile.Removal

	// entityIndex finds entities by kind, then by the name and value of a key that identifies them.
	entityIndex map[string]map[[2]string]*yaml.Node

	valid     map[uint64]bool            // the fingerprints of the configs that have passed validation
	overrides map[string]kongfile.Plugin // by group; see overrides.go
}

func (m *migration) run() (converted int) {
	m.plugins = m.file.Plugins()
	m.warnOfOtherLimiters()
	m.dropShadows()
	if m.Shadow {
		m.workOnCopies()
	}
	m.findOverrides()
	m.namespaces = newNamespaces(m.file, m.plugins)

	for _, name := range Plugins {
		m.convertAll(name)
	}
	m.commit()
	converted = len(m.done) + m.dropOverrides()
	if converted > 0 {
		m.convertMemberships()
		m.dropInlined()
		m.renameInOrderings()
		m.checkDocuments()
	}
	return converted
}

// convertAll converts the instances of one plugin: first those that stay where they are, and then
// those on consumer groups, which join them.
func (m *migration) convertAll(name string) {
	f := &family{}
	for i, p := range m.plugins {
		if p.Name == name && !m.isOverride(p) {
			f.add(&m.plugins[i])
		}
	}
	if len(f.ungrouped)+len(f.grouped) == 0 {
		return
	}
	m.ours = m.oursSoFar()
	var all []*conversion
	for _, p := range f.ungrouped {
		all = append(all, m.attempt(*p, f, (*conversion).standAlone))
	}
	for _, p := range f.groupsByPrecedence() {
		all = append(all, m.attempt(*p, f, (*conversion).joinGroupLimits))
	}
	holdBack(all)

	for _, c := range all {
		c.report()
		if !c.stays() {
			m.done = append(m.done, c)
		}
	}
}

func (m *migration) oursSoFar() *instanceSet {
	ours := newInstanceSet()
	for i, p := range m.plugins {
		if p.Name == config.Name {
			ours.add(&m.plugins[i])
		}
	}
	for _, c := range m.done {
		if !c.absorbed {
			ours.add(&c.plugin)
		}
		if c.host != nil {
			ours.add(c.host)
		}
	}
	return ours
}

// holdBack undoes each conversion that failed, and each that shares requests with one that is
// undone. Of a plugin's instances Kong runs only the most specific. With some of them converted it
// would run one of each plugin, and a limit that was overridden would start to apply.
func holdBack(all []*conversion) {
	var queue []*conversion
	for _, c := range all {
		if c.failed() && c.plugin.Enabled {
			queue = append(queue, c)
		}
	}
	if len(queue) > 0 {
		enabled, byEntity := &kongfile.Index{}, map[*yaml.Node]*conversion{}
		for _, c := range all {
			byEntity[c.plugin.Entity] = c
			if c.plugin.Enabled {
				enabled.Add(&c.plugin)
			}
		}
		for ; len(queue) > 0; queue = queue[1:] {
			for _, p := range enabled.Take(queue[0].plugin.Scope) {
				if c := byEntity[p.Entity]; !c.stays() {
					c.heldBy = queue[0].plugin.Line
					queue = append(queue, c)
				}
			}
		}
	}
	for _, c := range slices.Backward(all) {
		if c.stays() {
			c.undoAll()
		}
	}
}

// commit moves instances into and out of the file, now that the outcome of each is known.
func (m *migration) commit() {
	if m.Shadow {
		m.addShadows()
		return
	}
	for _, c := range m.done {
		if p := c.plugin; c.absorbed {
			m.removal.Add(p.Parent, p.List, p.Entity)
		}
		if c.host != nil {
			kongfile.Append(c.host.Parent, c.host.List, c.host.Entity)
		}
	}
	m.removal.Apply()
	m.renameResources()
}

// warnOfOtherLimiters names the instances that a reader might expect to be converted.
func (m *migration) warnOfOtherLimiters() {
	guesses := map[string]string{}
	for _, p := range m.plugins {
		if slices.Contains(Plugins, p.Name) || strings.HasPrefix(p.Name, config.Name) {
			continue
		}
		guess, known := guesses[p.Name]
		if !known {
			guess = schema.DidYouMean(norm.NFKC.String(p.Name), Plugins)
			guesses[p.Name] = guess
		}
		if guess != "" || strings.Contains(p.Name, Bundled) {
			m.AddCommon(finding.Warning, p.Line, "",
				fmt.Sprintf("%q is another plugin, and is left as it was", p.Name), guess)
		}
	}
	for _, n := range m.file.Unread(m.plugins, Plugins) {
		m.Add(finding.Error, n.Line, "",
			n.Value+" is named here, but not in a list of plugins or a KongPlugin, so it is left as it was",
			"check the key above it, or the resource's kind")
	}
}

// isOurs reports whether p is an instance of rate-limiting-go by now.
func isOurs(p kongfile.Plugin) bool { return kongfile.Text(p.Entity, p.NameKey()) == config.Name }
