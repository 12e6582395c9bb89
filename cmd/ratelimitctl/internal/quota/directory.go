package quota

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"rate-limiting-go/cmd/ratelimitctl/internal/instance"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
)

// A Directory turns the names that people use into the ids that counters go by, and back. It asks
// the Admin API if it has one, or else the file. With neither it assumes DB-less Kong.
type Directory struct {
	Admin     *kongadmin.Client
	File      *kongfile.File
	Instances []instance.Instance // of File
}

// lookUp finds an entity by id or else by name, as the Admin API does. If the directory lacks it,
// the entity is a guess.
func (d *Directory) lookUp(ctx context.Context, kind instance.Kind, reference string) (e instance.Entity, known bool, err error) {
	isID := isUUID(reference)
	hasID := func(e instance.Entity) bool { return isID && e.ID == strings.ToLower(reference) }
	hasName := func(e instance.Entity) bool { return cmp.Or(e.Name, e.Username) == reference }
	if d.Admin != nil {
		err := d.Admin.Get(ctx, "/"+string(kind)+"/"+url.PathEscape(reference), &e)
		if err != nil && !kongadmin.IsNotFound(err) {
			return e, false, fmt.Errorf("asking the Admin API at %s: %w", d.Admin, err)
		}
		if hasID(e) || hasName(e) {
			return e, true, nil
		}
	} else if e, known = d.inFile(kind, hasID, hasName); known {
		return e, true, nil
	}

	switch {
	case isID:
		return instance.Entity{ID: strings.ToLower(reference)}, false, nil
	case kind == instance.Consumers:
		return instance.Entity{ID: instance.DerivedID(kind, reference), Username: reference}, false, nil
	}
	return instance.Entity{ID: instance.DerivedID(kind, reference), Name: reference}, false, nil
}

// withCustomID finds a consumer. If the directory lacks it, the entity has nothing but customID.
func (d *Directory) withCustomID(ctx context.Context, customID string) (e instance.Entity, known bool, err error) {
	matches := func(e instance.Entity) bool { return e.CustomID == customID }
	if d.Admin != nil {
		var page struct{ Data []instance.Entity }
		if err := d.Admin.Get(ctx, "/consumers?custom_id="+url.QueryEscape(customID), &page); err != nil {
			return e, false, fmt.Errorf("asking the Admin API at %s: %w", d.Admin, err)
		}
		if i := slices.IndexFunc(page.Data, matches); i >= 0 {
			return page.Data[i], true, nil
		}
	} else if e, known = d.inFile(instance.Consumers, matches); known {
		return e, true, nil
	}
	return instance.Entity{CustomID: customID}, false, nil
}

// inFile returns the entity that passes the earliest of the tests.
func (d *Directory) inFile(kind instance.Kind, tests ...func(instance.Entity) bool) (instance.Entity, bool) {
	if d.File == nil {
		return instance.Entity{}, false
	}
	entities := instance.Entities(d.File, kind)
	for _, test := range tests {
		if i := slices.IndexFunc(entities, test); i >= 0 {
			return entities[i], true
		}
	}
	return instance.Entity{}, false
}

// name returns what people know an entity by, or else its id.
func (d *Directory) name(ctx context.Context, kind instance.Kind, id string) string {
	if e, known, _ := d.lookUp(ctx, kind, id); known { // a name is only a courtesy
		return e.Label()
	}
	return id
}

// scope says where the instances that count in a namespace are attached, if that is known.
func (d *Directory) scope(ctx context.Context, namespace string) string {
	var scopes []string
	for _, in := range d.Instances {
		if d.namespace(in) == namespace {
			scopes = append(scopes, d.File.Restore(in.Scope.String()))
		}
	}
	if len(scopes) > 0 || d.Admin == nil || !isUUID(namespace) {
		return strings.Join(scopes, "; ")
	}

	var plugin struct{ Route, Service, Consumer instance.Entity }
	if d.Admin.Get(ctx, "/plugins/"+url.PathEscape(namespace), &plugin) != nil {
		return ""
	}
	name := func(kind instance.Kind, e instance.Entity) string {
		if e.ID == "" {
			return ""
		}
		return d.name(ctx, kind, e.ID)
	}
	return kongfile.Scope{
		Route:    name(instance.Routes, plugin.Route),
		Service:  name(instance.Services, plugin.Service),
		Consumer: name(instance.Consumers, plugin.Consumer),
	}.String()
}

func (d *Directory) namespace(in instance.Instance) string {
	return cmp.Or(in.Config.Namespace, in.ID(d.File))
}

// limits returns the namespace and rule of each of the file's limits, as keys without an identity.
func (d *Directory) limits() []limiter.Key {
	var keys []limiter.Key
	for _, in := range d.Instances {
		namespace := d.namespace(in)
		keys = append(keys, limiter.Key{Namespace: namespace})
		for _, rule := range in.Config.Rules {
			keys = append(keys, limiter.Key{Namespace: namespace, Rule: rule.Name})
		}
	}
	return keys
}

// dropped reports whether the file has the key's namespace, but no longer counts in w there.
func (d *Directory) dropped(key limiter.Key, w limiter.Window) bool {
	known := false
	for _, in := range d.Instances {
		if d.namespace(in) != key.Namespace {
			continue
		}
		if in.RequireLimits() != nil || slices.ContainsFunc(in.Windows(key.Rule), w.SameCounter) {
			return false
		}
		known = true
	}
	return known
}

// isUUID accepts only the spelling that Kong takes for an id.
func isUUID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }
