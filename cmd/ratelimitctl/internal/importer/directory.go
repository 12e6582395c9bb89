package importer

import (
	"cmp"
	"context"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
)

// A directory knows the entities behind the ids in the bundled plugins' keys.
type directory struct {
	*gateway.Catalog
	live bool // it is from the Admin API, so it is complete

	// idsSuffice says that the plugin names every consumer by its id, so that one need not be known.
	idsSuffice bool
}

func readDirectory(ctx context.Context, kong *gateway.Gateway) (*directory, error) {
	kinds := []gateway.Kind{gateway.Routes, gateway.Services, gateway.Consumers}
	if kong.Live && kong.DBLess { // there, the plugin names credentials by their key
		kinds = append(kinds, gateway.Credentials)
	}
	catalog, err := gateway.Snapshot(ctx, kong, kinds...)
	if err != nil {
		return nil, err
	}
	hasNoUsername := func(e gateway.Entity) bool { return e.Username == "" }
	idsSuffice := !kong.Live && !slices.ContainsFunc(catalog.All(gateway.Consumers), hasNoUsername)
	return &directory{Catalog: catalog, live: kong.Live, idsSuffice: idsSuffice}, nil
}

// actual returns Kong's version of an entity that a file describes, whose id may be only assumed.
func (d *directory) actual(kind gateway.Kind, described gateway.Entity) (e gateway.Entity, found bool) {
	if described.Assumed {
		if e, found := d.Lookup(kind, cmp.Or(described.Name, described.Username)); found {
			return e, true
		}
	}
	return d.ByID(kind, described.ID)
}

// named returns the first of the routes or services that a rule names, or none.
func (d *directory) named(kind gateway.Kind, names []string) gateway.Entity {
	if len(names) == 0 {
		return gateway.Entity{}
	}
	e, _ := d.actual(kind, gateway.Guess(kind, names[0]))
	return e
}
