package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// Read returns the gateway that a file describes. f.Env must be set: it fills in decK's templates and
// references to Kong's env vault. redisURL stands for the plugin server's RATE_LIMITING_REDIS_URL.
func Read(f *kongfile.File, redisURL string) (*Gateway, error) { return read(f, Index(f), redisURL) }

func read(f *kongfile.File, entities *Catalog, redisURL string) (*Gateway, error) {
	g := &Gateway{Directory: entities, Source: f.Name, DBLess: true}
	placeOf := map[string]*Place{} // by the route's id
	eachRoute(f, func(route, parent *yaml.Node) {
		service := entities.referredTo(Services, referenceIn(f, route, "service"))
		if parent != nil {
			service = entity(f, Services, parent)
		}
		place := NewPlace(entity(f, Routes, route), service)
		placeOf[place.Route.ID] = place
		g.Places = append(g.Places, place)
	})

	for _, p := range f.Plugins() {
		if !slices.Contains(Names, p.Name) || !p.Enabled {
			continue
		}
		consumer, route, service := entities.ScopeOf(f, p)
		if IsID(p.Scope.Consumer) {
			p.Scope.Consumer = cmp.Or(consumer.Username, p.Scope.Consumer)
		}
		in, err := readInstance(f, p, redisURL)
		if err != nil {
			return nil, err
		}
		place := placeOf[route.ID]
		if place == nil {
			place = NewPlace(route, Entity{})
		}
		in.attach(pluginID(f, p), consumer, place, service, true)
		statedID := strings.ToLower(kongfile.Text(p.Entity, "id"))
		in.AssumedNamespace = in.Config.Namespace == "" && in.Namespace() != statedID
		g.add(in)
	}
	g.addPlacesOfOtherFiles(entities)
	return g, nil
}

func readInstance(f *kongfile.File, p kongfile.Plugin, redisURL string) (*Instance, error) {
	in := &Instance{Plugin: p, Where: fmt.Sprint(f.Name, ":", p.Line), Label: f.Restore(p.Scope.String())}
	err := in.resolve(f.Value(f.Config(p)), f.Env, redisURL)
	if err == nil {
		return in, nil
	}
	if f.DiscountTemplates(p, err) == nil {
		err = cmp.Or(in.Require(func(string) bool { return true }), err)
	}
	return nil, fmt.Errorf("%s: %w", in.Where, err)
}

// addPlacesOfOtherFiles adds a place for each route and service that the instances name and the file
// lacks, and one that stands for all that the file does not mention.
func (g *Gateway) addPlacesOfOtherFiles(entities *Catalog) {
	seen := map[string]bool{"": true}
	for _, p := range g.Places {
		seen[p.Route.ID] = true
		seen[p.Service.ID] = true
	}
	add := func(route, service Entity) {
		if id := cmp.Or(route.ID, service.ID); !seen[id] {
			seen[id] = true
			g.Places = append(g.Places, NewPlace(route, service))
		}
	}
	for _, in := range g.Instances {
		add(in.Target.Route, in.Target.Service)
		for _, rule := range in.Config.Rules() {
			for _, name := range rule.When.Routes {
				add(entities.referredTo(Routes, name), in.Target.Service)
			}
			for _, name := range rule.When.Services {
				add(Entity{}, entities.referredTo(Services, name))
			}
		}
	}
	g.Places = append(g.Places, &Place{})
}

// referredTo returns the entity that a file means by a reference. It may be defined in another file.
func (c *Catalog) referredTo(kind Kind, reference string) Entity {
	if reference == "" {
		return Entity{}
	}
	if e, found := c.Lookup(kind, reference); found {
		return e
	}
	if e, found := c.get(kind, byCustomID, reference); found {
		return e
	}
	return Guess(kind, reference)
}

// ScopeOf returns the entities that an instance of any plugin is attached to, in the file that c indexes.
func (c *Catalog) ScopeOf(f *kongfile.File, p kongfile.Plugin) (consumer, route, service Entity) {
	find := func(kind Kind, field, name string) Entity {
		if name != "" && referenceIn(f, p.Entity, field) == "" {
			return entity(f, kind, p.Parent)
		}
		return c.referredTo(kind, filled(f, name))
	}
	consumer = find(Consumers, "consumer", p.Scope.Consumer)
	route = find(Routes, "route", p.Scope.Route)
	service = find(Services, "service", p.Scope.Service)
	return consumer, route, service
}

// pluginID returns an instance's id in the file or else in DB-less Kong, which derives it from how the
// file spells the scope: by nesting, or by a reference in a string.
func pluginID(f *kongfile.File, p kongfile.Plugin) string {
	if id := kongfile.Text(p.Entity, "id"); id != "" {
		return strings.ToLower(id)
	}
	key := []string{string(Plugins), "*", p.Name}
	add := func(kind Kind, field, name string) {
		switch reference := kongfile.Get(p.Entity, field); {
		case kongfile.IsMapping(reference):
		case reference != nil:
			key = append(key, text(f, reference))
		case name != "":
			key = append(key, entity(f, kind, p.Parent).ID)
		default:
			key = append(key, "")
		}
	}
	add(Routes, "route", p.Scope.Route)
	add(Services, "service", p.Scope.Service)
	add(Consumers, "consumer", p.Scope.Consumer)
	return DerivedID(Plugins, strings.Join(key, ":"))
}
