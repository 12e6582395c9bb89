package quota

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Directory turns the names that people use into the ids that counters go by, and back. It asks
// the Admin API if it has one, or else the file. With neither it assumes DB-less Kong.
type Directory struct {
	Admin    *kongadmin.Client
	Entities gateway.Directory
	Gateway  *gateway.Gateway // nil if the config is not known
	Source   string           // of Gateway, in words

	// These are filled when they are first needed.
	namespaces map[string][]*gateway.Instance
	names      map[identity.Identity]string
}

func (d *Directory) blame(err error) error {
	if err == nil || kongadmin.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("asking the Admin API at %s: %w", d.Admin, err)
}

// lookUp finds an entity by id or else by name, as the Admin API does. If the directory lacks it,
// the entity is a guess.
func (d *Directory) lookUp(ctx context.Context, kind gateway.Kind, reference string) (e gateway.Entity, known bool, err error) {
	e, known, err = d.Entities.Find(ctx, kind, reference)
	err = d.blame(err)
	if !known {
		e = gateway.Guess(kind, reference)
	}
	return e, known, err
}

// withCustomID finds a consumer. If the directory lacks it, the entity has nothing but customID.
func (d *Directory) withCustomID(ctx context.Context, customID string) (e gateway.Entity, known bool, err error) {
	e, known, err = d.Entities.FindCustomID(ctx, customID)
	e.CustomID = customID
	return e, known, d.blame(err)
}

// credentialsOf returns a consumer's key-auth and JWT credentials.
func (d *Directory) credentialsOf(ctx context.Context, consumer gateway.Entity) ([]gateway.Entity, error) {
	credentials, err := d.Entities.CredentialsOf(ctx, consumer)
	return credentials, d.blame(err)
}

// credential finds a key-auth or JWT credential. For any other, the entity has nothing but the id.
func (d *Directory) credential(ctx context.Context, id string) (gateway.Entity, error) {
	e, _, err := d.Entities.Find(ctx, gateway.Credentials, id)
	e.ID = id
	return e, d.blame(err)
}

// hint says what may be wrong with the id that was used for an entity.
func (d *Directory) hint(label string, known bool) string {
	switch {
	case d.Admin != nil && known:
		return ""
	case d.Admin != nil:
		return "Kong has no " + label + "."
	case d.Gateway != nil && !known:
		return d.Source + " has no " + label + "."
	}
	return "Counters go by id, and Kong on Postgres makes ids up. If yours runs on Postgres, pass --admin to look up " + label + "."
}

// name returns what people know a part of an identity by, or else its value.
func (d *Directory) name(who identity.Identity) string {
	if d.names == nil {
		d.names = map[identity.Identity]string{}
		for _, place := range cmp.Or(d.Gateway, &gateway.Gateway{}).Places {
			request := dbless(gateway.Target{Place: place})
			for _, id := range []string{place.Route.ID, request.Route()} {
				d.names[identity.OfRoute(id)] = place.Route.Label()
			}
			for _, id := range []string{place.Service.ID, request.Service()} {
				d.names[identity.OfService(id)] = place.Service.Label()
			}
		}
	}
	who.Shown = who.Value
	return cmp.Or(d.names[who], who.Value)
}

// describe names the parts of an identity.
func (d *Directory) describe(parts []identity.Identity) string {
	names := make([]string, len(parts))
	for i, who := range parts {
		if names[i] = who.Kind + " " + d.name(who); who.Kind == "global" {
			names[i] = "everybody"
		}
	}
	return strings.Join(names, ", ")
}

// label says where an instance is attached. The Admin API gives only the id of its consumer.
func (d *Directory) label(ctx context.Context, in *gateway.Instance) string {
	label := in.Label
	if id := in.Scope.Consumer; d.Admin != nil && gateway.IsID(id) {
		e, _, _ := d.lookUp(ctx, gateway.Consumers, id) // a name is only a courtesy
		label = strings.Replace(label, id, e.Label(), 1)
	}
	if in.Name == config.PreauthName {
		label += ", before authentication"
	}
	return label
}

// countingIn returns the instances that count in a namespace.
func (d *Directory) countingIn(namespace string) []*gateway.Instance {
	if d.namespaces == nil && d.Gateway != nil {
		d.namespaces = map[string][]*gateway.Instance{}
		for _, in := range d.Gateway.Instances {
			name := in.Namespace()
			d.namespaces[name] = append(d.namespaces[name], in)
		}
	}
	return d.namespaces[namespace]
}

// limits returns the namespace and rule of each limit in the config, as keys without an identity.
func (d *Directory) limits() (keys []limiter.Key) {
	for _, in := range cmp.Or(d.Gateway, &gateway.Gateway{}).Instances {
		namespace := in.Namespace()
		keys = append(keys, limiter.Key{Namespace: namespace})
		for _, rule := range in.Config.Rules() {
			keys = append(keys, limiter.Key{Namespace: namespace, Rule: rule.Name})
		}
	}
	return keys
}

// dropped reports whether the config has the key's namespace, but no longer counts in w there.
func (d *Directory) dropped(key limiter.Key, w limiter.Window) bool {
	instances := d.countingIn(key.Namespace)
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(in *gateway.Instance) bool {
		return in.Require(fieldsThatCount) != nil || slices.ContainsFunc(in.Windows(key.Rule), w.SameCounter)
	})
}
