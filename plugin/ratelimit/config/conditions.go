package config

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// Conditions say which requests a limit applies to: those that meet them all. An empty one is always met.
type Conditions struct {
	Methods          []string // upper case; with GET it has HEAD
	PathPrefix       string
	Routes, Services []string // names or ids
	Groups           []string
	GroupTags        TagSet // of Groups
	Headers          []HeaderCondition
}

// A HeaderCondition asks for a header with one of the values, or with any value if there are none.
type HeaderCondition struct {
	Header facts.Fact
	Values []string
}

var conditionFields = []schema.Field{
	{
		Name: "methods", Type: schema.Array, IfUnset: "all", Must: must{schema.Length(0, 32)},
		Elements: &schema.Field{
			Type: schema.String, Must: must{schema.Length(1, 32), schema.Matches("an HTTP method", "^[A-Za-z_-]+$")},
		},
		Doc: "The limit applies to these methods, in upper or lower case. `GET` covers `HEAD`.",
		Into: schema.Bind(func(c *Conditions, methods []string) {
			for _, method := range methods {
				c.Methods = append(c.Methods, strings.ToUpper(method))
			}
			if slices.Contains(c.Methods, http.MethodGet) { // most servers do all the work of a GET for a HEAD
				c.Methods = append(c.Methods, http.MethodHead)
			}
		}),
	},
	{
		Name: "path_prefix", Type: schema.String, IfUnset: "all", Must: fields.URLPath,
		Doc:  "The limit applies to paths that start with this text, in any case and however they are escaped.",
		Into: schema.Bind(func(c *Conditions, prefix string) { c.PathPrefix = fields.NormalizePath(prefix) }),
	},
	{
		Name: "routes", Type: schema.Array, IfUnset: "all", Must: must{schema.Length(0, 256)}, Elements: &shortText,
		Doc:  "The limit applies to the routes with these names or ids.",
		Into: schema.Bind(func(c *Conditions, routes []string) { c.Routes = routes }),
	},
	{
		Name: "services", Type: schema.Array, IfUnset: "all", Must: must{schema.Length(0, 256)}, Elements: &shortText,
		Doc:  "The limit applies to the services with these names or ids.",
		Into: schema.Bind(func(c *Conditions, services []string) { c.Services = services }),
	},
	{
		Name: "groups", Type: schema.Array, IfUnset: "all", Must: must{schema.Length(0, fields.MaxGroups)},
		Elements: &schema.Field{Type: schema.String, Must: fields.GroupName},
		Doc:      "The limit applies to consumers tagged `group:NAME` with one of these names.",
		Into:     schema.Bind(func(c *Conditions, names []string) { c.Groups = names }),
	},
	{
		Name: "headers", Type: schema.Map, IfUnset: "all", Must: must{schema.Length(0, 8)},
		Keys: &schema.Field{Type: schema.String, Must: fields.HeaderName},
		Values: &schema.Field{
			Type: schema.Array, Must: must{schema.Length(0, 64)},
			Elements: &schema.Field{
				Type: schema.String, Must: must{schema.Length(1, 256), schema.Avoids("a value with no comma", "[,]")},
			},
		},
		Doc: "The limit applies to requests that have each of these headers with one of its values, in any case, " +
			"as in `{X-Mode: [bulk, export]}`. An empty list stands for any value.",
		Into: schema.Bind(func(c *Conditions, headers map[string][]string) {
			for _, name := range slices.Sorted(maps.Keys(headers)) {
				c.Headers = append(c.Headers, HeaderCondition{Header: facts.Header(name), Values: headers[name]})
			}
		}),
	},
}
