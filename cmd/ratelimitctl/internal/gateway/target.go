package gateway

import (
	"cmp"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Place is where a request goes: a route and its service. Either may be none.
type Place struct {
	Route, Service Entity

	// These are what a file, a log and the Admin API may call the two, the most telling first.
	routeNames, serviceNames []string
}

// NewPlace returns a place. A file and a log have no id in common for an entity without a name, so
// such a one also goes by the name that the plugin gives it on DB-less Kong.
func NewPlace(route, service Entity) *Place {
	portable := func(e Entity) Entity {
		e.ID = cmp.Or(e.Name, e.ID)
		return e
	}
	named := Target{Place: &Place{Route: portable(route), Service: portable(service)}}.DBLess()
	return &Place{
		Route:        route,
		Service:      service,
		routeNames:   present(route.Name, route.ID, named.Route()),
		serviceNames: present(service.Name, service.ID, named.Service()),
	}
}

// present returns the names that are set, and are more than a position in a file.
func present(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "" || strings.HasPrefix(name, kongfile.Unnamed)
	})
}

func consumerNames(c *Entity) []string {
	switch {
	case c == nil:
		return nil
	case c.Username == "":
		return present(c.CustomID, c.ID)
	}
	return present(c.Username, c.ID)
}

// A Target is the entities of one request. As a [facts.Source] it knows only the facts about those.
type Target struct {
	*Place
	Consumer, Credential *Entity // nil for none
}

// SeenBy returns what a plugin knows of the target. Before authentication there is no consumer.
func (t Target) SeenBy(plugin string) Target {
	if plugin == config.PreauthName {
		return Target{Place: t.Place}
	}
	return t
}

// DBLess returns a request that names the target's entities as the plugin does on DB-less Kong.
func (t Target) DBLess() *identity.Request {
	var request identity.Request
	request.Reset(t, identity.NewNames(fields.Scope{DBLess: true}, ""))
	return &request
}

// Lookup returns a fact, and reports whether it is one about an entity.
func (t Target) Lookup(f facts.Fact) (value string, ok bool) {
	var none Entity
	consumer, credential := cmp.Or(t.Consumer, &none), cmp.Or(t.Credential, &none)
	switch f {
	case facts.ConsumerID:
		return consumer.ID, true
	case facts.ConsumerUsername:
		return consumer.Username, true
	case facts.ConsumerCustomID:
		return consumer.CustomID, true
	case facts.ConsumerTags:
		return strings.Join(consumer.Tags, ","), true
	case facts.CredentialID:
		return credential.ID, true
	case facts.CredentialEntity:
		return credential.JSON, true
	case facts.RouteID:
		return t.Route.ID, true
	case facts.RouteName:
		return t.Route.Name, true
	case facts.RouteTags:
		return strings.Join(t.Route.Tags, ","), true
	case facts.ServiceTags:
		return strings.Join(t.Service.Tags, ","), true
	case facts.RouteEntity:
		return t.Route.JSON, true
	case facts.ServiceID:
		return t.Service.ID, true
	case facts.ServiceName:
		return t.Service.Name, true
	case facts.ServiceEntity:
		return t.Service.JSON, true
	}
	return "", false
}

// Get implements [facts.Source].
func (t Target) Get(f facts.Fact) string {
	value, _ := t.Lookup(f)
	return value
}

// Prefetch implements [facts.Source].
func (Target) Prefetch([]facts.Fact) {}

// Err implements [facts.Source].
func (Target) Err() error { return nil }
