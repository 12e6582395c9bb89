package migrate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
)

// namespaces names the counters of converted instances after their scope, as in service.shop. The
// default namespace would not do: it changes when a plugin is deleted and added again, and two
// unnamed services with one upstream would share it.
type namespaces struct {
	owners   map[string]string    // of each name
	numbered map[[2]string]string // what an owner got whose first choice was taken
	last     map[string]int       // the last number that followed each name
}

func newNamespaces(f *kongfile.File, plugins []kongfile.Plugin) namespaces {
	n := namespaces{owners: map[string]string{}, numbered: map[[2]string]string{}, last: map[string]int{}}
	for _, p := range plugins {
		if name := kongfile.Text(f.Config(p), "namespace"); name != "" {
			n.owners[name] = "the file"
		}
	}
	return n
}

// claim returns the name for an owner: the one that it asks for, or that with a number.
func (n namespaces) claim(wanted, owner string) string {
	name := cmp.Or(n.numbered[[2]string{wanted, owner}], wanted)
	for n.owners[name] != "" && n.owners[name] != owner {
		n.last[wanted]++
		name = wanted + "-" + strconv.Itoa(n.last[wanted]+1)
		n.numbered[[2]string{wanted, owner}] = name
	}
	n.owners[name] = owner
	return name
}

// setNamespace writes the namespace for p into its settings.
func (c *conversion) setNamespace(p kongfile.Plugin, settings *yaml.Node) {
	if p.Scope.Resource != "" {
		return // it becomes an instance on each route or service that names it, and those count apart
	}
	scope := p.Scope
	if p.Name == Bundled || p.Name == Response {
		scope.Consumer = "" // their keys have no consumer, so a consumer's own limit continues the common count
	}
	name := c.namespaces.claim(scopeName(p, scope), p.Name+" "+scope.String())
	kongfile.Set(settings, "namespace", kongfile.NewScalar(name))
}

func scopeName(p kongfile.Plugin, s kongfile.Scope) string {
	var parts []string
	add := func(kind, name string) {
		if isUnnamed(name) {
			name = limiter.Digest(describe(p.Parent))[:8]
		}
		if name != "" {
			parts = append(parts, kind, name)
		}
	}
	add("workspace", kongfile.Workspace(p.Root))
	add("service", s.Service)
	add("route", s.Route)
	add("consumer", s.Consumer)
	const longest = 200 // which leaves room for a prefix and a number
	switch name := strings.Join(parts, "."); {
	case name == "":
		return "global"
	case len(name) > longest:
		return limiter.Digest(name)
	default:
		return name
	}
}

func isUnnamed(name string) bool { return strings.HasPrefix(name, kongfile.Unnamed) }

// describe returns what tells an unnamed route or service from others, in any file.
func describe(entity *yaml.Node) string {
	var text strings.Builder
	var write func(n *yaml.Node)
	write = func(n *yaml.Node) {
		fmt.Fprintf(&text, "%q", n.Value)
		for _, child := range n.Content {
			write(child)
		}
	}
	keys := []string{"name", "url", "host", "port", "path", "hosts", "paths", "methods", "headers", "expression"}
	for _, key := range keys {
		if value := kongfile.Get(entity, key); value != nil {
			text.WriteString(key)
			write(value)
		}
	}
	for _, route := range kongfile.Items(entity, "routes") {
		text.WriteString(describe(route))
	}
	return text.String()
}
