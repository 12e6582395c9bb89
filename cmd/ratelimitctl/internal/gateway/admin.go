package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// A Running is an instance of any plugin, as the Admin API lists it.
type Running struct {
	ID, Name                 string
	Enabled                  bool
	Config                   map[string]any
	Consumer, Route, Service Entity // with nothing but an id
}

// Scope says where the instance is attached, by ids.
func (p Running) Scope() kongfile.Scope {
	return kongfile.Scope{Consumer: p.Consumer.ID, Route: p.Route.ID, Service: p.Service.ID}
}

// Fetch returns the gateway that Kong runs now. Its directory asks the Admin API at each call. redisURL is
// as for [Read].
func Fetch(ctx context.Context, admin *kongadmin.Client, redisURL string) (*Gateway, error) {
	dbless, err := IsDBLess(ctx, admin)
	if err != nil {
		return nil, err
	}
	g := &Gateway{Directory: AdminDirectory(admin), Source: "Kong", Live: true, DBLess: dbless}

	services := map[string]Entity{"": {}}
	err = g.Each(ctx, Services, func(service Entity) { services[service.ID] = service })
	if err != nil {
		return nil, err
	}
	places := map[string]*Place{"": {}} // by the route's id
	err = kongadmin.List(ctx, admin, "/routes", func(route listed) {
		places[route.ID] = NewPlace(route.Entity, services[route.serviceID])
		g.Places = append(g.Places, places[route.ID])
	})
	if err != nil {
		return nil, err
	}
	var plugins []Running
	err = kongadmin.List(ctx, admin, "/plugins", func(p Running) {
		if p.Enabled && slices.Contains(Names, p.Name) {
			plugins = append(plugins, p)
		}
	})
	if err != nil {
		return nil, err
	}

	for _, p := range plugins {
		place, knowsRoute := places[p.Route.ID]
		service, knowsService := services[p.Service.ID]
		if !knowsRoute || !knowsService {
			return nil, fmt.Errorf("the plugin %s was added while Kong's config was being read: try again", p.ID)
		}
		attached := kongfile.Scope{Consumer: p.Consumer.ID, Route: place.Route.Label(), Service: service.Label()}
		in := &Instance{
			Plugin: kongfile.Plugin{Name: p.Name, Scope: attached, Enabled: true},
			Where:  "plugin " + p.ID,
			Label:  attached.String(),
		}
		err := in.resolve(p.Config, noEnvironment, redisURL)
		if err != nil {
			return nil, fmt.Errorf("%s (%s): %w", in.Where, in.Label, err)
		}
		in.attach(p.ID, p.Consumer, place, service, dbless)
		g.add(in)
	}
	return g, nil
}

// noEnvironment keeps whoever writes Kong's config from having this process's variables sent to their Redis.
func noEnvironment(string) (string, bool) { return "", false }

// IsDBLess reports whether Kong runs without a database.
func IsDBLess(ctx context.Context, admin *kongadmin.Client) (bool, error) {
	var status struct {
		ConfigurationHash string `json:"configuration_hash"` // only DB-less Kong has one
	}
	err := admin.Get(ctx, "/status", &status)
	return status.ConfigurationHash != "", err
}

// listed is an entity as the Admin API gives it.
type listed struct {
	Entity
	serviceID string // a route's
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *listed) UnmarshalJSON(data []byte) error {
	var decoded struct {
		Entity
		Service struct{ ID string }
	}
	err := json.Unmarshal(data, &decoded)
	*l = listed{Entity: decoded.Entity, serviceID: decoded.Service.ID}
	l.JSON = string(data)
	return err
}

// AdminDirectory returns the entities of a running Kong.
func AdminDirectory(admin *kongadmin.Client) Directory { return adminDirectory{admin: admin} }

type adminDirectory struct{ admin *kongadmin.Client }

// collections returns the Admin API's paths for a kind.
func collections(kind Kind) []string {
	if kind == Credentials {
		return []string{"/key-auths", "/jwts"}
	}
	return []string{"/" + string(kind)}
}

func (d adminDirectory) Find(ctx context.Context, kind Kind, reference string) (Entity, bool, error) {
	for _, collection := range collections(kind) {
		var e listed
		err := d.admin.Get(ctx, collection+"/"+url.PathEscape(reference), &e)
		if kongadmin.IsNotFound(err) {
			continue
		}
		if err != nil {
			return Entity{}, false, err
		}
		// A reference such as ".." leads to another endpoint, whose answer is no such entity.
		if e.ID == strings.ToLower(reference) || cmp.Or(e.Name, e.Username) == reference {
			return e.Entity, true, nil
		}
	}
	return Entity{}, false, nil
}

func (d adminDirectory) FindCustomID(ctx context.Context, customID string) (Entity, bool, error) {
	var page struct{ Data []Entity }
	err := d.admin.Get(ctx, "/consumers?custom_id="+url.QueryEscape(customID), &page)
	i := slices.IndexFunc(page.Data, func(e Entity) bool { return e.CustomID == customID })
	if err != nil || i < 0 {
		return Entity{}, false, err
	}
	return page.Data[i], true, nil
}

func (d adminDirectory) CredentialsOf(ctx context.Context, consumer Entity) ([]Entity, error) {
	var credentials []Entity
	parent := "/consumers/" + url.PathEscape(consumer.ID)
	paths := []string{parent + "/key-auth", parent + "/jwt"}
	err := d.list(ctx, Credentials, paths, func(e Entity) { credentials = append(credentials, e) })
	return credentials, err
}

func (d adminDirectory) Each(ctx context.Context, kind Kind, visit func(Entity)) error {
	if kind == Consumers { // there may be millions, and nothing reads their JSON
		return kongadmin.List(ctx, d.admin, "/consumers", visit)
	}
	return d.list(ctx, kind, collections(kind), visit)
}

func (d adminDirectory) list(ctx context.Context, kind Kind, paths []string, visit func(Entity)) error {
	for _, path := range paths {
		err := kongadmin.List(ctx, d.admin, path, func(e listed) { visit(e.Entity) })
		pluginNotLoaded := kind == Credentials && kongadmin.IsNotFound(err)
		if err != nil && !pluginNotLoaded {
			return err
		}
	}
	return nil
}
