package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// Index returns a file's entities. One without an id has DB-less Kong's. If it has no name to derive that
// from either, its id says where it stands, as in "on line 12:5".
func Index(f *kongfile.File) *Catalog {
	c := &Catalog{}
	c.addFile(f)
	return c
}

func (c *Catalog) addFile(f *kongfile.File) {
	for _, root := range f.Configurations() {
		for _, n := range kongfile.Items(root, string(Consumers)) {
			c.addConsumer(f, n)
		}
		for _, n := range kongfile.Items(root, string(Services)) {
			c.add(Services, entity(f, Services, n))
		}
		c.addCredentials(f, root, "")
	}
	eachRoute(f, func(route, _ *yaml.Node) { c.add(Routes, entity(f, Routes, route)) })
}

func (c *Catalog) addConsumer(f *kongfile.File, n *yaml.Node) {
	if !kongfile.IsMapping(n) {
		return
	}
	consumer := entity(f, Consumers, n)
	c.add(Consumers, consumer)
	c.addCredentials(f, n, consumer.ID)
}

// credentialLists are the kinds of credential that the plugin names by their key, with their defaults.
var credentialLists = []struct {
	name     string
	defaults map[string]any
}{
	{name: "keyauth_credentials", defaults: map[string]any{}},
	{name: "jwt_secrets", defaults: map[string]any{"algorithm": "HS256"}},
}

// addCredentials adds those that are nested in a consumer, or that stand at a file's root and refer to one.
func (c *Catalog) addCredentials(f *kongfile.File, parent *yaml.Node, consumerID string) {
	for _, list := range credentialLists {
		for _, n := range kongfile.Items(parent, list.name) {
			if !kongfile.IsMapping(n) {
				continue
			}
			id := cmp.Or(strings.ToLower(text(f, kongfile.Get(n, "id"))), position(n))
			consumer := cmp.Or(consumerID, referenceIn(f, n, "consumer"))
			c.addCredential(Entity{ID: id, JSON: asKongHolds(f, n, list.defaults)}, consumer)
		}
	}
}

// eachRoute visits a file's routes, each with the service that it is nested in or nil.
func eachRoute(f *kongfile.File, visit func(route, service *yaml.Node)) {
	for _, root := range f.Configurations() {
		for _, route := range kongfile.Items(root, string(Routes)) {
			visit(route, nil)
		}
		for _, service := range kongfile.Items(root, string(Services)) {
			for _, route := range kongfile.Items(service, string(Routes)) {
				visit(route, service)
			}
		}
	}
}

func entity(f *kongfile.File, kind Kind, n *yaml.Node) Entity {
	field := func(name string) string { return text(f, kongfile.Get(n, name)) }
	e := Entity{
		ID:       strings.ToLower(field("id")),
		Name:     field("name"),
		Username: field("username"),
		CustomID: field("custom_id"),
	}
	for _, tag := range kongfile.Items(n, "tags") {
		e.Tags = append(e.Tags, text(f, tag))
	}
	if e.ID == "" {
		e.ID = impliedID(kind, e, n)
		e.Assumed = true
	}
	switch {
	case e.Name != "":
	case kind == Routes:
		e.JSON = asKongHolds(f, n, map[string]any{"protocols": []string{"http", "https"}})
	case kind == Services:
		e.JSON = asKongHolds(f, n, upstream(field("url")))
	}
	return e
}

func impliedID(kind Kind, e Entity, n *yaml.Node) string {
	if name := cmp.Or(e.Name, e.Username); name != "" {
		return DerivedID(kind, name)
	}
	return position(n)
}

// position stands in for the random id that DB-less Kong gives an entity without a name.
func position(n *yaml.Node) string { return fmt.Sprintf("%s%d:%d", kongfile.Unnamed, n.Line, n.Column) }

// asKongHolds returns an entity as JSON, with defaults for the fields that it lacks.
func asKongHolds(f *kongfile.File, n *yaml.Node, defaults map[string]any) string {
	all := maps.Clone(defaults)
	for key, value := range kongfile.Pairs(n) {
		if key.Value == string(Routes) || key.Value == string(Plugins) {
			continue
		}
		if decoded := f.Value(value); decoded != nil {
			all[key.Value] = decoded
		}
	}
	encoded, _ := json.Marshal(all) // Kong refuses an entity that JSON cannot hold
	return string(encoded)
}

// upstream returns the fields that a service's url stands for, or their defaults if it has none.
func upstream(shorthand string) map[string]any {
	fields := map[string]any{"protocol": "http", "port": 80}
	u, err := url.Parse(shorthand)
	if err != nil || u.Host == "" {
		return fields
	}
	fields["protocol"] = u.Scheme
	fields["host"] = u.Hostname()
	if port, err := strconv.Atoi(u.Port()); err == nil {
		fields["port"] = port
	} else if u.Scheme == "https" {
		fields["port"] = 443
	}
	if u.Path != "" {
		fields["path"] = u.EscapedPath()
	}
	return fields
}

// referenceIn returns the name or the id by which a field of n refers to an entity.
func referenceIn(f *kongfile.File, n *yaml.Node, field string) string {
	return filled(f, kongfile.Reference(kongfile.Get(n, field)))
}

// filled returns text from the file's nodes as it is written, but with decK's templates filled in.
func filled(f *kongfile.File, written string) string {
	if f.Restore(written) == written {
		return written
	}
	return fmt.Sprint(f.Value(&yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: written}))
}

func text(f *kongfile.File, n *yaml.Node) string { return filled(f, kongfile.Text(n)) }
