package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// An Instance is one enabled instance of the rate limiter, under either of its [Names].
type Instance struct {
	kongfile.Plugin        // without nodes or a line if it is from the Admin API
	Where           string // a file and a line, or the plugin's id
	Label           string // its scope, in words
	Config          *config.Config
	Local           bool // it says strategy: local, so no environment makes it use Redis

	// Unknown holds the decK templates and vault references that could not be filled in, by
	// field, as in redis.password.
	Unknown map[string]string

	// Target is what the instance is attached to, as the entities of a request that it applies to.
	Target Target

	// AssumedNamespace says that the namespace is the one that DB-less Kong would give it. Kong with a
	// database would give it another.
	AssumedNamespace bool

	scope     scope
	namespace string
}

// resolve reads a decoded config as the server does, which accepts the mistakes that Kong lets through.
func (in *Instance) resolve(decoded any, env func(string) (string, bool), redisURL string) error {
	declared := config.Schema
	if in.Name == config.PreauthName {
		declared = config.PreauthSchema
	}
	in.Unknown = map[string]string{}
	values, err := declared.Tolerate(in.fillIn(env, "", decoded))
	if err != nil {
		return err
	}
	in.Local = values.String("strategy") == "local"
	in.Config, err = config.Resolve(values, redisURL)
	return err
}

// attach gives the instance its id and its scope: a consumer, the route of a place, and a service.
func (in *Instance) attach(id string, consumer Entity, route *Place, service Entity, dbless bool) {
	in.Config.Scope = fields.Scope{
		PluginID:   id,
		ConsumerID: consumer.ID,
		RouteID:    route.Route.ID,
		ServiceID:  service.ID,
		Preauth:    in.Name == config.PreauthName,
		DBLess:     dbless,
	}
	in.Target = Target{Place: route, Consumer: &consumer}
	in.scope = scope{plugin: in.Name, consumer: cmp.Or(consumerNames(&consumer)...), route: cmp.Or(route.routeNames...)}
	if service.ID != "" {
		in.Target.Place = NewPlace(route.Route, service)
		in.scope.service = cmp.Or(in.Target.serviceNames...)
	}

	var request identity.Request
	request.Reset(in.Target, identity.NewNames(in.Config.Scope, in.Config.Namespace))
	in.namespace = request.Namespace()
}

// Namespace returns the namespace that the instance counts in. For a file's instance that sets none,
// it is the one that the instance has on DB-less Kong.
func (in *Instance) Namespace() string { return in.namespace }

// Require fails if the value of a field that matters is not known.
func (in *Instance) Require(matters func(field string) bool) error {
	for _, field := range slices.Sorted(maps.Keys(in.Unknown)) {
		if matters(field) {
			return fmt.Errorf("%s is %s, whose value is not known here: "+
				"set its environment variable, or write the value in a copy of the file", field, in.Unknown[field])
		}
	}
	return nil
}

// RequireLimits is Require for all but the settings of Redis.
func (in *Instance) RequireLimits() error {
	return in.Require(func(field string) bool { return !strings.HasPrefix(field, "redis") })
}

var envReference = regexp.MustCompile(`^\{vault://env/([\w-]+)\}$`)

// fillIn resolves the env vault's references in a decoded config, and notes what stays unknown.
func (in *Instance) fillIn(env func(string) (string, bool), field string, value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, child := range v {
			v[name] = in.fillIn(env, strings.TrimPrefix(field+"."+name, "."), child)
		}
	case []any:
		for i, child := range v {
			v[i] = in.fillIn(env, field, child)
		}
	case schema.Template:
		in.Unknown[field] = string(v)
	case string:
		if name := envReference.FindStringSubmatch(v); name != nil {
			if secret, ok := env(strings.ToUpper(strings.ReplaceAll(name[1], "-", "_"))); ok {
				return secret
			}
		}
		if strings.HasPrefix(v, "{vault://") {
			in.Unknown[field] = v
		}
	}
	return value
}
