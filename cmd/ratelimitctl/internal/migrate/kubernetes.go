package migrate

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
)

const pluginsAnnotation = "konghq.com/plugins"

// checkKubernetesSources looks at what a KongPlugin takes from Secrets.
func (c *conversion) checkKubernetesSources() {
	entity := c.plugin.Entity
	if kongfile.Get(entity, "configFrom") != nil {
		c.say(finding.Error, "configFrom", "the config is in a Secret, which cannot be converted from here",
			"move it under config, and keep only the password in the Secret with configPatches")
	}
	for _, patch := range kongfile.Items(entity, "configPatches") {
		path := kongfile.Text(patch, "path")
		if field, flat := strings.CutPrefix(path, "/redis_"); flat {
			kongfile.SetText(patch, "path", "/redis/"+field)
			kongfile.Mapping(kongfile.Mapping(entity, "config"), "redis") // a patch needs its parent
		} else if !strings.HasPrefix(path, "/redis") {
			c.say(finding.Error, "configPatches",
				"the value of "+path+" is in a Secret, so its meaning cannot be kept from here",
				"write it under config")
		}
	}
}

var unseenRivals = &wording{
	severity: finding.Warning,
	field:    "plugin",
	message: "the file has other limiters, and where two apply to one request, " +
		"only the more specific one now runs",
	suggestion: "if a route or its service names both, move one limit into the rules of the other",
}

// warnOfUnseenRivals covers the overlaps that only the resources in a cluster could show.
func (c *conversion) warnOfUnseenRivals() {
	if _, others := c.ours.enabled.First(kongfile.Scope{}); others && c.plugin.Scope.Resource != "" {
		c.mention(unseenRivals)
	}
}

// A reference is a place where a resource attaches a plugin by its name.
type reference struct {
	resource *yaml.Node
	filter   *yaml.Node // of a Gateway API route, or nil for the annotation
	rule     *yaml.Node // that holds the filter
}

// references returns the places that attach each plugin resource.
func (m *migration) references() map[*yaml.Node][]reference {
	plugins := map[[2]string]*yaml.Node{} // by namespace and name
	for _, p := range m.file.Plugins() {
		namespace := kongfile.Text(p.Entity, "metadata", "namespace")
		if kongfile.Text(p.Entity, "kind") == "KongClusterPlugin" {
			namespace = "*"
		}
		plugins[[2]string{namespace, resourceName(p.Entity)}] = p.Entity
	}
	found := map[*yaml.Node][]reference{}
	add := func(name string, r reference) {
		for _, namespace := range []string{kongfile.Text(r.resource, "metadata", "namespace"), "*"} {
			if plugin := plugins[[2]string{namespace, strings.TrimSpace(name)}]; plugin != nil && name != "" {
				found[plugin] = append(found[plugin], r)
				return
			}
		}
	}
	for _, resource := range m.file.Resources() {
		for name := range strings.SplitSeq(kongfile.Text(resource, "metadata", "annotations", pluginsAnnotation), ",") {
			add(name, reference{resource: resource})
		}
		for _, rule := range kongfile.Items(resource, "spec", "rules") {
			for _, filter := range kongfile.Items(rule, "filters") {
				if kongfile.Text(filter, "extensionRef", "kind") == "KongPlugin" {
					name := kongfile.Text(filter, "extensionRef", "name")
					add(name, reference{resource: resource, filter: filter, rule: rule})
				}
			}
		}
	}
	return found
}

// replace has the reference attach the given plugins in place of the plugin old.
func (r reference) replace(old string, names ...string) {
	if r.filter == nil {
		annotations := kongfile.Get(r.resource, "metadata", "annotations")
		var attached []string
		for name := range strings.SplitSeq(kongfile.Text(annotations, pluginsAnnotation), ",") {
			if strings.TrimSpace(name) != old {
				attached = append(attached, name)
			} else if len(names) > 0 {
				attached = append(attached, strings.Replace(name, old, strings.Join(names, ","), 1))
			}
		}
		kongfile.SetText(annotations, pluginsAnnotation, strings.Join(attached, ","))
		return
	}
	if len(names) == 0 {
		var removal kongfile.Removal
		removal.Add(r.rule, "filters", r.filter)
		removal.Apply()
	}
	for i, name := range names {
		filter := r.filter
		if i > 0 {
			filter = kongfile.Copy(filter)
			kongfile.Append(r.rule, "filters", filter)
		}
		kongfile.SetText(kongfile.Get(filter, "extensionRef"), "name", name)
	}
}

func resourceName(resource *yaml.Node) string { return kongfile.Text(resource, "metadata", "name") }

// makeNew gives a resource another name, and removes what a cluster has recorded about the old one.
func makeNew(resource *yaml.Node, name string) {
	metadata := kongfile.Mapping(resource, "metadata")
	kongfile.SetText(metadata, "name", name)
	recorded := []string{"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"}
	for _, key := range recorded {
		kongfile.Delete(metadata, key)
	}
	kongfile.Delete(kongfile.Get(metadata, "annotations"), "kubectl.kubernetes.io/last-applied-configuration")
	kongfile.Delete(resource, "status")
}

// renameResources makes each converted KongPlugin a new resource, as Kubernetes refuses to change the
// plugin of an existing one. That needs the file to hold whatever attaches it.
func (m *migration) renameResources() {
	if len(m.file.Resources()) == 0 {
		return
	}
	references := m.references()
	for _, c := range m.done {
		p, old := c.plugin, resourceName(c.plugin.Entity)
		if len(references[p.Entity]) == 0 && p.Scope.Resource != "" {
			m.AddCommon(finding.Warning, p.Line, "plugin",
				"is immutable in Kubernetes, so kubectl apply fails if the resource exists",
				"apply it with kubectl replace --force, which deletes the resource and creates it again")
			continue
		}
		makeNew(p.Entity, old+newSuffix)
		for _, r := range references[p.Entity] {
			r.replace(old, old+newSuffix)
			if kongfile.Text(r.resource, "kind") == "KongConsumerGroup" {
				m.Add(finding.Warning, p.Line, "",
					"is attached to the KongConsumerGroup "+resourceName(r.resource)+", which only Kong Enterprise has",
					"on open-source Kong, use group_limits and annotate each KongConsumer with "+
						"konghq.com/tags: group:NAME")
			}
		}
		m.Add(finding.Warning, p.Line, "plugin",
			"is immutable in Kubernetes, so this is a new resource, "+old+newSuffix,
			"change "+pluginsAnnotation+" in any other file that names "+old+", apply, and then delete "+old)
	}
}

const shadowSuffix = "-shadow"

// addShadowResources adds a resource for each shadow, and attaches it wherever the old one is.
func (m *migration) addShadowResources(shadows []kongfile.Plugin) {
	if len(shadows) == 0 {
		return
	}
	references := m.references()
	for _, p := range shadows {
		old := resourceName(p.Entity)
		makeNew(p.Entity, old+shadowSuffix)
		kongfile.SetText(kongfile.Mapping(kongfile.Get(p.Entity, "metadata"), "labels"), shadowMark, "true")
		m.file.AddResource(p.Entity)
		for _, r := range references[m.originals[p.Entity]] {
			r.replace(old, old, old+shadowSuffix)
		}
		if p.Scope.Resource != "" {
			m.Add(finding.Note, p.Line, "", "the dry run is the resource "+old+shadowSuffix,
				"add it to "+pluginsAnnotation+" in any other file that names "+old)
		}
	}
}

func (m *migration) dropShadowResources(shadows []kongfile.Plugin) {
	if len(shadows) == 0 {
		return
	}
	references := m.references()
	for _, p := range slices.Backward(shadows) {
		for _, r := range references[p.Entity] {
			r.replace(resourceName(p.Entity))
		}
		m.file.RemoveResource(p.Entity)
		if !m.Shadow {
			name := resourceName(p.Entity)
			m.Add(finding.Warning, p.Line, "",
				"delete the resource "+name+" from the cluster, or Kong has two instances of "+config.Name, "")
		}
	}
}
