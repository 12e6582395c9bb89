package config_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/ratelimit/config/configtest"
	"rate-limiting-go/plugin/schema"
	"rate-limiting-go/test/publicconfigs"
)

// with returns a config of 5 a minute and these fields, which may replace that limit.
func with(fields string) []byte {
	return []byte(strings.TrimSuffix(`{"limit": [5], "window_size": [60], `+fields, ", ") + "}")
}

func parse(t *testing.T, fields, redisURL string) *config.Config {
	t.Helper()
	c, err := config.Parse(with(fields), redisURL)
	if err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return c
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s\n got %+v\nwant %+v", what, got, want)
	}
}

func TestAbsentAndNullMeanTheDefault(t *testing.T) {
	want := &config.Config{
		Limits: []*config.Limit{{
			Identity: fields.Identity{By: []fields.Identifier{fields.ByConsumer}, CounterKey: fields.ConsumerID},
			Windows:  []limiter.Window{{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 5}},
			Cost:     1, ErrorCode: 429, ErrorMessage: "API rate limit exceeded",
		}},
		HeaderStyles: config.HeaderStyles{Kong: true},
	}
	expect(t, "absent", parse(t, "", ""), want)

	var nulls string
	for _, f := range config.Schema.Fields {
		if !f.Required && f.Name != "window_size" {
			nulls += fmt.Sprintf("%q: null, ", f.Name)
		}
	}
	expect(t, "null", parse(t, nulls, ""), want)
	expect(t, "empty lists, as cjson writes them",
		parse(t, `"rules": {}, "group_limits": {}, "compound_identifier": {}`, ""), want)
}

const kongsKeys = `"__plugin_id": "p", "__seq__": 7, "route_id": "r", "service_id": "s", "consumer_id": "c",`

const everything = kongsKeys + `
	"limit": [10, 1e+12], "window_size": [1, 2592000], "window_type": "fixed", "calendar": true,
	"identifier": "ip", "limit_by": "route", "compound_identifier": ["header", "jwt_claim", "header"],
	"header_name": "X-Org", "verify_header": true, "jwt_claims": ["sub", "azp"], "counter_key": "consumer.username",
	"on_missing_identifier": "reject", "namespace": "pay:v2", "disable_penalty": false, "dry_run": true,
	"group_limits": [
		{"group": "gold", "limit": [7], "window_size": [31536000]},
		{"group": "bulk", "limit": [8], "window_size": [60], "window_type": "leaky_bucket", "burst_size": [3]}],
	"rules": [{"name": "pay", "methods": ["post"], "path_prefix": "/caf%c3%a9%2f", "cost": 20,
	"identifier": "path", "path": "/%7Ex",
		"limit": [9], "window_size": [60], "window_type": "token_bucket", "burst_size": [20], "dry_run": true,
		"error_code": 402,
		"routes": ["r"], "services": ["s"], "groups": ["gold"], "headers": {"X-B": {}, "X-A": ["1", "2"]},
		"on_reply": {"statuses": ["401", "2xx"], "llm_tokens": {"input": 0.5}}}],
	"ban_seconds": 60, "notify_at": [50, 100], "usage_path": "/usage",
	"bypass": {"ips": ["10.1.2.3/8", "::1", "::ffff:192.0.2.0/120"], "groups": ["staff"], "header_name": "X-Pass",
	"header_value": "open"},
	"throttling": {"enabled": true, "interval": 0.29},
	"header_styles": ["epoch", "ietf"], "hide_client_headers": true, "retry_after_jitter_max": 4,
	"error_code": 503, "error_message": "later"`

func TestEveryField(t *testing.T) {
	expect(t, "config", parse(t, everything, ""), &config.Config{
		Scope:     fields.Scope{PluginID: "p", RouteID: "r", ServiceID: "s", ConsumerID: "c"},
		Namespace: "pay:v2",
		UsagePath: "/usage", HasCalendar: true,
		GroupTags: config.TagSet{"group:gold": true, "group:bulk": true, "group:staff": true},
		Limits: []*config.Limit{
			{
				Identity: fields.Identity{
					By: []fields.Identifier{fields.ByHeader, fields.ByJWTClaim}, CounterKey: fields.ConsumerUsername,
					HeaderName: "X-Org", VerifyHeader: true, JWTClaims: []string{"sub", "azp"},
				},
				Windows: []limiter.Window{
					{Algorithm: limiter.Fixed, Size: time.Second, Limit: 10},
					{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: limiter.MaxLimit},
				},
				Cost: 1, Ban: time.Minute, NotifyAt: []int{50, 100}, ErrorCode: 503, ErrorMessage: "later",
				GroupIndex: map[string]int{"group:gold": 0, "group:bulk": 1},
				Groups: []config.GroupLimit{
					{
						Group:   "gold",
						Windows: []limiter.Window{{Algorithm: limiter.Calendar, Size: limiter.Year, Limit: 7}},
					},
					{
						Group: "bulk",
						Windows: []limiter.Window{
							{Algorithm: limiter.LeakyBucket, Size: time.Minute, Limit: 8, Burst: 3},
						},
					},
				},
			},
			{
				Name:   "pay",
				DryRun: true,
				When: config.Conditions{
					Methods:    []string{"POST"},
					PathPrefix: "/café%2F",
					Routes:     []string{"r"},
					Services:   []string{"s"},
					Groups:     []string{"gold"},
					GroupTags:  config.TagSet{"group:gold": true},
					Headers: []config.HeaderCondition{
						{Header: facts.Header("X-A"), Values: []string{"1", "2"}},
						{Header: facts.Header("X-B")},
					},
				},
				Cost:         20,
				ErrorCode:    402,
				ErrorMessage: "later",
				OnReply: &config.OnReply{Statuses: []string{"401", "2xx"}, Tokens: &config.LLMTokens{Prices: llm.Prices{
					Default: llm.Price{
						Input:       llm.One / 2,
						CachedInput: llm.One / 2,
						CacheWrite:  llm.One / 2,
						Output:      llm.One,
					},
				}}},
				Identity: fields.Identity{
					By:         []fields.Identifier{fields.ByPath},
					CounterKey: fields.ConsumerID,
					Path:       "/~x",
				},
				Windows: []limiter.Window{{Algorithm: limiter.TokenBucket, Size: time.Minute, Limit: 9, Burst: 20}},
			},
		},
		Penalty: true, RejectMissing: true, DryRun: true,
		Bypass: config.Bypass{
			IPs: []netip.Prefix{
				netip.MustParsePrefix("10.0.0.0/8"),
				netip.MustParsePrefix("::1/128"),
				netip.MustParsePrefix("192.0.2.0/24"),
			},
			Groups:      []string{"staff"},
			GroupTags:   config.TagSet{"group:staff": true},
			HeaderName:  "X-Pass",
			HeaderValue: "open",
		},
		Throttling:        &config.Throttling{Interval: 290 * time.Millisecond, RetryTimes: 3, QueueLimit: 5},
		HeaderStyles:      config.HeaderStyles{Epoch: true, IETF: true},
		HideClientHeaders: true, RetryJitterMax: 4,
	})
}

func TestCalendarIsForFixedWindowsOnly(t *testing.T) {
	c := parse(t, `"window_size": [2592000], "calendar": true`, "")
	expect(t, "algorithm", c.Main().Windows[0].Algorithm, limiter.Sliding)
}

func TestAPeriodNamesTheSameCounterAsTheThreeFields(t *testing.T) {
	for period, size := range map[string]int{"day": 86400, "week": 604800, "month": 2592000, "year": 31536000} {
		const group = `, "group_limits": [{"group": "a", "limit": [9]}]`
		short := parse(t, fmt.Sprintf(`"window_size": null, "period": %q`, period)+group, "")
		long := parse(t, fmt.Sprintf(`"window_size": [%d], "window_type": "fixed", "calendar": true`, size)+group, "")
		expect(t, period, short, long)
		expect(t, period, short.Main().Groups[0].Windows, []limiter.Window{
			{Algorithm: limiter.Calendar, Size: time.Duration(size) * time.Second, Limit: 9},
		})
	}
}

func TestAMistakeInAnExpressionIsAProblemWithItsPlace(t *testing.T) {
	c := parse(t, `"rules": [{"name": "a", "limit": [1, 2], "window_size": [1, 60],
		"expressions": {"limit": ["", "1 + principal.tier"]}}]`, "")
	const want = "rules[0].expressions.limit[1]: line 1, column 5: there is no variable principal.tier"
	if len(c.Mistakes) != 1 || len(c.Problems) != 1 || !strings.HasPrefix(c.Problems[0], want) {
		t.Errorf("the problems are %q", c.Problems)
	}
}

func TestAnExpressionThatDecKHasYetToFillInIsNoMistake(t *testing.T) {
	template := schema.Template(`${{ env "DECK_LIMIT" }}`)
	v, err := config.Schema.Validate(map[string]any{
		"limit": []any{5.0}, "period": "day",
		"expressions": map[string]any{"cost": template, "limit": []any{template}},
	})
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Resolve(v, "")
	if err != nil || len(c.Problems) > 0 {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestAFixedDayFollowsTheTimeZone(t *testing.T) {
	const day = `"window_type": "fixed", "limit": [5], "window_size": [86400]`
	c := parse(t, `"timezone": "Asia/Tokyo", "rules": [{"name": "a", `+day+`}], `+day, "")
	expect(t, "zone", c.Zone.String(), "Asia/Tokyo")
	expect(t, "main limit", c.Main().Windows[0].Algorithm, limiter.Calendar)
	expect(t, "rule", c.Rules()[0].Windows[0].Algorithm, limiter.Calendar)
}

func TestOnReplyNamesItsStatuses(t *testing.T) {
	c := parse(t, `"on_reply": {"statuses": ["401", "5xx"], "reserve": 0}`, "")
	expect(t, "reserve", c.Main().OnReply.Reserve, 0)
	for status, want := range map[int]bool{401: true, 500: true, 599: true, 200: false, 403: false, 0: false} {
		expect(t, fmt.Sprint(status), c.Main().OnReply.Names(status), want)
	}
}

func TestPolicy(t *testing.T) {
	for fields, want := range map[string]fleet.Policy{
		`"strategy": "redis", "sync_rate": -1`: {MaxOvershoot: 0.05},
		`"sync_rate": 0.25, "max_overshoot": 2`: {SyncRate: 250 * time.Millisecond,
			MaxOvershoot: 2},
		`"strategy": "redis", "fallback": "allow"`: {MaxOvershoot: 0.05,
			Fallback: fleet.FallbackAllow},
		`"strategy": "redis", "fallback": "allow", "fault_tolerant": false`: {MaxOvershoot: 0.05,
			Fallback: fleet.FallbackFail},
		`"strategy": "redis", "fallback": "share"`: {MaxOvershoot: 0.05,
			Fallback: fleet.FallbackShare},
		`"strategy": "local", "sync_rate": 1`: {},
	} {
		expect(t, fields, parse(t, fields, "").Policy, want)
	}
}

func TestAnUnresolvedBypassSecretMatchesNothing(t *testing.T) {
	for _, value := range []string{`"", "$refs": {"header_value": "{vault://env/x}"}`, `"{vault://env/x}"`} {
		c := parse(t, `"bypass": {"header_name": "X-Pass", "header_value": `+value+`}`, "")
		expect(t, value, c.Bypass, config.Bypass{HeaderName: "X-Pass"})
	}
}

func TestRefusals(t *testing.T) {
	const window = `"limit": [5], "window_size": [60]`
	for _, tc := range []struct {
		fields, want string
	}{
		{`"limit": [1, 2]`, "window_size: limit and window_size must have the same number"},
		{`"limit": [1000000000001]`, "limit[0]: must be from 0 to 1000000000000"},
		{`"window_size": [31536001]`, "window_size[0]: must be from 1 to 31536000"},
		{`"window_size": null`, "window_size: limit needs window_size, or a period"},
		{`"period": "day"`, "window_size: period takes the place of window_size"},
		{`"period": "day", "window_size": null, "limit": [1, 2]`, "limit: with period, limit has one entry"},
		{`"period": "day", "window_size": null, "window_type": "token_bucket"`, "window_type: period counts in fixed"},
		{`"overage": 5, "window_type": "sliding_log"`, "window_type: overage needs a period"},
		{`"expressions": {"reply_cost": "1"}`, "expressions.reply_cost: unknown field"},
		{`"burst_size": [1]`, "window_type: burst_size needs"},
		{`"window_type": "token_bucket", "burst_size": [1, 2]`, "burst_size: limit and burst_size"},
		{
			`"window_type": "sliding_log", "limit": [10001]`,
			"limit: with window_type sliding_log a limit is at most 10000",
		},
		{`"timezone": "Berlin"`, "timezone: must be an IANA time zone"},
		{`"identifier": "tag"`, "tag_prefix: identifier tag needs"},
		{`"compound_identifier": ["ip", "body"]`, "parameter: compound_identifier body needs"},
		{`"on_reply": {}`, "on_reply: unknown field"},
		{
			`"rules": [{"name": "a", ` + window + `, "headers": {"a b": []}}]`,
			"rules[0].headers.a b: must be a header name",
		},
		{`"strategy": "cluster"`, "strategy: must be local or redis; cluster means counting in Kong's Postgres"},
		{`"sync_rate": 0.01`, "sync_rate: sync_rate must be -1 or 0"},
		{`"sync_rate": -0.5`, "sync_rate: sync_rate must be -1 or 0"},
		{`"enforce_consumer_groups": true, "group_limits": []`, "group_limits: enforce_consumer_groups needs"},
		{`"identifier": "header"`, "header_name: identifier header needs"},
		{`"limit_by": "path"`, "path: limit_by path needs"},
		{`"compound_identifier": ["ip", "header"]`, "header_name: compound_identifier header needs"},
		{`"header_name": "X Org"`, "header_name: must be a header name"},
		{`"path": "/a//b"`, "path: must be a path with no query"},
		{`"bypass": {"header_name": "X-Pass"}`, "bypass.header_value: header_name needs"},
		{`"bypass": {"ips": ["10.0.0.0/33"]}`, "bypass.ips[0]: must be an IP address"},
		{`"group_limits": [{"group": "group:a", ` + window + `}]`, "group_limits[0].group: must be a group's name"},
		{
			`"rules": [{"name": "a", "limit": [1, 2], "window_size": [1]}]`,
			"rules[0].window_size: limit and window_size",
		},
		{`"redis": {"host": "redis://s3cret@cache"}`, "redis.host: must be a host name"},
		{`"redis": {"cluster_addresses": ["cache"]}`, "redis.cluster_addresses[0]: must be host:port"},
		{`"redis": {"sentinel_nodes": [{"host": "a"}]}`, "redis.sentinel_master: sentinel_nodes needs"},
		{`"redis": {"sentinel_master": "m"}`, "redis.sentinel_nodes: sentinel_master needs"},
		{
			`"redis": {"cloud_authentication": {"auth_provider": "aws"}}`,
			"redis.cloud_authentication.auth_provider: logging in",
		},
	} {
		_, err := config.Schema.WithoutBridge().Validate(configtest.Decode(with(tc.fields)))
		if err == nil || !strings.HasPrefix(err.Error(), tc.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s\n got %v\nwant %s", tc.fields, err, tc.want)
		}
	}
}

func refusedFields(t *testing.T, raw []byte) (fields []string) {
	t.Helper()
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		t.Fatal(err)
	}
	_, err := config.Schema.Validate(value)
	problems, _ := errors.AsType[schema.Problems](err)
	for _, p := range problems {
		fields = append(fields, p.Path.String())
	}
	return fields
}

func TestPublicConfigs(t *testing.T) {
	for _, c := range publicconfigs.Advanced(t) {
		if fields := refusedFields(t, c.JSON); !c.Expects(fields) {
			t.Errorf("%s is refused for %v, want %v", c.Name, fields, c.RefusedFor)
		} else if _, err := config.Parse(c.JSON, ""); len(fields) == 0 && err != nil {
			t.Errorf("%s loads but cannot be used: %v", c.Name, err)
		}
	}
}

func TestTheSchemaReadsAddressesAsGoDoes(t *testing.T) {
	number := rapid.OneOf(rapid.StringMatching(`[0-9]|2[45][0-9]|3[0-4]|12[789]`), rapid.StringMatching(`[0-9]{1,4}`))
	rapid.Check(t, func(rt *rapid.T) {
		address := strings.Join(rapid.SliceOfN(number, 4, 4).Draw(rt, "bytes"), ".")
		if rapid.Bool().Draw(rt, "IPv6") {
			address = rapid.SampledFrom([]string{"::", "2600:300::0256", "::ffff:1.2.3.4", "0001::"}).Draw(rt,
				"address")
		}
		CIDR := address + "/" + number.Draw(rt, "bits")
		_, err := netip.ParsePrefix(CIDR)
		if refused := refusedFields(t, with(`"bypass": {"ips": ["`+CIDR+`"]}`)); (err != nil) != (refused != nil) {
			rt.Fatalf("%s: the schema refuses %v, and Go says %v", CIDR, refused, err)
		}

		port := rapid.OneOf(rapid.IntRange(0, 200000), rapid.IntRange(65400, 66100)).Draw(rt, "port")
		refused := refusedFields(t, with(fmt.Sprintf(`"redis": {"cluster_addresses": ["[::1]:%d"]}`, port)))
		if (port < 1 || port > 65535) != (refused != nil) {
			rt.Fatalf("port %d: the schema refuses %v", port, refused)
		}
	})
}

// FuzzParse checks that whatever Parse accepts, the limiter can use.
func FuzzParse(f *testing.F) {
	f.Add(with(everything), "")
	f.Add(
		with(
			`"redis": {"host": "", "$refs": {"host": "{vault://env/h}"}, "sentinel_master": "m", `+
				`"sentinel_nodes": [{"host": "a"}]}`,
		),
		"",
	)
	f.Add(with(`"redis": {"cluster_addresses": ["a:1"], "timeout": 5}, "sync_rate": 1`), "")
	f.Add(with(""), "rediss://user:pass@[::1]:6380/2")
	f.Fuzz(func(t *testing.T, raw []byte, redisURL string) {
		c, err := config.Parse(raw, redisURL)
		if err == nil {
			expectUsable(t, c)
		}
	})
}

// expectUsable fails unless the limiter can run c.
func expectUsable(t rapid.TB, c *config.Config) {
	var checks []limiter.Check
	for _, r := range c.Limits {
		checks = append(checks, limiter.Check{Windows: r.Windows, Overage: r.Overage})
		for _, g := range r.Groups {
			checks = append(checks, limiter.Check{Windows: g.Windows, Overage: g.Overage})
		}
		if c.Limit(r.Name) != r {
			t.Fatalf("two rules are named %s", r.Name)
		}
		tooSmall := func(w limiter.Window) bool { return w.Limit > 0 && r.Cost > w.Capacity() }
		if r.Overage == 0 && slices.ContainsFunc(r.Windows, tooSmall) {
			t.Fatalf("no request passes %+v", r)
		}
	}
	for _, check := range checks {
		if err := check.Validate(); err != nil || len(check.Windows) > config.MaxWindows {
			t.Fatalf("%+v: %v", check, err)
		}
	}
}
