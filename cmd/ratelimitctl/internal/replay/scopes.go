package replay

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"rate-limiting-go/cmd/ratelimitctl/internal/instance"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
)

// A plugin is one of the file's instances, with what the replay has seen of it.
type plugin struct {
	instance.Instance
	label     string // its scope, in words
	namespace string
	limits    map[limitName]*limit
	picked    bool
}

// A scope is where an instance is attached, in the file's names. Parts that are not set are empty.
type scope struct{ consumer, route, service string }

// scopes find the instance that Kong would pick for a logged request.
type scopes struct {
	all     []*plugin
	byScope map[scope]*plugin

	// These turn what the log calls an entity into what a scope calls it.
	consumers, routes, services map[string]string
}

func newScopes(f *kongfile.File, instances []instance.Instance) (*scopes, error) {
	s := &scopes{byScope: map[scope]*plugin{}, consumers: map[string]string{}, routes: map[string]string{}, services: map[string]string{}}
	for _, in := range instances {
		if err := s.add(f, in, len(instances) == 1); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", f.Name, in.Line, err)
		}
	}
	return s, nil
}

func (s *scopes) add(f *kongfile.File, in instance.Instance, alone bool) error {
	at := scope{in.Scope.Consumer, in.Scope.Route, in.Scope.Service}
	switch other := s.byScope[at]; {
	case in.Scope.ConsumerGroup != "":
		return fmt.Errorf("the log does not say who is in the consumer group %s: tag its consumers and use group_limits", in.Scope.ConsumerGroup)
	case in.Scope.Resource != "" && !alone:
		return fmt.Errorf("the file does not say which requests %s applies to: replay one resource at a time, on the log of its routes", in.Scope.Resource)
	case other != nil:
		return fmt.Errorf("line %d has an instance with the same scope, which Kong refuses: merge the two", other.Line)
	}
	if err := in.RequireLimits(); err != nil {
		return err
	}

	p := &plugin{Instance: in, label: f.Restore(in.Scope.String()), limits: map[limitName]*limit{}}
	p.namespace = cmp.Or(in.Config.Namespace, "\x00"+strconv.Itoa(len(s.all))) // one that no file names
	s.all, s.byScope[at] = append(s.all, p), p

	s.consumers[instance.Filled(f, at.consumer)] = at.consumer
	s.routes[instance.Filled(f, at.route)] = at.route
	s.services[instance.Filled(f, at.service)] = at.service
	if in.Parent == in.Root || kongfile.Reference(in.Parent) != "" {
		return nil
	}

	// The instance is nested in an entity that has neither a name nor an id.
	if at.route != "" && kongfile.Get(in.Entity, "route") == nil {
		var route konglog.Route
		err := in.Parent.Decode(&route)
		s.routes[instance.Filled(f, route.Description())] = at.route
		return err
	}
	var service konglog.Service
	err := in.Parent.Decode(&service)
	if u, err := url.Parse(instance.Filled(f, kongfile.Text(in.Parent, "url"))); err == nil && u.Host != "" {
		port, _ := strconv.Atoi(u.Port()) // none is 0
		service = konglog.Service{Host: u.Hostname(), Port: cmp.Or(port, map[string]int{"https": 443}[u.Scheme]), Path: u.Path}
	}
	s.services[instance.Filled(f, service.Description())] = at.service
	return err
}

// pick returns the most specific instance that applies, by Kong's precedence, or nil.
func (s *scopes) pick(r *request) *plugin {
	consumer := find(s.consumers, cmp.Or(r.consumer.Username, r.consumer.CustomID), r.consumer.ID)
	route := find(s.routes, r.record.Route.Name, r.record.Route.ID, r.record.Route.Description())
	service := find(s.services, r.record.Service.Name, r.record.Service.ID, r.record.Service.Description())
	unset := []string{""}
	for _, level := range [][3][]string{
		{consumer, route, service},
		{consumer, route, unset}, {consumer, unset, service}, {unset, route, service},
		{consumer, unset, unset}, {unset, route, unset}, {unset, unset, service},
		{unset, unset, unset},
	} {
		if p := s.at(level[0], level[1], level[2]); p != nil {
			return p
		}
	}
	return nil
}

// at returns an instance that is attached under any of these names. An entity that the file does
// not define may go by its name in one scope and by its id in another.
func (s *scopes) at(consumers, routes, services []string) *plugin {
	for _, consumer := range consumers {
		for _, route := range routes {
			for _, service := range services {
				if p := s.byScope[scope{consumer, route, service}]; p != nil {
					return p
				}
			}
		}
	}
	return nil
}

func find(names map[string]string, spellings ...string) (found []string) {
	for _, spelling := range spellings {
		if name := names[spelling]; spelling != "" && name != "" {
			found = append(found, name)
		}
	}
	return found
}
