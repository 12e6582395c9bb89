package kongfile

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/plugin/schema"
)

// A Plugin is one plugin instance in a file.
type Plugin struct {
	Name    string // of the plugin, such as rate-limiting-go
	Scope   Scope
	Enabled bool
	Line    int // of its name

	Entity *yaml.Node // the mapping that holds its name and config
	Parent *yaml.Node // the mapping in which a list holds Entity; nil for a Kubernetes resource
	List   string     // the key of that list
	Root   *yaml.Node // of its document; nil for a Kubernetes resource
}

// A Scope is what an instance is attached to. Entities go by name, or else by id, or else by line.
// The zero Scope is global.
type Scope struct {
	Service, Route, Consumer, ConsumerGroup string

	// RouteService is the service of Route, if the file says.
	RouteService string

	// Resource names a KongPlugin, or a KongClusterPlugin that is not global. Annotations on other
	// resources attach it, so the rest of its scope is unknown.
	Resource string
}

func (s Scope) String() string {
	var parts []string
	for _, part := range [][2]string{
		{"resource", s.Resource}, {"service", s.Service}, {"route", s.Route},
		{"consumer", s.Consumer}, {"consumer group", s.ConsumerGroup},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "global")
}

// NameKey returns the key of Entity that holds the plugin's name.
func (p Plugin) NameKey() string {
	if p.Parent == nil {
		return "plugin"
	}
	return "name"
}

// Plugins returns the instances of every plugin, in the order of their lines.
func (f *File) Plugins() []Plugin {
	var found []*Plugin
	for _, p := range f.parts {
		finder := finder{
			File:          f,
			names:         map[[2]string]string{},
			routeServices: map[string]string{},
			unnamed:       map[int]int{},
		}
		for _, root := range p.configurations {
			finder.visit(root, root, Scope{})
		}
		for _, plugin := range finder.plugins {
			finder.complete(&plugin.Scope)
		}
		found = append(found, finder.plugins...)
	}
	for _, resource := range f.Resources() {
		if kind := Text(resource, "kind"); kind == "KongPlugin" || kind == "KongClusterPlugin" {
			found = append(found, new(f.resourcePlugin(resource)))
		}
	}
	slices.SortStableFunc(found, func(a, b *Plugin) int { return a.Line - b.Line })
	plugins := make([]Plugin, len(found))
	for i, p := range found {
		plugins[i] = *p
	}
	return plugins
}

func (f *File) resourcePlugin(resource *yaml.Node) Plugin {
	p := Plugin{
		Name: Text(resource, "plugin"), Enabled: f.Value(Get(resource, "disabled")) != true,
		Line: cmp.Or(Key(resource, "plugin"), resource).Line, Entity: resource,
	}
	if Text(resource, "kind") == "KongPlugin" || Text(resource, "metadata", "labels", "global") != "true" {
		name := cmp.Or(Text(resource, "metadata", "name"), Unnamed+strconv.Itoa(resource.Line))
		p.Scope.Resource = strings.TrimPrefix(Text(resource, "metadata", "namespace")+"/"+name, "/")
	}
	return p
}

// Unread returns each mention of the named plugins that looks like an instance, but is not among
// found: one under a misspelt key or kind, or in a mapping where Kong wants a list.
func (f *File) Unread(found []Plugin, names []string) (mentions []*yaml.Node) {
	read := map[*yaml.Node]bool{}
	for _, p := range found {
		if slices.Contains(names, p.Name) {
			read[p.Entity] = true
		}
	}
	var search func(n *yaml.Node, key string)
	search = func(n *yaml.Node, key string) {
		if read[n] || n.Anchor != "" {
			return
		}
		name := Get(n, "name")
		if name != nil && slices.Contains(names, name.Value) && (key == "plugins" || Get(n, "config") != nil) {
			mentions = append(mentions, name)
		}
		for _, item := range Items(n) {
			search(item, key)
		}
		for key, value := range Pairs(n) {
			if !strings.HasPrefix(key.Value, "_") && !strings.HasPrefix(key.Value, "x-") && key.Value != "partials" {
				search(value, key.Value)
			}
		}
	}
	for _, root := range f.Configurations() {
		search(root, "")
	}
	for _, resource := range f.Resources() {
		if name := Get(resource, "plugin"); name != nil && !read[resource] && slices.Contains(names, name.Value) {
			mentions = append(mentions, name)
		}
	}
	return mentions
}

// Config returns an instance's config, or nil. If it names one of decK's _plugin_configs, the result
// is a copy with that filled in.
func (f *File) Config(p Plugin) *yaml.Node {
	config := Get(p.Entity, "config")
	shared := f.SharedConfig(p)
	if shared == nil || config != nil && !IsMapping(config) {
		return config
	}
	merged := Copy(cmp.Or(config, NewMapping()))
	Fill(merged, shared)
	return merged
}

// SharedConfig returns the entry of decK's _plugin_configs that an instance names, or nil.
func (f *File) SharedConfig(p Plugin) *yaml.Node {
	name := Text(p.Entity, "_config")
	if name == "" {
		return nil
	}
	if f.sharedConfigs == nil {
		f.sharedConfigs = map[string]*yaml.Node{}
		for _, root := range slices.Backward(f.Configurations()) {
			maps.Copy(f.sharedConfigs, valuesOf(Get(root, "_plugin_configs")))
		}
	}
	if shared := f.sharedConfigs[name]; IsMapping(shared) {
		return shared
	}
	return nil
}

// Fill copies into mapping, at any depth, the keys of from that it lacks.
func Fill(mapping, from *yaml.Node) {
	for key, value := range Pairs(from) {
		if IsMapping(mapping) && Key(mapping, key.Value) == nil {
			mapping.Content = append(mapping.Content, key, Copy(value))
		} else if own := Get(mapping, key.Value); IsMapping(own) {
			Fill(own, value)
		}
	}
}

// Validate gives Kong's verdict on an instance's config. The error is [schema.Problems].
func (f *File) Validate(p Plugin, s schema.Plugin) (schema.Values, error) {
	return s.Validate(f.Value(f.Config(p)))
}

// LineOf returns the line of a path in an instance's config, or of the nearest thing to it.
func (f *File) LineOf(p Plugin, path schema.Path) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if n := Locate(f.Config(p), path); n != nil && n.Line > 0 {
			return n.Line
		}
	}
	if key := Key(p.Entity, "config"); key != nil && key.Line > 0 {
		return key.Line
	}
	return p.Line
}

// DiscountTemplates returns err, an error from resolving an instance's config, unless it may only
// come of a template whose value is not known: one in the record that holds the field at fault.
func (f *File) DiscountTemplates(p Plugin, err error) error {
	problem, ok := errors.AsType[schema.Problem](err)
	if !ok {
		return err
	}
	record := At(f.Config(p), problem.Path[:len(problem.Path)-1])
	for key, value := range Pairs(record) {
		if key.Value != "namespace" && slices.ContainsFunc(append(Items(value), value), f.IsTemplate) {
			return nil
		}
	}
	return err
}
