package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// An object is a Lua table with string keys: a plugin's config, a log entry, a PDK value.
type object = map[string]any

// A config is one declarative file, with its references resolved.
type config struct {
	FormatVersion string `yaml:"_format_version"`
	Comment       string `yaml:"_comment"`
	Transform     bool   `yaml:"_transform"`
	Services      []*service
	Routes        []*route
	Consumers     []*consumer
	Plugins       []*plugin

	matchers []matcher // the first that matches wins
	order    []string  // the names of the plugins in use, highest priority first
	scoped   map[scope]*plugin
	keys     map[string]*credential
	secrets  map[string]*credential
}

type service struct {
	ID, Name, URL, Protocol, Host, Path string
	Port, Retries                       int
	ConnectTimeout                      int `yaml:"connect_timeout"`
	WriteTimeout                        int `yaml:"write_timeout"`
	ReadTimeout                         int `yaml:"read_timeout"`
	Tags                                []string
	Routes                              []*route
	Plugins                             []*plugin
}

type route struct {
	ID, Name, Service                      string
	Paths, Hosts, Methods, Protocols, Tags []string
	Headers                                map[string][]string
	StripPath                              *bool `yaml:"strip_path"`
	Plugins                                []*plugin

	service *service
}

type consumer struct {
	ID, Username string
	CustomID     string `yaml:"custom_id"`
	Tags         []string
	Keys         []*credential `yaml:"keyauth_credentials"`
	Secrets      []*credential `yaml:"jwt_secrets"`
	Plugins      []*plugin
}

type credential struct {
	ID, Key, Secret, Algorithm string

	consumer *consumer
}

type plugin struct {
	ID, Name                 string
	InstanceName             string `yaml:"instance_name"`
	Route, Service, Consumer string // names or ids in the file; ids once it is parsed
	Enabled                  *bool
	Protocols, Tags          []string
	Config                   object

	handlers
}

// A scope is where a plugin is attached. Kong allows one plugin of a name in each.
type scope struct{ name, route, service, consumer string }

// A kind is a plugin that can be configured.
type kind struct {
	priority  int
	configure func(*plugin) (handlers, error)
}

// handlers are a configured plugin's phases. Either may be nil.
type handlers struct{ access, log func(*request) }

func parseConfig(text []byte, kinds map[string]kind) (*config, error) {
	c := &config{scoped: map[scope]*plugin{}, keys: map[string]*credential{}, secrets: map[string]*credential{}}
	if err := decodeStrictly(text, c); err != nil {
		return nil, err
	}
	ids := newIDTable()
	if err := c.flatten(ids); err != nil {
		return nil, err
	}
	for _, p := range c.Plugins {
		if err := c.attach(p, ids, kinds); err != nil {
			return nil, fmt.Errorf("plugin %s: %w", p.Name, err)
		}
	}
	slices.SortFunc(c.order, func(a, b string) int { return kinds[b].priority - kinds[a].priority })
	var err error
	c.matchers, err = newMatchers(c.Routes)
	return c, err
}

func decodeStrictly(text []byte, into any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	return decoder.Decode(into)
}

// flatten gives every entity its id and lifts nested routes and plugins to the top level.
func (c *config) flatten(ids idTable) error {
	adopt := func(plugins []*plugin, attach func(*plugin)) {
		for _, p := range plugins {
			attach(p)
		}
		c.Plugins = append(c.Plugins, plugins...)
	}
	services := map[string]*service{}
	for _, s := range c.Services {
		if err := s.expandURL(); err != nil {
			return err
		}
		ids.assign(&s.ID, "service", s.Name)
		services[s.ID] = s
		for _, r := range s.Routes {
			r.Service = s.ID
		}
		c.Routes = append(c.Routes, s.Routes...)
		adopt(s.Plugins, func(p *plugin) { p.Service = s.ID })
	}
	for _, r := range c.Routes {
		if err := ids.resolve(&r.Service, "service"); err != nil {
			return err
		}
		r.service = services[r.Service]
		ids.assign(&r.ID, "route", r.Name)
		adopt(r.Plugins, func(p *plugin) { p.Route = r.ID })
	}
	for _, owner := range c.Consumers {
		ids.assign(&owner.ID, "consumer", owner.Username)
		for _, key := range owner.Keys {
			ids.assign(&key.ID, "credential", "") // Kong derives no id from a key
			key.consumer = owner
			c.keys[key.Key] = key
		}
		for _, secret := range owner.Secrets {
			ids.assign(&secret.ID, "credential", "")
			secret.consumer = owner
			c.secrets[secret.Key] = secret
		}
		adopt(owner.Plugins, func(p *plugin) { p.Consumer = owner.ID })
	}
	return nil
}

func (s *service) expandURL() error {
	if s.URL != "" {
		u, err := url.Parse(s.URL)
		if err != nil {
			return err
		}
		s.Protocol = u.Scheme
		s.Host = u.Hostname()
		s.Path = u.Path
		s.Port, _ = strconv.Atoi(u.Port()) // 0 if there is none
	}
	s.Protocol = cmp.Or(s.Protocol, "http")
	s.Port = cmp.Or(s.Port, 80)
	s.ReadTimeout = cmp.Or(s.ReadTimeout, 60_000)
	return nil
}

func (c *config) attach(p *plugin, ids idTable, kinds map[string]kind) error {
	k, known := kinds[p.Name]
	if !known {
		return fmt.Errorf("the stand-in has only %v", slices.Sorted(maps.Keys(kinds)))
	}
	err := errors.Join(ids.resolve(&p.Route, "route"), ids.resolve(&p.Service, "service"),
		ids.resolve(&p.Consumer, "consumer"))
	if err != nil {
		return err
	}
	at := scope{p.Name, p.Route, p.Service, p.Consumer}
	if c.scoped[at] != nil {
		return errors.New("uniqueness violation: configured twice in one scope")
	}
	ids.assignPlugin(&p.ID, at)
	p.handlers, err = k.configure(p)
	if err != nil || p.Enabled != nil && !*p.Enabled {
		return err
	}
	c.scoped[at] = p
	if !slices.Contains(c.order, p.Name) {
		c.order = append(c.order, p.Name)
	}
	return nil
}

// pick returns the most specific plugin of a name that applies, in Kong's order of precedence.
func (c *config) pick(name, route, service, consumer string) *plugin {
	const none = "none" // an id that no scope has
	route = cmp.Or(route, none)
	service = cmp.Or(service, none)
	consumer = cmp.Or(consumer, none)
	return cmp.Or(
		c.scoped[scope{name, route, service, consumer}],
		c.scoped[scope{name, route, "", consumer}],
		c.scoped[scope{name, "", service, consumer}],
		c.scoped[scope{name, route, service, ""}],
		c.scoped[scope{name, "", "", consumer}],
		c.scoped[scope{name, route, "", ""}],
		c.scoped[scope{name, "", service, ""}],
		c.scoped[scope{name, "", "", ""}],
	)
}
