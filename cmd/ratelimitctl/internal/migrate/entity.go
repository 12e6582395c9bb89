package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// convertEntity deals with what stands beside an instance's config, and brings into the config
// whatever of it is kept elsewhere in the file.
func (c *conversion) convertEntity() {
	entity := c.plugin.Entity
	c.inlineSharedConfig()
	c.inlinePartials()
	c.checkKubernetesSources()

	// Open-source Kong refuses these keys even when they are null, as they are in a dump.
	for _, key := range []string{"ordering", "condition", "consumer_group"} {
		if kongfile.Get(entity, key) == nil {
			kongfile.Delete(entity, key)
		} else if key != "consumer_group" {
			c.sayOfEntity(finding.Warning, key, "is kept, but only Kong Enterprise accepts it", "")
		}
	}
}

// inlineSharedConfig copies in an entry of decK's _plugin_configs, which other plugins may use too.
func (c *conversion) inlineSharedConfig() {
	entity := c.plugin.Entity
	if kongfile.Get(entity, "_config") == nil {
		return
	}
	shared := c.File.SharedConfig(c.plugin)
	if shared == nil {
		c.sayOfEntity(finding.Error, "_config", "is not among this file's _plugin_configs", "put the two in one file")
		return
	}
	kongfile.Fill(kongfile.Mapping(entity, "config"), shared)
	c.sayOfEntity(finding.Note, "_config", "copied into config", "")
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
			c.sayOfEntity(finding.Error, "partials", kongfile.Reference(link)+" is not among this file's partials",
				"add its definition to the file, or write its settings under config.redis")
		case path != "config.redis" && path != "redis":
			c.sayOfEntity(finding.Error, "partials", "only a partial for config.redis can be inlined", "")
		default:
			kongfile.Delete(kongfile.Get(entity, "config"), "redis") // which keeps its comments
			settings := cmp.Or(kongfile.Get(partial, "config"), kongfile.NewMapping())
			kongfile.Set(kongfile.Mapping(entity, "config"), "redis", kongfile.Copy(settings))
			c.sayOfEntity(finding.Note, "partials", kongfile.Reference(partial)+" copied into config.redis", "")
			c.inlined = append(c.inlined, partial)
		}
	}
	kongfile.Delete(entity, "partials")
}

// dropInlined removes the partials and shared configs that were copied and that nothing uses now.
func (m *migration) dropInlined() {
	unused := map[*yaml.Node]bool{}
	for _, n := range m.inlined {
		unused[n] = true
	}
	for _, p := range m.File.Plugins() {
		delete(unused, m.File.SharedConfig(p))
		for _, link := range kongfile.Items(p.Entity, "partials") {
			delete(unused, m.find("partials", link))
		}
	}
	for _, root := range m.File.Configurations() {
		for _, partial := range kongfile.Items(root, "partials") {
			if unused[partial] {
				kongfile.DeleteItem(root, "partials", partial)
			} else if len(m.inlined) > 0 {
				m.Add(finding.Warning, partial.Line, "partials", kongfile.Reference(partial)+" is kept, but only Kong Enterprise accepts partials", "")
			}
		}
		configs := kongfile.Get(root, "_plugin_configs")
		for name, shared := range kongfile.Pairs(configs) {
			if unused[shared] && len(configs.Content) == 2 {
				kongfile.Delete(root, "_plugin_configs")
			} else if unused[shared] {
				kongfile.Delete(configs, name.Value)
			}
		}
	}
}

// checkKubernetesSources looks at what a KongPlugin takes from Secrets, and at who attaches it.
func (c *conversion) checkKubernetesSources() {
	entity := c.plugin.Entity
	if kongfile.Get(entity, "configFrom") != nil {
		c.sayOfEntity(finding.Error, "configFrom", "the config is in a Secret, which cannot be converted from here",
			"move it under config, and keep only the password in the Secret with configPatches")
	}
	for _, patch := range kongfile.Items(entity, "configPatches") {
		path := kongfile.Text(patch, "path")
		if field, flat := strings.CutPrefix(path, "/redis_"); flat && c.plugin.Name == bundled {
			kongfile.Set(patch, "path", kongfile.NewScalar("/redis/"+field))
			kongfile.Mapping(kongfile.Mapping(entity, "config"), "redis") // a patch needs its parent
		} else if !strings.HasPrefix(path, "/redis") {
			c.sayOfEntity(finding.Error, "configPatches", "the value of "+path+" is in a Secret, so its meaning cannot be kept from here",
				"write it under config")
		}
	}
	if c.plugin.Parent != nil {
		return
	}
	for _, resource := range c.File.Resources() {
		attached := strings.Split(strings.ReplaceAll(kongfile.Text(resource, "metadata", "annotations", "konghq.com/plugins"), " ", ""), ",")
		if kongfile.Text(resource, "kind") == "KongConsumerGroup" && slices.Contains(attached, kongfile.Text(entity, "metadata", "name")) {
			c.sayOfEntity(finding.Warning, "", "is attached to the KongConsumerGroup "+kongfile.Text(resource, "metadata", "name")+", which only Kong Enterprise has",
				"on open-source Kong, use group_limits and annotate each KongConsumer with konghq.com/tags: group:NAME")
		}
	}
}
