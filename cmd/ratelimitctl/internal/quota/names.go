package quota

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/identity"
)

// placeNames has the label of each route and service, by its identity's kind and value.
type placeNames map[[2]string]string

func namePlaces(places []*gateway.Place) placeNames {
	names := placeNames{}
	for _, place := range places {
		onDBLess := gateway.Target{Place: place}.DBLess()
		for _, id := range []string{place.Route.ID, onDBLess.Route()} {
			names[[2]string{"route", id}] = place.Route.Label()
		}
		for _, id := range []string{place.Service.ID, onDBLess.Service()} {
			names[[2]string{"service", id}] = place.Service.Label()
		}
	}
	return names
}

func (n placeNames) of(who identity.Identity) string {
	return cmp.Or(n[[2]string{who.Kind, who.Value}], who.Value)
}

// name spells a key's identity with names in place of ids. stored is the consumer's name as Redis has it,
// which outlasts a renaming and a deletion. Only without that is the gateway asked.
func (v *view) name(key limiter.Key, stored string, consumer func(id string) string) string {
	nameOf := func(who identity.Identity) string {
		switch {
		case who.Kind != "consumer":
			return v.placeNames().of(who)
		case stored != "":
			return stored
		}
		return cmp.Or(consumer(who.Value), who.Value)
	}
	if !strings.Contains(key.Kind, ",") {
		return nameOf(identity.Identity{Kind: key.Kind, Value: key.Value})
	}
	var names []string
	for _, who := range split(key) {
		names = append(names, nameOf(who))
	}
	return strings.Join(names, ", ")
}

// nameTimeout is how long Kong may take to tell a name.
const nameTimeout = time.Second

// lookUpConsumer returns a function that asks the gateway for one consumer's name at a time. A name is only
// a courtesy, so after a failure it stops asking.
func (v *view) lookUpConsumer(ctx context.Context) func(id string) string {
	var failed bool
	return func(id string) string {
		if failed {
			return ""
		}
		ctx, cancel := context.WithTimeout(ctx, nameTimeout)
		defer cancel()
		consumer, _, err := v.kong.Find(ctx, gateway.Consumers, id)
		failed = err != nil
		return cmp.Or(consumer.Username, consumer.CustomID)
	}
}

// allConsumers lists the gateway's consumers once, when the first name is asked for.
type allConsumers struct {
	directory gateway.Directory
	byID      map[uuid.UUID]string
	err       error
}

func (n *allConsumers) name(ctx context.Context, id string) string {
	if n.byID == nil {
		n.byID = map[uuid.UUID]string{}
		n.err = n.directory.Each(ctx, gateway.Consumers, func(e gateway.Entity) {
			if id, err := uuid.Parse(e.ID); err == nil {
				n.byID[id] = e.Label()
			}
		})
	}
	if len(n.byID) == 0 {
		return ""
	}
	parsed, _ := uuid.Parse(id) // nobody has the zero id
	return n.byID[parsed]
}

// describe names the parts of an identity, each with its kind.
func (v *view) describe(parts []identity.Identity) string {
	names := make([]string, len(parts))
	for i, who := range parts {
		names[i] = who.Kind + " " + v.placeNames().of(who)
		if who.Kind == "global" {
			names[i] = "everybody"
		}
	}
	return strings.Join(names, ", ")
}
