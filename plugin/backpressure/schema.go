package backpressure

import (
	"net/http"
	"slices"

	"rate-limiting-go/limiter/concurrency/breaker"
	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

//go:generate go test -run TestReferenceIsCurrent -update

// Name is the plugin's name in Kong.
const Name = "backpressure-go"

// Schema declares every field of the plugin.
var Schema = schema.Plugin{
	Name:   Name,
	Fields: slices.Concat(limitFields, waitFields, sharingFields, identityFields, responseFields),
	Checks: fields.IdentityChecks,
}

type must = []schema.Constraint

const (
	mostPermits = 1_000_000
	longestWait = 30_000 // ms; Kong gives up on a plugin that is silent for a minute
	hour        = 3_600_000
)

var priorities = must{schema.Between(0, permits.MaxPriority)}

var limitFields = []schema.Field{
	{
		Name: "max_concurrent", Type: schema.Integer, Required: true, Must: must{schema.Between(1, mostPermits)},
		Doc: "The most requests that may be in flight in the namespace. With an `identifier`, each client may " +
			"have this many.",
		Into: schema.Bind(func(c *Config, n int64) { c.Concurrency.Max = int(n) }),
	},
	{
		Name: "max_rate", Type: schema.Number, IfUnset: "no limit", Must: must{schema.Between(1, 1e9)},
		Doc: "The most requests admitted each second, in the namespace or, with an `identifier`, for each client. " +
			"After a quiet second, this many may pass at once.",
		Into: schema.Bind(func(c *Config, rate float64) { c.MaxRate = rate }),
	},
	{
		Name:    "latency_target",
		Type:    schema.Integer,
		IfUnset: "the limits are fixed",
		Must:    must{schema.Between(1, hour)},
		Doc: "The p99 latency, in milliseconds, to keep the upstream under. While it is slower, the plugin lowers " +
			"`max_concurrent` and `max_rate`.",
		Into: schema.Bind(func(c *Config, ms int64) { c.Concurrency.Target = millis(ms) }),
	},
	{
		Name: "min_concurrent", Type: schema.Integer, Default: 3, Must: must{schema.Between(1, mostPermits)},
		Doc:  "`latency_target` never lowers `max_concurrent` below this.",
		Into: schema.Bind(func(c *Config, n int64) { c.Concurrency.Min = min(int(n), c.Concurrency.Max) }),
	},
	{
		Name: "max_hold", Type: schema.Integer, Default: 65_000,
		Must: must{schema.Between(100, hour)}, Refusal: "must be from 100 to 3600000 milliseconds",
		Doc: "The most milliseconds that one request holds a permit. After that the request no longer counts, " +
			"so set this above your longest request.",
		Into: schema.Bind(func(c *Config, ms int64) { c.MaxHold = millis(ms) }),
	},
	{
		Name: "abort_grace", Type: schema.Integer, Default: 1000, Must: must{schema.Between(0, hour)},
		Doc: "The most milliseconds that a request keeps its permit after its client has left or Kong has timed " +
			"out.",
		Into: schema.Bind(func(c *Config, ms int64) { c.AbortGrace = millis(ms) }),
	},
	{
		Name: "breaker", Type: schema.Record,
		Doc: "Stops traffic to an upstream that keeps failing. Each node has one breaker for each namespace.",
		Fields: []schema.Field{
			{Name: "enabled", Type: schema.Boolean, Default: true, Doc: "`false` turns the breaker off."},
			{
				Name: "failures", Type: schema.Integer, Default: 10, Must: must{schema.Between(1, 1e6)},
				Doc:  "How many upstream failures in a row open the breaker.",
				Into: schema.Bind(func(b *breaker.Settings, n int64) { b.Failures = int(n) }),
			},
			{
				Name:     "statuses",
				Type:     schema.Array,
				IfUnset:  "500, 502, 503 and 504",
				Must:     must{schema.Length(0, 200)},
				Elements: &schema.Field{Type: schema.Integer, Must: must{schema.Between(400, 599)}},
				Doc: "The upstream's statuses that count as failures. A gRPC status counts as its HTTP status. " +
					"A failed connection or a timeout always counts.",
				Into: schema.Bind(func(c *Config, statuses []int64) { c.FailureStatuses = statuses }),
			},
			{
				Name: "probe_interval", Type: schema.Integer, Default: 1000, Must: must{schema.Between(10, hour)},
				Doc: "While the breaker is open, it lets one request through every this many milliseconds, to test " +
					"the upstream.",
				Into: schema.Bind(func(b *breaker.Settings, ms int64) { b.ProbeInterval = millis(ms) }),
			},
			{
				Name: "ramp", Type: schema.Integer, Default: 5000, Must: must{schema.Between(0, hour)},
				Doc:  "Once such a request succeeds, traffic grows from 10% to 100% over this many milliseconds.",
				Into: schema.Bind(func(b *breaker.Settings, ms int64) { b.Ramp = millis(ms) }),
			},
		},
	},
}

var waitFields = []schema.Field{
	{
		Name: "max_wait", Type: schema.Integer, IfUnset: "25, or a quarter of `latency_target` if that is less",
		Must: must{schema.Between(0, longestWait)},
		Doc: "Milliseconds that a request waits for a permit before it is shed. With 0, a client's next request can " +
			"be shed before its last one's permit is back.",
		Into: schema.Bind(func(c *Config, ms int64) { c.MaxWait = millis(ms) }),
	},
	{
		Name: "max_queue", Type: schema.Integer, Default: 1000, Must: must{schema.Between(1, 10_000)},
		Doc: "The most requests that wait on one node, in the namespace or, with an `identifier`, for each client. " +
			"When the queue is full, the newest request with the lowest priority is shed.",
		Into: schema.Bind(func(c *Config, n int64) { c.MaxQueue = int(n) }),
	},
	{
		Name: "priority", Type: schema.Integer, Default: 0, Must: priorities,
		Doc:  "The priority of requests that match none of `lanes`.",
		Into: schema.Bind(func(c *Config, n int64) { c.Priority = int(n) }),
	},
	{
		Name: "lanes", Type: schema.Array, Must: must{schema.Length(0, 32)},
		Doc: "Gives some consumers or routes another priority. A request uses the first entry that it matches.",
		Elements: &schema.Field{
			Type: schema.Record,
			Fields: []schema.Field{
				{
					Name: "priority", Type: schema.Integer, Required: true, Must: priorities,
					Doc:  "The priority of the requests that match this entry.",
					Into: schema.Bind(func(l *Lane, n int64) { l.Priority = int(n) }),
				},
				{
					Name:     "groups",
					Type:     schema.Array,
					IfUnset:  "any consumer, or none",
					Must:     must{schema.Length(0, fields.MaxGroups)},
					Elements: &schema.Field{Type: schema.String, Must: fields.GroupName},
					Doc:      "Matches consumers that have the tag `group:NAME` for one of these names.",
					Into: schema.Bind(func(l *Lane, names []string) {
						l.Groups = slices.Sorted(slices.Values(names))
					}),
				},
				{
					Name: "routes", Type: schema.Array, IfUnset: "any route", Must: must{schema.Length(0, 256)},
					Elements: &schema.Field{Type: schema.String, Must: must{schema.Length(1, 256)}},
					Doc: "Matches the routes with these names or ids. If `groups` is set too, a request must " +
						"match both.",
					Into: schema.Bind(func(l *Lane, routes []string) { l.Routes = routes }),
				},
			},
			Checks: []schema.Check{
				{If: "priority", Then: "groups", Or: "routes", Refusal: "a lane needs groups or routes"},
			},
		},
		Into: schema.Bind(func(c *Config, lanes []schema.Values) {
			for _, v := range lanes {
				var lane Lane
				v.Fill(&lane)
				c.Lanes = append(c.Lanes, lane)
			}
		}),
	},
	{
		Name: "priority_wait", Type: schema.Integer, Default: 1000, Must: must{schema.Between(0, longestWait)},
		Doc: "Milliseconds that a request with a priority above 0 may wait, if that is more than `max_wait`. " +
			"If a lane's queue has not emptied for 3 × `priority_wait`, new requests wait only `priority_wait` / 20.",
		Into: schema.Bind(func(c *Config, ms int64) { c.PriorityWait = millis(ms) }),
	},
}

var sharingFields = []schema.Field{
	{
		Name: "namespace", Type: schema.String, IfUnset: "one for each instance", Must: must{schema.Length(1, 256)},
		Doc: "Instances with the same namespace share permits, the adaptive limit and the breaker. Give them the " +
			"same limits.",
		Into: schema.Bind(func(c *Config, name string) { c.Namespace = name }),
	},
	fields.StrategyField("`redis` if the config names an address or `" + fields.RedisURLEnv + "` is set; else `local`"),
	{
		Name: "fault_tolerant", Type: schema.Boolean, Default: true,
		Doc: "What happens while Redis is unavailable. With `true`, each node enforces an equal share of the " +
			"limits. With `false`, requests get 503.",
		Into: schema.Bind(func(c *Config, on bool) { c.FaultTolerant = on }),
	},
	fields.RedisField,
}

var identityFields = append(
	fields.IdentityFields(""),
	fields.MissingIdentifierField(func(c *Config, reject bool) { c.RejectMissing = reject }),
)

var responseFields = []schema.Field{
	{
		Name: "dry_run", Type: schema.Boolean, Default: false,
		Doc: "Counts and records the requests that would be shed, but lets every request pass without waiting " +
			"for a permit.",
		Into: schema.Bind(func(c *Config, on bool) { c.DryRun = on }),
	},
	fields.ErrorCodeField("The status of a shed request.").WithDefault(http.StatusServiceUnavailable),
	{
		Name:    "error_message",
		Type:    schema.String,
		Default: "The service is overloaded",
		Must:    must{schema.Length(1, 4096)},
		Doc:     "The message in the response to a shed request.",
		Into:    schema.Bind(func(c *Config, message string) { c.ErrorMessage = message }),
	},
	{
		Name: "retry_after", Type: schema.Integer, Default: 1, Must: must{schema.Between(1, 86400)},
		Doc:  "The seconds in a shed request's `Retry-After`.",
		Into: schema.Bind(func(c *Config, seconds int64) { c.RetryAfter = seconds }),
	},
	{
		Name: "retry_after_jitter_max", Type: schema.Integer, Default: 0, Must: must{schema.Between(0, 86400)},
		Doc: "Up to this many seconds are added to `Retry-After` at random, so that shed clients do not " +
			"return together.",
		Into: schema.Bind(func(c *Config, seconds int64) { c.RetryJitterMax = seconds }),
	},
}
