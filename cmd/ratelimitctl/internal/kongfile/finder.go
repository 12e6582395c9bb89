package kongfile

import (
	"cmp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// A finder collects the plugins of decK and DB-less documents. An entity gets its scope from the
// entities that it is nested in and from those that it refers to, by name or by id.
type finder struct {
	*File
	plugins       []*Plugin
	names         map[[2]string]string // by kind and id
	routeServices map[string]string
	unnamed       map[int]int // how many each line has
}

func (f *finder) visit(root, parent *yaml.Node, scope Scope) {
	for _, list := range []string{"plugins", "consumer_group_plugins"} {
		for _, entity := range Items(parent, list) {
			f.plugins = append(f.plugins, &Plugin{
				Name: Text(entity, "name"),
				Scope: Scope{
					Service:       cmp.Or(Reference(Get(entity, "service")), scope.Service),
					Route:         cmp.Or(Reference(Get(entity, "route")), scope.Route),
					Consumer:      cmp.Or(Reference(Get(entity, "consumer")), scope.Consumer),
					ConsumerGroup: cmp.Or(Reference(Get(entity, "consumer_group")), scope.ConsumerGroup),
				},
				Enabled: f.Value(Get(entity, "enabled")) != false,
				Line:    cmp.Or(Key(entity, "name"), entity).Line,
				Entity:  entity, Parent: parent, List: list, Root: root,
			})
		}
	}
	for _, service := range Items(parent, "services") {
		f.visit(root, service, Scope{Service: f.name("service", service)})
	}
	for _, route := range Items(parent, "routes") {
		name := f.name("route", route)
		f.routeServices[name] = cmp.Or(scope.Service, Reference(Get(route, "service")))
		f.visit(root, route, Scope{Route: name})
	}
	for _, consumer := range Items(parent, "consumers") {
		f.visit(root, consumer, Scope{Consumer: f.name("consumer", consumer)})
	}
	for _, group := range Items(parent, "consumer_groups") {
		f.visit(root, group, Scope{ConsumerGroup: f.name("consumer_group", group)})
	}
}

// name returns what an entity goes by, and remembers it for references to the entity's id.
func (f *finder) name(kind string, entity *yaml.Node) string {
	name := Reference(entity)
	if name == "" {
		name = Unnamed + strconv.Itoa(entity.Line)
		f.unnamed[entity.Line]++
		if f.unnamed[entity.Line] > 1 { // JSON may have everything on one line
			name += " (" + strconv.Itoa(f.unnamed[entity.Line]) + ")"
		}
	}
	if id := Text(entity, "id"); id != "" {
		f.names[[2]string{kind, id}] = name
	}
	return name
}

// complete turns the ids in a scope into names, once all entities are known.
func (f *finder) complete(s *Scope) {
	named := func(kind, reference string) string { return cmp.Or(f.names[[2]string{kind, reference}], reference) }
	s.Service = named("service", s.Service)
	s.Route = named("route", s.Route)
	s.Consumer = named("consumer", s.Consumer)
	s.ConsumerGroup = named("consumer_group", s.ConsumerGroup)
	s.RouteService = named("service", f.routeServices[s.Route])
}

// Reference returns the name or else the id of an entity, or of a reference to one, which may be a
// bare string. It returns "" for nil.
func Reference(n *yaml.Node) string {
	return cmp.Or(Text(n), Text(n, "name"), Text(n, "username"), Text(n, "id"), Text(n, "custom_id"))
}

// Unnamed begins what a [Scope] calls an entity that has neither a name nor an id.
const Unnamed = "on line "
