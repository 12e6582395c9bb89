package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
)

// shadowMark is the tag, or in Kubernetes the label, by which a later run knows a shadow.
const shadowMark = "rate-limiting-go-shadow"

// ShadowPrefix begins the namespace of a shadow whose old plugin has counts that can be imported.
// Both see the same requests, so in the final namespace an import would add those a second time.
const ShadowPrefix = "shadow."

// workOnCopies has the migration convert copies of the old instances.
func (m *migration) workOnCopies() {
	m.originals = map[*yaml.Node]*yaml.Node{}
	for i, p := range m.plugins {
		if slices.Contains(Plugins, p.Name) {
			m.plugins[i].Entity = kongfile.Copy(p.Entity)
			m.originals[m.plugins[i].Entity] = p.Entity
		}
	}
}

var shadowAdded = &wording{
	severity:   finding.Note,
	message:    "a dry run of " + config.Name + " now stands beside this instance, and sends no headers",
	suggestion: "to switch over, run migrate again without --shadow",
}

// addShadows puts the converted copies into the file, as dry runs.
func (m *migration) addShadows() {
	importable := map[*yaml.Node]bool{} // the instances that hold an importable limit as a rule
	for _, c := range m.done {
		for _, host := range c.joined {
			importable[host.Entity] = importable[host.Entity] || c.importable
		}
	}
	var resources []kongfile.Plugin
	for _, c := range m.done {
		m.AddCommon(shadowAdded.severity, c.plugin.Line, "", shadowAdded.message, shadowAdded.suggestion)
		p := c.plugin
		if c.host != nil {
			p = *c.host
		} else if c.absorbed {
			continue
		}
		settings := kongfile.Get(p.Entity, "config")
		kongfile.Set(settings, "dry_run", kongfile.NewScalar(true))
		kongfile.Set(settings, "hide_client_headers", kongfile.NewScalar(true))
		namespace := kongfile.Text(settings, "namespace")
		if namespace != "" && (c.importable || importable[p.Entity]) {
			kongfile.SetText(settings, "namespace", ShadowPrefix+namespace)
		}
		if p.Parent == nil {
			resources = append(resources, p)
			continue
		}
		kongfile.Append(p.Entity, "tags", kongfile.NewScalar(shadowMark))
		kongfile.Append(p.Parent, p.List, p.Entity)
	}
	m.addShadowResources(resources)
}

// dropShadows removes the shadows of an earlier run. One that is no longer a dry run is the user's.
func (m *migration) dropShadows() {
	var resources []kongfile.Plugin
	m.plugins = slices.DeleteFunc(m.plugins, func(p kongfile.Plugin) bool {
		marked := kongfile.Get(p.Entity, "metadata", "labels", shadowMark) != nil ||
			lists(kongfile.Items(p.Entity, "tags"), shadowMark)
		if !marked || p.Name != config.Name || m.file.Value(kongfile.Get(p.Entity, "config", "dry_run")) != true {
			return false
		}
		m.AddCommon(finding.Note, p.Line, "",
			"this shadow is replaced by a new conversion of the old plugin, so changes to it are not kept", "")
		if p.Parent == nil {
			resources = append(resources, p)
		} else {
			m.removal.Add(p.Parent, p.List, p.Entity)
		}
		return true
	})
	m.removal.Apply()
	m.dropShadowResources(resources)
}
