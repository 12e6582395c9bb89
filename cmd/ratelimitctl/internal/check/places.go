package check

import (
	"sync"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/plugin/schema"
)

// warnOfMisspeltPlaces looks for a limit that names a route or a service which the file lacks. Another file
// may have it, so that is a warning only if this file has one of nearly the same name.
func (c *checker) warnOfMisspeltPlaces() {
	entities := sync.OnceValue(func() *gateway.Catalog { return gateway.Index(c.file) })
	searches := 0
	check := func(in instance, limit schema.Path, kind gateway.Kind, names []string) {
		for i, name := range names {
			if _, found := entities().Lookup(kind, name); found || searches == maxHints {
				continue
			}
			searches++
			if hint := schema.DidYouMean(name, namesOf(entities().All(kind))); hint != "" {
				c.OnPath(finding.Warning, *in.Plugin, limit.Field(string(kind)).Entry(i),
					name+" is not among the "+string(kind)+" in this file", hint)
			}
		}
	}
	for _, in := range c.instances {
		for i, limit := range in.Limits {
			check(in, pathOf(i), gateway.Routes, limit.When.Routes)
			check(in, pathOf(i), gateway.Services, limit.When.Services)
		}
	}
}

func namesOf(entities []gateway.Entity) (names []string) {
	for _, e := range entities {
		if e.Name != "" {
			names = append(names, e.Name)
		}
	}
	return names
}
