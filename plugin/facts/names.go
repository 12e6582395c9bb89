package facts

import (
	"cmp"
	"encoding/json"
	"sync"
	"sync/atomic"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/types/known/structpb"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/config"
	"rate-limiting-go/plugin/policy"
)

// Names gives one plugin instance names for things that are the same on every node and across
// reloads. Kong's ids mostly are. But DB-less Kong derives an id from a name, and gives an unnamed
// route or service a random one at each load, and so each plugin on it too. Those go by a digest of
// what they match or point to.
type Names struct {
	scope     config.Scope
	namespace atomic.Pointer[string]
	unnamed   sync.Map // from an entity's id to its derivedName
}

type derivedName struct {
	updatedAt int64
	name      string
}

// NewNames returns the names for an instance. namespace is the configured one, or empty.
func NewNames(scope config.Scope, namespace string) *Names {
	n := &Names{scope: scope}
	if namespace != "" {
		n.namespace.Store(&namespace)
	}
	return n
}

// Namespace returns the instance's namespace. Working out the default costs the instance's first
// request a few calls.
func (r *Request) Namespace() string {
	if known := r.names.namespace.Load(); known != nil {
		return *known
	}
	namespace := r.defaultNamespace()
	if r.err == nil {
		r.names.namespace.Store(&namespace)
	}
	return namespace
}

func (r *Request) defaultNamespace() string {
	scope := r.names.scope
	if !isDerived(scope.PluginID) { // it is stored in Postgres, or written in the file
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
		stable.ConsumerID = policy.OfConsumer(r.Consumer(), config.ConsumerID).Value
	}
	if stable == scope {
		return scope.PluginID
	}
	return "unnamed-" + limiter.Digest(stable.RouteID+":"+stable.ServiceID+":"+stable.ConsumerID)
}

// isDerived reports whether id is a version 5 UUID, which DB-less Kong derives from other values.
func isDerived(id string) bool { return len(id) == 36 && id[14] == '5' }

// Route implements [policy.Request].
func (r *Request) Route() string {
	r.Fetch(policy.Needs{Route: true})
	if r.route.GetName() != "" || r.route.GetId() == "" {
		return r.route.GetId()
	}
	return r.derive(r.route.GetId(), r.route.GetUpdatedAt(), func() string {
		// get_route leaves out headers and expressions, which may be all that tells two routes apart.
		return r.Service() + r.describe("route", "protocols", "methods", "hosts", "paths", "headers", "snis", "expression")
	})
}

// Service implements [policy.Request].
func (r *Request) Service() string {
	r.Fetch(policy.Needs{Service: true})
	if r.service.GetName() != "" || r.service.GetId() == "" {
		return r.service.GetId()
	}
	return r.derive(r.service.GetId(), r.service.GetUpdatedAt(), func() string {
		return r.describe("service", "protocol", "host", "port", "path")
	})
}

func (r *Request) derive(id string, updatedAt int64, describe func() string) string {
	if known, ok := r.names.unnamed.Load(id); ok && known.(derivedName).updatedAt == updatedAt {
		return known.(derivedName).name
	}
	name := limiter.Digest(describe())
	if r.err == nil {
		r.names.unnamed.Store(id, derivedName{updatedAt, name})
	}
	return name
}

// describe returns some fields of the request's route or service, as JSON with sorted keys.
func (r *Request) describe(entity string, fields ...string) string {
	var value structpb.Value
	r.event.Ask("kong.nginx.get_ctx", &pb.String{V: entity}, &value)
	r.wait()
	chosen := &structpb.ListValue{}
	for _, field := range fields {
		chosen.Values = append(chosen.Values, value.GetStructValue().GetFields()[field])
	}
	text, err := json.Marshal(chosen.AsSlice())
	r.err = cmp.Or(r.err, err)
	return string(text)
}
