package identity

import (
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
)

// Names gives one plugin instance names for things that are the same on every node and across
// reloads. With Postgres, Kong's ids are. DB-less Kong derives an id from a name, and at each load
// gives a random one to whatever has none: an unnamed route or service, each plugin on it, and every
// key-auth or JWT credential. Those go by a digest of what they match, point to or hold.
type Names struct {
	scope     fields.Scope
	namespace atomic.Pointer[string]

	mu      sync.Mutex
	derived map[string]string // from ids to names; an instance lasts only until the next load
}

// maxDerived bounds the names that are remembered. A custom plugin may make up credentials without end.
const maxDerived = 100_000

// NewNames returns the names for an instance. namespace is the configured one, or empty.
func NewNames(scope fields.Scope, namespace string) *Names {
	n := &Names{scope: scope, derived: map[string]string{}}
	if namespace != "" {
		n.namespace.Store(&namespace)
	}
	return n
}

// Namespace returns the instance's namespace. Working out the default costs the instance's first
// request a few more facts.
func (r *Request) Namespace() string {
	if known := r.names.namespace.Load(); known != nil {
		return *known
	}
	namespace := r.defaultNamespace()
	if r.Err() == nil {
		r.names.namespace.Store(new(namespace))
	}
	return namespace
}

func (r *Request) defaultNamespace() string {
	scope := r.names.scope
	if !scope.DBLess {
		return scope.PluginID
	}
	stable := scope
	if scope.RouteID != "" {
		stable.RouteID = r.Route()
	}
	if scope.ServiceID != "" {
		stable.ServiceID = r.Service()
	}
	if scope.ConsumerID != "" {
		stable.ConsumerID = OfConsumer(r.Consumer(), fields.ConsumerID).Value
	}
	if stable == scope {
		return scope.PluginID
	}
	prefix := "unnamed-"
	if scope.Preauth {
		prefix += "preauth-"
	}
	return prefix + limiter.Digest(stable.RouteID+":"+stable.ServiceID+":"+stable.ConsumerID)
}

// Route returns a name for the request's route that is the same on every node.
func (r *Request) Route() string {
	id := r.Get(facts.RouteID)
	if r.Get(facts.RouteName) != "" {
		return id
	}
	return r.derive(id, func() string {
		matchers := []string{"protocols", "methods", "hosts", "paths", "headers", "snis", "expression"}
		return r.Service() + r.describe(facts.RouteEntity, matchers...)
	})
}

// Service is [Request.Route] for the request's service.
func (r *Request) Service() string {
	id := r.Get(facts.ServiceID)
	if r.Get(facts.ServiceName) != "" {
		return id
	}
	return r.derive(id, func() string { return r.describe(facts.ServiceEntity, "protocol", "host", "port", "path") })
}

// Credential is [Request.Route] for the credential that authenticated the request.
func (r *Request) Credential() string {
	return r.derive(r.Get(facts.CredentialID), func() string {
		return r.describe(facts.CredentialEntity, "key", "algorithm")
	})
}

// derive returns the name of an entity whose id may be random: the digest of its description, or
// the id if there is none.
func (r *Request) derive(id string, describe func() string) string {
	n := r.names
	if id == "" || !n.scope.DBLess {
		return id
	}
	n.mu.Lock()
	name, known := n.derived[id]
	n.mu.Unlock()
	if known {
		return name
	}

	id = strings.Clone(id) // a fact may be part of a much longer string
	name = id
	if description := describe(); description != "" {
		name = limiter.Digest(description)
	}
	if r.Err() == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		if len(n.derived) >= maxDerived {
			clear(n.derived)
		}
		n.derived[id] = name
	}
	return name
}

// describe returns some fields of an entity as JSON with sorted keys, or nothing if it has none of them.
// Its digest names counters in Redis, so its form must not change.
func (r *Request) describe(entity facts.Fact, names ...string) string {
	var all map[string]any
	_ = json.Unmarshal([]byte(r.Get(entity)), &all) // an entity that is absent has no fields
	chosen := map[string]any{}
	for _, name := range names {
		if list, isList := all[name].([]any); isList && len(list) == 0 {
			chosen[name] = struct{}{} // Lua's empty table is spelled either way
		} else if all[name] != nil {
			chosen[name] = all[name]
		}
	}
	if len(chosen) == 0 {
		return ""
	}
	text, _ := json.Marshal(chosen) // it was decoded from JSON
	return string(text)
}
