package main

import (
	"maps"
	"reflect"

	wire "github.com/Kong/go-pdk/server/kong_plugin_protocol"
)

// Each entity has two forms: a table, for ngx.ctx and the log, and a message, for its PDK call.
// Both are nil for a nil entity.

func (r *route) table() object {
	if r == nil {
		return nil
	}
	headers := object{}
	for name, values := range r.Headers {
		headers[name] = values
	}
	return compact(object{
		"id": r.ID, "name": r.Name, "paths": r.Paths, "hosts": r.Hosts, "methods": r.Methods, "headers": headers,
		"protocols": r.protocols(), "tags": r.Tags, "service": compact(object{"id": r.Service}),
	})
}

// message has no headers: Kong holds them in a map, which the protocol's list cannot carry.
func (r *route) message() *wire.Route {
	if r == nil {
		return nil
	}
	return &wire.Route{
		Id: r.ID, Name: r.Name, Paths: r.Paths, Hosts: r.Hosts, Methods: r.Methods,
		Protocols: r.protocols(), Tags: r.Tags, Service: &wire.ServiceKey{Id: r.Service},
	}
}

func (r *route) protocols() []string {
	if len(r.Protocols) == 0 {
		return []string{"http", "https"}
	}
	return r.Protocols
}

func (s *service) table() object {
	if s == nil {
		return nil
	}
	return compact(
		object{
			"id":       s.ID,
			"name":     s.Name,
			"protocol": s.Protocol,
			"host":     s.Host,
			"port":     s.Port,
			"path":     s.Path,
			"tags":     s.Tags,
		},
	)
}

func (s *service) message() *wire.Service {
	if s == nil {
		return nil
	}
	return &wire.Service{
		Id:       s.ID,
		Name:     s.Name,
		Protocol: s.Protocol,
		Host:     s.Host,
		Port:     int32(s.Port),
		Path:     s.Path,
		Tags:     s.Tags,
	}
}

func (c *consumer) table() object {
	if c == nil {
		return nil
	}
	return compact(object{"id": c.ID, "username": c.Username, "custom_id": c.CustomID, "tags": c.Tags})
}

func (c *credential) table() object {
	if c == nil {
		return nil
	}
	return compact(object{"id": c.ID, "key": c.Key, "secret": c.Secret, "consumer": object{"id": c.consumer.ID}})
}

// compact removes empty strings, lists and tables: in Kong, an unset field is absent.
func compact(table object) object {
	maps.DeleteFunc(table, func(_ string, value any) bool {
		switch value.(type) {
		case string, []string, object:
			return reflect.ValueOf(value).Len() == 0
		}
		return false
	})
	return table
}
