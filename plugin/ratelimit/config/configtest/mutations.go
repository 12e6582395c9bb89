// Package configtest generates configs on both sides of every rule in the rate limiter's schema. The
// same configs are generated on every run.
package configtest

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// Decode returns a generated config in the form that [schema.Plugin.Validate] takes.
func Decode(settings []byte) any { return decodeJSON[any](string(settings)) }

// Mutations returns configs that change each field by itself, and then configs that change several
// fields of one record, for the checks between them.
func Mutations() (configs [][]byte) {
	byRecord := map[string][]mutation{}
	for _, m := range mutationsOf(config.Schema.Fields, nil) {
		configs = append(configs, mutate(m))
		_, err := config.Schema.Tolerate(Decode(configs[len(configs)-1]))
		if err == nil && !isFreeText(m) || err != nil && strings.Contains(err.Error(), " needs ") {
			record := strings.Join(m.path[:len(m.path)-1], ".")
			byRecord[record] = append(byRecord[record], m)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, record := range slices.Sorted(maps.Keys(byRecord)) {
		for range 200 {
			several := make([]mutation, 2+random.IntN(8))
			for i := range several {
				several[i] = byRecord[record][random.IntN(len(byRecord[record]))]
			}
			configs = append(configs, mutate(several...))
		}
	}
	return configs
}

// isFreeText reports whether m is one of the many strings that a field such as namespace accepts
// alike, which would crowd out the rest.
func isFreeText(m mutation) bool {
	s, ok := m.value.(string)
	return ok && strings.ContainsAny(s, ".:, ")
}

// mutationBase is valid and has an entry in every list of records, so that any field can be set by itself.
const mutationBase = `{
	"limit": [5], "window_size": [60], 
	"group_limits": [{"group": "a", "limit": [5], "window_size": [60]}],
	"rules": [{"name": "a", "limit": [5], "window_size": [60]}],
	"redis": {"cluster_nodes": [{"ip": "a"}]}}`

// mutationValues lie on both sides of the schema's constraints.
var mutationValues = map[schema.Type]string{
	schema.Boolean: `[true, false]`,
	schema.Integer: `[-1, 0, 1, 1.5, 199, 200, 444, 599, 600, 10001, 65535, 65536, 31536000, 31536001, 2147483647, ` +
		`1e12, 1000000000001]`,
	schema.Number: `[-2, -1, -0.5, 0, 0.001, 0.01, 0.019, 0.02, 1, 1000, 1001, 3600, 3601, 1e7]`,
	schema.Map: `[{"a": []}, {"a": ["b"]}, {"a": "b"}, {"a": [""]}, {"a": ["b,c"]}, {"a b": ["c"]}, ` +
		`{"": ["a"]}, {"a": null}, ["a"]]`,
	schema.Record: `[{"unknown": 1}, {"unknown": null}, {"host": "a"}, {"ip": "a", "port": 1}]`,
	schema.String: `["a", "a b", "é", "a\n", "a\u0000", "100%", "x|~^-", "a,b", "group:a", "/", "/a/b", "/a//b", ` +
		`"/a/../b", "/a/..b", "/a?b",
		"local", "redis", "cluster", "allow", "reject", "ip", "header", "path", "jwt_claim", "consumer.id", "kong",
		"master", "envoy_v1.31",
		"tag", "body", "month", "401", "4xx", "40x", "600", "UTC", "Europe/Berlin", "Local",
		"fixed", "sliding_log", "token_bucket", "{vault://env/a}", "{vault://env/a", "a:1", "a:0", "a:65535",
		"a:65536", "a:100000",
		"::1", "[::1]", "[::1]:1", "10.0.0.255", "10.0.0.256", "10.0.0.01", "10.0.0.0/32", "10.0.0.0/33",
		"2600::/128", "2600::/129",
		"` + strings.Repeat("a", 256) + `", "` + strings.Repeat("é", 129) + `"]`,
}

// A mutation sets one field of a config.
type mutation struct {
	path  []string // through records, and through the first entry of a list of them
	value any
}

func decodeJSON[T any](text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

// mutationsOf tries each field with values of its own type and with one of every other type.
func mutationsOf(fields []schema.Field, parent []string) (all []mutation) {
	for _, f := range fields {
		values, inner := decodeJSON[[]any](`[null, "", "1", 1, true, false, [], {}, [null], [[]], {"a": 1}]`), f
		if f.Elements == nil {
			values = append(values, decodeJSON[[]any](mutationValues[f.Type])...)
		} else {
			inner = *f.Elements
			for _, entry := range decodeJSON[[]any](mutationValues[inner.Type]) {
				values = append(values, []any{entry})
			}
			values = append(values, []any{1.0, 2.0}, slices.Repeat([]any{1.0}, 9), slices.Repeat([]any{"kong"}, 9))
		}
		path := append(slices.Clone(parent), f.Name)
		for _, value := range values {
			all = append(all, mutation{path, value})
		}
		all = append(all, mutationsOf(inner.Fields, path)...)
	}
	return all
}

func mutate(mutations ...mutation) []byte {
	settings := decodeJSON[map[string]any](mutationBase)
	for _, m := range mutations {
		record := settings
		for _, name := range m.path[:len(m.path)-1] {
			if record != nil && record[name] == nil {
				record[name] = map[string]any{}
			}
			next := record[name]
			if list, ok := next.([]any); ok && len(list) > 0 {
				next = list[0]
			}
			record, _ = next.(map[string]any)
		}
		if value, _ := json.Marshal(m.value); record != nil {
			record[m.path[len(m.path)-1]] = decodeJSON[any](string(value))
		}
	}
	encoded, _ := json.Marshal(settings)
	return encoded
}
