package replay

import (
	"cmp"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
)

// entities holds each entity of the logs once, for all the requests that name it.
type entities struct {
	places      map[[4]string]*gateway.Place // by the ids and names of the route and the service
	consumers   map[string]*gateway.Entity   // by id
	credentials map[string]*gateway.Entity

	// proposed has the tags of the file's consumers, since moving one to another plan is part of what
	// a file may propose.
	proposed map[consumerName][]string
}

// A consumerName is what a consumer is called both in a file and in a log.
type consumerName struct{ username, other string }

func nameOf(c gateway.Entity) consumerName {
	if c.Username != "" {
		return consumerName{username: c.Username}
	}
	return consumerName{other: cmp.Or(c.CustomID, c.ID)}
}

func newEntities(f *kongfile.File) *entities {
	e := &entities{
		places:      map[[4]string]*gateway.Place{},
		consumers:   map[string]*gateway.Entity{},
		credentials: map[string]*gateway.Entity{},
		proposed:    map[consumerName][]string{},
	}
	for _, c := range gateway.Index(f).All(gateway.Consumers) {
		e.proposed[nameOf(c)] = c.Tags
	}
	return e
}

func (e *entities) of(record *konglog.Record) gateway.Target {
	return gateway.Target{
		Place:      e.place(*record.Route, record.Service),
		Consumer:   e.consumer(record),
		Credential: e.credential(record.Credential.ID),
	}
}

func (e *entities) place(route, service konglog.Entity) *gateway.Place {
	key := [4]string{route.ID, route.Name, service.ID, service.Name}
	if e.places[key] == nil {
		whole := func(e konglog.Entity) gateway.Entity {
			return gateway.Entity{ID: e.ID, Name: e.Name, Tags: e.Tags, JSON: string(e.JSON)}
		}
		e.places[key] = gateway.NewPlace(whole(route), whole(service))
	}
	return e.places[key]
}

func (e *entities) consumer(record *konglog.Record) *gateway.Entity {
	logged := record.Consumer
	if logged.ID == "" {
		return nil
	}
	c := gateway.Entity{ID: logged.ID, Username: logged.Username, CustomID: logged.CustomID, Tags: logged.Tags}
	if tags, proposed := e.proposed[nameOf(c)]; proposed {
		c.Tags = tags
	}
	last := e.consumers[c.ID]
	if last == nil || last.Username != c.Username || last.CustomID != c.CustomID || !slices.Equal(last.Tags, c.Tags) {
		e.consumers[c.ID] = new(c)
	}
	return e.consumers[c.ID]
}

func (e *entities) credential(id string) *gateway.Entity {
	if id != "" && e.credentials[id] == nil {
		e.credentials[id] = &gateway.Entity{ID: id}
	}
	return e.credentials[id]
}
