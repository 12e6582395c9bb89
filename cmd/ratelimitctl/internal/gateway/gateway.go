// Package gateway models one Kong: its consumers, routes and services, the rate limiter's instances, and
// which instance Kong runs for a request. It reads all that from a Kong file or from the Admin API.
package gateway

import (
	"context"

	"rate-limiting-go/plugin/ratelimit/config"
)

// Names are the rate limiter's names in Kong, in the order in which a request meets them.
var Names = []string{config.PreauthName, config.Name}

// A Gateway is one Kong's config, as far as the rate limiter depends on it. It is safe for concurrent use.
type Gateway struct {
	Directory

	Instances []*Instance
	Places    []*Place // where requests go

	Source string // the file's name, or "Kong"
	Live   bool   // it was read from the Admin API, so the ids are Kong's own and no entity is missing
	DBLess bool   // Kong has no database. For a file that is an assumption

	byScope     map[scope]*Instance
	byNamespace map[string][]*Instance
	resources   []*Instance
}

// A Directory finds a gateway's entities. An entity that is not there is no error.
type Directory interface {
	// Find looks an entity up by its id, or else by its name or username.
	Find(ctx context.Context, kind Kind, reference string) (e Entity, found bool, err error)

	// FindCustomID looks a consumer up by its custom_id.
	FindCustomID(ctx context.Context, customID string) (e Entity, found bool, err error)

	// CredentialsOf returns a consumer's key-auth and JWT credentials.
	CredentialsOf(ctx context.Context, consumer Entity) ([]Entity, error)

	// Each visits all the entities of one kind.
	Each(ctx context.Context, kind Kind, visit func(Entity)) error
}

// CountingIn returns the instances that count in a namespace.
func (g *Gateway) CountingIn(namespace string) []*Instance { return g.byNamespace[namespace] }

func (g *Gateway) add(in *Instance) {
	if g.Instances == nil {
		g.byScope = map[scope]*Instance{}
		g.byNamespace = map[string][]*Instance{}
	}
	g.Instances = append(g.Instances, in)
	g.byNamespace[in.Namespace()] = append(g.byNamespace[in.Namespace()], in)

	first := g.byScope[in.scope]
	if in.Scope.ConsumerGroup == "" && (first == nil || first.Scope.Resource != "") {
		g.byScope[in.scope] = in
	}
	if in.Scope.Resource != "" {
		g.resources = append(g.resources, in)
	}
}
