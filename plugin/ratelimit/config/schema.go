package config

import (
	"slices"
	"time"

	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

//go:generate go test -run TestReferenceIsCurrent -update

// Bounds on a config, beyond those of [limiter.Window].
const (
	MaxWindows = 8
	MaxRules   = 16
)

// Schema declares every field of the plugin.
//
// A field that is added to it must have no Default. A control plane stores defaults in every config, and
// a data plane of an earlier release refuses a whole config that has a field it does not know.
var Schema = schema.Plugin{
	Name: Name,
	Fields: slices.Concat(
		limitFields, []schema.Field{costField}, policyFields, countingFields, responseFields, compatibilityFields,
	),
	Checks: slices.Concat(limitChecks, []schema.Check{
		{
			If: "sync_rate", Is: must{schema.Above(-1), schema.Not(0)},
			Then: "sync_rate", Must: must{schema.Between(minSyncRate, maxSyncRate)},
			Refusal: "sync_rate " + syncRateRefusal,
		},
		{
			If: "enforce_consumer_groups", Is: must{schema.True},
			Then: "group_limits", Must: must{schema.Set, schema.Length(1, fields.MaxGroups)},
			Refusal: "enforce_consumer_groups needs group_limits: add {group, limit, window_size} there for each " +
				"group, and tag its consumers group:NAME",
		},
	}),
}

// PreauthSchema is [Schema] under the plugin's second name.
var PreauthSchema = schema.Plugin{Name: PreauthName, Fields: Schema.Fields, Checks: Schema.Checks}

type must = []schema.Constraint

var shortText = schema.Field{Type: schema.String, Must: must{schema.Length(1, 256)}}

const (
	minSyncRate, maxSyncRate = 0.02, 3600
	syncRateRefusal          = "must be -1 or 0 (synchronous), or from 0.02 to 3600 seconds (batched)"
)

var policyFields = []schema.Field{
	rulesField,
	timezoneField(
		"UTC",
		"The time zone, such as `Europe/Berlin`, at whose midnight each `period` turns, in every limit.",
		func(c *Config, zone *time.Location) { c.Zone = zone },
	),
	fields.MissingIdentifierField(func(c *Config, reject bool) { c.RejectMissing = reject }),
	{
		Name: "usage_path", Type: schema.String, Must: fields.URLPath,
		Doc: "A request to this path gets the caller's limits and usage as JSON, at no cost. The path must belong " +
			"to a route that this instance applies to.",
		Into: schema.Bind(func(c *Config, path string) { c.UsagePath = fields.NormalizePath(path) }),
	},
	bypassField,
	throttlingField,
	{
		Name: "dry_run", Type: schema.Boolean, Default: false,
		Doc:  "The plugin counts, writes audit records and sets headers, but never refuses or delays a request.",
		Into: schema.Bind(func(c *Config, on bool) { c.DryRun = on }),
	},
}

var throttlingField = schema.Field{
	Name: "throttling", Type: schema.Record,
	Doc: "Holds a request that is over the limit and tries it again, instead of refusing it at once.",
	Into: schema.Bind(func(c *Config, v schema.Values) {
		if v.Bool("enabled") {
			c.Throttling = &Throttling{}
			v.Fill(c.Throttling)
		}
	}),
	Fields: []schema.Field{
		{Name: "enabled", Type: schema.Boolean, Default: false, Doc: "Turns throttling on."},
		{
			Name: "interval", Type: schema.Number, Default: 5,
			Must: must{schema.Between(0.01, 1e6)}, Refusal: "must be from 0.01 to 1000000 seconds",
			Doc:  "Seconds between tries.",
			Into: schema.Bind(func(t *Throttling, n float64) { t.Interval = seconds(n) }),
		},
		{
			Name: "retry_times", Type: schema.Integer, Default: 3, Must: must{schema.Between(1, 1e6)},
			Doc:  "How many times a request is tried again before it is refused.",
			Into: schema.Bind(func(t *Throttling, n int64) { t.RetryTimes = int(n) }),
		},
		{
			Name: "queue_limit", Type: schema.Integer, Default: 5, Must: must{schema.Between(1, 1e6)},
			Doc:  "The most requests held for one counter on each node. Any more are refused at once.",
			Into: schema.Bind(func(t *Throttling, n int64) { t.QueueLimit = int(n) }),
		},
	},
}

var fallbacks = map[string]fleet.Fallback{
	"local": fleet.FallbackLocal,
	"share": fleet.FallbackShare,
	"allow": fleet.FallbackAllow,
}

var countingFields = []schema.Field{
	{
		Name: "namespace", Type: schema.String, IfUnset: "one for each instance", Must: must{schema.Length(1, 256)},
		Doc: "Names the instance's counters. Instances with the same namespace share them. Set it to keep the " +
			"counts when you delete and re-add the plugin, or to use `limit:` tags.",
		Into: schema.Bind(func(c *Config, name string) { c.Namespace = name }),
	},
	fields.StrategyField("`redis` if the config names an address, `sync_rate` is positive or `" + fields.RedisURLEnv +
		"` is set; else `local`"),
	{
		Name: "sync_rate", Type: schema.Number, IfUnset: "synchronous",
		Must: must{schema.Between(-1, maxSyncRate)}, Refusal: syncRateRefusal,
		Doc: "With -1 or 0, each request asks Redis, so the limit is exact. With 0.02 or more, each node counts by " +
			"itself, and sends its counts to Redis at least once in that many seconds.",
		Into: schema.Bind(func(c *Config, n float64) { c.Policy.SyncRate = seconds(max(n, 0)) }),
	},
	{
		Name: "max_overshoot", Type: schema.Number, Default: 0.05, Must: must{schema.Between(0, 1000)},
		Doc: "With a positive `sync_rate`, how far all nodes together may exceed a limit. With 0.05, a limit of " +
			"1000 admits at most 1050. With a larger value, fewer requests wait for Redis.",
		Into: schema.Bind(func(c *Config, share float64) { c.Policy.MaxOvershoot = share }),
	},
	{
		Name: "disable_penalty", Type: schema.Boolean, Default: true,
		Doc: "With `false`, refused requests count in `sliding` windows too, " +
			"so a client that keeps retrying stays refused.",
		Into: schema.Bind(func(c *Config, disabled bool) { c.Penalty = !disabled }),
	},
	{
		Name: "fallback", Type: schema.String, Default: "local", Must: must{schema.OneOf("local", "share", "allow")},
		Doc: "What each node does while Redis is unreachable. `local` may admit all that was left of the limit, " +
			"`share` only this node's share of that, and `allow` everything.",
		Into: schema.Bind(func(c *Config, name string) { c.Policy.Fallback = fallbacks[name] }),
	},
	{
		Name: "fault_tolerant", Type: schema.Boolean, Default: true,
		Doc: "While Redis is unreachable, `true` lets `fallback` decide and `false` answers 503 with `Retry-After`.",
		Into: schema.Bind(func(c *Config, tolerant bool) {
			if !tolerant {
				c.Policy.Fallback = fleet.FallbackFail
			}
		}),
	},
	fields.RedisField,
}

var responseFields = []schema.Field{
	{
		Name: "header_styles", Type: schema.Array, Default: []string{"kong"}, Must: must{schema.Length(1, 3)},
		Elements: &schema.Field{Type: schema.String, Must: must{schema.OneOf("kong", "epoch", "ietf")}},
		Doc: "The response headers to send. `kong`: `RateLimit-Remaining`, `X-RateLimit-Remaining-Minute` and the " +
			"like. `epoch`: `X-RateLimit-Remaining`, `X-RateLimit-Reset-60` and the like, with resets in Unix time. " +
			"`ietf`: `RateLimit` and `RateLimit-Policy`.",
		Into: schema.Bind(func(c *Config, styles []string) {
			c.HeaderStyles = HeaderStyles{
				Kong:  slices.Contains(styles, "kong"),
				Epoch: slices.Contains(styles, "epoch"),
				IETF:  slices.Contains(styles, "ietf"),
			}
		}),
	},
	{
		Name: "hide_client_headers", Type: schema.Boolean, Default: false,
		Doc:  "Sends none of the headers in `header_styles`. A refusal still carries `Retry-After`.",
		Into: schema.Bind(func(c *Config, hide bool) { c.HideClientHeaders = hide }),
	},
	{
		Name: "retry_after_jitter_max", Type: schema.Integer, Default: 0, Must: must{schema.Between(0, 86400)},
		Doc: "Up to this many seconds are added to `Retry-After` at random, " +
			"so that refused clients do not return together.",
		Into: schema.Bind(func(c *Config, n int64) { c.RetryJitterMax = int(n) }),
	},
	fields.ErrorCodeField("The status of a refusal.").WithDefault(defaultRefusal.ErrorCode),
	errorMessageField.WithDefault(defaultRefusal.ErrorMessage),
}

// compatibilityFields let a config of rate-limiting-advanced load as it stands.
var compatibilityFields = []schema.Field{
	{
		Name: "enforce_consumer_groups", Type: schema.Boolean, Default: false, Unused: true,
		Doc: "Accepted so that a config of rate-limiting-advanced loads. `true` requires `group_limits`, " +
			"which apply with or without it.",
	},
	{
		Name: "consumer_groups", Type: schema.Array, Must: must{schema.Length(0, 1024)}, Elements: &shortText,
		Doc: "Accepted and unused. Put each group and its limits in `group_limits`.", Unused: true,
	},
	{Name: "dictionary_name", Type: schema.String, Must: shortText.Must, Doc: "Accepted and unused.", Unused: true},
	{
		Name:   "lock_dictionary_name",
		Type:   schema.String,
		Must:   shortText.Must,
		Doc:    "Accepted and unused.",
		Unused: true,
	},
}
