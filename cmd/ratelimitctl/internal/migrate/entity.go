package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// convertEntity deals with what stands beside an instance's config, and brings into the config
// whatever of it is kept elsewhere in the file.
func (c *conversion) convertEntity() {
	entity := c.plugin.Entity
	c.inlineSharedConfig()
	c.inlinePartials()
	c.checkKubernetesSources()

	// Open-source Kong refuses these keys even when they are null, as they are in a dump.
	for _, key := range []string{"ordering", "consumer_group"} {
		if kongfile.Get(entity, key) == nil {
			kongfile.Delete(entity, key)
		}
	}
	if kongfile.Get(entity, "ordering") != nil {
		c.say(finding.Warning, "ordering", "is kept, but only Kong Enterprise accepts it", "")
	}
	for _, protocol := range kongfile.Items(entity, "protocols") {
		if !slices.Contains(schema.Protocols, protocol.Value) && !c.file.IsTemplate(protocol) {
			c.say(finding.Error, "protocols", config.Name+" runs only on "+strings.Join(schema.Protocols, ", "),
				"remove "+protocol.Value)
		}
	}
}

// newSuffix ends the name of a new thing whose old name is still taken when it is created.
const newSuffix = "-go"

var (
	idRemoved = &wording{
		severity: finding.Note,
		field:    "id",
		message:  "is removed, since the old plugin still has it when decK creates the new one",
	}
	nameChanged = &wording{
		severity: finding.Note,
		field:    "instance_name",
		message: "now ends in " + newSuffix +
			", since the old plugin still has its name when decK creates the new one",
	}
)

// renameEntity makes the instance one of rate-limiting-go. To decK that is another entity, which it
// creates before it deletes the old one, so the two cannot share what Kong wants unique.
func (c *conversion) renameEntity() {
	entity := c.plugin.Entity
	kongfile.SetText(entity, c.plugin.NameKey(), config.Name)
	if kongfile.Get(entity, "id") != nil {
		c.mention(idRemoved)
		kongfile.Delete(entity, "id")
	}
	if name := kongfile.Text(entity, "instance_name"); name != "" {
		c.mention(nameChanged)
		kongfile.SetText(entity, "instance_name", name+newSuffix)
	}
}

// renameInOrderings has the plugins that ran before or after an old limiter do so with ours.
func (m *migration) renameInOrderings() {
	converted := map[string]bool{}
	for _, c := range m.done {
		converted[c.plugin.Name] = true
	}
	isOld := func(n *yaml.Node) bool { return converted[n.Value] }
	for _, p := range m.plugins {
		for _, phases := range kongfile.Pairs(kongfile.Get(p.Entity, "ordering")) {
			names := kongfile.Items(phases, "access")

			if slices.ContainsFunc(names, isOld) && !lists(names, config.Name) && !isOurs(p) {
				kongfile.Append(phases, "access", kongfile.NewScalar(config.Name))
				m.Add(finding.Note, p.Line, "ordering", "now names "+config.Name+" too", "")
			}
		}
	}
}

// checkDocuments looks at what decides where a configuration can be applied.
func (m *migration) checkDocuments() {
	for _, root := range m.file.Configurations() {
		if key := kongfile.Key(root, "_workspace"); kongfile.Text(root, "_workspace") == "default" && !m.Shadow {
			m.Add(finding.Note, key.Line, key.Value,
				"is removed: it named the default, and open-source Kong has no workspaces", "")
			kongfile.Delete(root, key.Value)
		} else if kongfile.Get(root, "_workspace") != nil {
			m.Add(finding.Warning, key.Line, key.Value, "is kept, but only Kong Enterprise has workspaces",
				"remove it to apply the file to open-source Kong")
		}
		if tags := kongfile.Get(root, "_info", "select_tags"); tags != nil {
			m.Add(finding.Note, tags.Line, "select_tags",
				"this file is one part of a gateway; "+
					"an old limiter in another part no longer overrides those here, or gives way to them",
				"migrate all parts, and apply them together")
		}
	}
}

var sharedCopied = &wording{
	severity: finding.Note,
	field:    "_config",
	message:  "is copied into config",
}

// inlineSharedConfig copies in an entry of decK's _plugin_configs, which other plugins may use too.
func (c *conversion) inlineSharedConfig() {
	entity := c.plugin.Entity
	if kongfile.Get(entity, "_config") == nil {
		return
	}
	shared := c.file.SharedConfig(c.plugin)
	if shared == nil {
		c.say(finding.Error, "_config", "is not among this file's _plugin_configs", "put the two in one file")
		return
	}
	kongfile.Fill(kongfile.Mapping(entity, "config"), shared)
	c.mention(sharedCopied)
	kongfile.Delete(entity, "_config")
	c.inlined = append(c.inlined, shared)
}

// inlinePartials copies in Kong Enterprise's partials. As there, a partial replaces what it links to.
func (c *conversion) inlinePartials() {
	entity := c.plugin.Entity
	for _, link := range kongfile.Items(entity, "partials") {
		partial := c.find("partials", link)
		path := cmp.Or(kongfile.Text(link, "path"), "config.redis")
		switch {
		case partial == nil:
			c.say(finding.Error, "partials", kongfile.Reference(link)+" is not among this file's partials",
				"add its definition to the file, or write its settings under config.redis")
		case path != "config.redis" && path != "redis":
			c.say(finding.Error, "partials", "only a partial for config.redis can be inlined", "")
		default:
			settings := cmp.Or(kongfile.Get(partial, "config"), kongfile.NewMapping())
			kongfile.Set(kongfile.Mapping(entity, "config"), "redis", kongfile.Copy(settings))
			c.say(finding.Note, "partials", kongfile.Reference(partial)+" is copied into config.redis", "")
			c.inlined = append(c.inlined, partial)
		}
	}
	kongfile.Delete(entity, "partials")
}

// dropInlined removes the partials and shared configs that were copied and that nothing uses now.
func (m *migration) dropInlined() {
	unused := map[*yaml.Node]bool{}
	for _, c := range m.done {
		for _, n := range c.inlined {
			unused[n] = true
		}
	}
	if len(unused) == 0 {
		return
	}
	for _, p := range m.file.Plugins() {
		delete(unused, m.file.SharedConfig(p))
		for _, link := range kongfile.Items(p.Entity, "partials") {
			delete(unused, m.find("partials", link))
		}
	}
	for _, root := range m.file.Configurations() {
		for _, partial := range kongfile.Items(root, "partials") {
			if unused[partial] {
				m.removal.Add(root, "partials", partial)
			} else {
				m.Add(finding.Warning, partial.Line, "partials",
					kongfile.Reference(partial)+" is kept, but only Kong Enterprise accepts partials", "")
			}
		}
		if configs := kongfile.Get(root, "_plugin_configs"); kongfile.IsMapping(configs) {
			kongfile.DeleteFunc(configs, func(shared *yaml.Node) bool { return unused[shared] })
			if len(configs.Content) == 0 {
				kongfile.Delete(root, "_plugin_configs")
			}
		}
	}
	m.removal.Apply()
}

// lists reports whether text is among the items of a list.
func lists(items []*yaml.Node, text string) bool {
	return slices.ContainsFunc(items, func(n *yaml.Node) bool { return kongfile.Text(n) == text })
}
