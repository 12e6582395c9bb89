package fields

import (
	"fmt"
	"strings"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/schema"
)

// A Scope is what Kong says about where an instance is attached. Unset ids are empty.
type Scope struct {
	PluginID   string
	RouteID    string
	ServiceID  string
	ConsumerID string

	// Preauth says that the instance is of the plugin's second name, so its scope may hold one more.
	Preauth bool

	// DBLess says that Kong loaded the config from a file, and made up the ids that the file lacks.
	DBLess bool
}

// ConfigError returns the problems of the instance's config as one error, or nil if there are none.
func (s Scope) ConfigError(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("the plugin with id %s: %s", s.PluginID, strings.Join(problems, "; "))
}

// ResolveScope reads the ids that Kong adds to any plugin's config.
func ResolveScope(v schema.Values) Scope {
	key := v.Extra("__key__") // the plugin's name, its scope and its workspace
	s := Scope{
		PluginID:   v.Extra("__plugin_id"),
		RouteID:    v.Extra("route_id"),
		ServiceID:  v.Extra("service_id"),
		ConsumerID: v.Extra("consumer_id"),
		Preauth:    strings.Contains(key, "-preauth:"),
		DBLess:     v.Extra("__ws_id") == dblessWorkspace || strings.HasSuffix(key, dblessWorkspace),
	}
	// Kong 3.0 to 3.2 send no plugin id. A scope holds one instance of a plugin, so it serves as well.
	if ids := []string{key, s.RouteID, s.ServiceID, s.ConsumerID}; s.PluginID == "" && strings.Join(ids, "") != "" {
		s.PluginID = "scope-" + limiter.Digest(strings.Join(ids, " "))
	}
	return s
}

// dblessWorkspace is the fixed id of DB-less Kong's workspace. With Postgres, and on a hybrid data
// plane, that id is random.
const dblessWorkspace = "0dc6f45b-8f8d-40d2-a504-473544ee190b"
