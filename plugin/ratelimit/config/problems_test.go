package config_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/ratelimit/config/configtest"
)

func TestAMistakeThatKongCannotRefuseRunsWithItsSafestReading(t *testing.T) {
	const window = `"limit": [5], "window_size": [60]`
	minute := func(algorithm limiter.Algorithm, limit, burst int64) []limiter.Window {
		return []limiter.Window{{Algorithm: algorithm, Size: time.Minute, Limit: limit, Burst: burst}}
	}
	main := func(c *config.Config) any { return c.Main().Windows }
	group := func(c *config.Config) any { return c.Main().Groups[0].Windows }
	rule := func(c *config.Config) any { return c.Rules()[0].Windows }
	bypass := func(c *config.Config) any { return c.Bypass }

	for _, tc := range []struct {
		fields, blamed string
		read           func(*config.Config) any
		want           any
	}{
		{`"limit": [7, 2, 4], "window_size": [60, 60, 60]`, "window_size", main, minute(limiter.Sliding, 2, 0)},
		{
			`"group_limits": [{"group": "a", "burst_size": [1], ` + window + `}]`, "group_limits[0].burst_size", group,
			minute(limiter.Sliding, 5, 0),
		},
		{
			`"window_type": "sliding_log", "group_limits": [{"group": "a", "limit": [10001], "window_size": [60]}]`,
			"group_limits[0].limit", group, minute(limiter.Sliding, 10001, 0),
		},
		{`"rules": [{"name": "a", "cost": 6, ` + window + `}]`, "rules[0].cost", rule, minute(limiter.Sliding, 6, 0)},
		{
			`"rules": [{"name": "a", "cost": 6, "window_type": "token_bucket", ` + window + `}]`, "rules[0].cost", rule,
			minute(limiter.TokenBucket, 5, 6),
		},
		{
			`"rules": [{"name": "a", "cost": 2, "window_type": "leaky_bucket", ` + window + `}]`, "rules[0].cost", rule,
			minute(limiter.LeakyBucket, 5, 1),
		},
		{
			`"rules": [{"name": "a", ` + window + `}, {"name": "a", ` + window + `}]`, "rules[1].name",
			func(c *config.Config) any { return c.Rules()[0].Name + " " + c.Rules()[1].Name }, "a a~2",
		},
		{
			`"verify_header": true, "header_name": "X-Org"`, "verify_header",
			func(c *config.Config) any {
				return c.Main().Identity.VerifyHeader && c.Main().Identity.HeaderName == "X-Org"
			}, true,
		},
		{
			`"bypass": {"ips": ["1::2::3", "::1"]}`, "bypass.ips", bypass,
			config.Bypass{IPs: []netip.Prefix{netip.MustParsePrefix("::1/128")}},
		},
		{`"bypass": {"header_value": "{vault://env/s3cret}"}`, "bypass.header_value", bypass, config.Bypass{}},
		{`"window_type": "sliding_log", "on_reply": {}`, "on_reply", func(c *config.Config) any {
			return c.Main().OnReply == nil
		}, true},
		{`"error_code": 444`, "error_code", func(c *config.Config) any { return c.Main().ErrorCode }, 429},
	} {
		c := parse(t, tc.fields, "")
		expect(t, tc.fields, tc.read(c), tc.want)
		if len(c.Problems) == 0 || !strings.HasPrefix(c.Problems[0], tc.blamed+": ") ||
			strings.Contains(c.Problems[0], "s3cret") {
			t.Errorf("%s: the problems are %q", tc.fields, c.Problems)
		}
		expect(t, "what the bridge refuses in "+tc.fields, refusedFields(t, with(tc.fields)), []string{tc.blamed})
	}
}

func TestWhateverTheVaultHoldsTheConfigRuns(t *testing.T) {
	const refs = `, "$refs": {"header_value": "{vault://env/x}"}}`
	for _, bypass := range []string{
		`{"header_name": "X-Pass", "header_value": ""`,
		`{"header_name": "X-Pass", "header_value": 7`,
		`{"header_name": "X-Pass", "header_value": "` + strings.Repeat("s3cret", 200_000) + `"`,
		`{"header_value": "s3cret"`,
	} {
		c := parse(t, `"bypass": `+bypass+refs, "")
		if c.Bypass.HeaderValue != "" || len(c.Problems) != 1 || strings.Contains(c.Problems[0], "s3cret") {
			t.Errorf("%.60s: the problems are %.200q", bypass, c.Problems)
		}
	}
}

func TestTextThatIsNotUTF8IsNotMeasuredAgain(t *testing.T) {
	c := parse(t, `"namespace": "`+strings.Repeat("\xe9", 256)+`"`, "")
	expect(t, "problems", c.Problems, nil)
}

func TestWhateverKongAcceptsRuns(t *testing.T) {
	dump, accepted := config.Schema.WithoutBridge(), 0
	for _, settings := range slices.Concat(configtest.Mutations(), configtest.NearInvariants()) {
		if _, err := dump.Validate(configtest.Decode(settings)); err != nil {
			if _, err := config.Schema.Validate(configtest.Decode(settings)); err != nil {
				continue
			}
		}
		accepted++
		c, err := config.Parse(settings, "")
		if err != nil {
			t.Fatalf("%s: %v", settings, err)
		}
		expectUsable(t, c)
		if _, err := config.Schema.Validate(configtest.Decode(settings)); err != nil && c.Problems == nil {
			t.Errorf("%s runs in silence, although %v", settings, err)
		}
	}
	if accepted < 1000 {
		t.Errorf("only %d configs were tried", accepted)
	}
}

func TestInstancesHaveIDsOfTheirOwnWhereKongSendsNone(t *testing.T) {
	var ids []string
	for _, scope := range []string{
		`"route_id": "a"`, `"route_id": "b"`, `"service_id": "a"`, `"route_id": "a", "consumer_id": "c"`,
		`"__key__": "plugins:rate-limiting-go:::::w1"`, `"__key__": "plugins:rate-limiting-go:::::w2"`,
	} {
		id := parse(t, scope, "").Scope.PluginID
		if id == "" || slices.Contains(ids, id) || id != parse(t, scope+`, "limit": [6]`, "").Scope.PluginID {
			t.Errorf("%s has the id %q, after %q", scope, id, ids)
		}
		ids = append(ids, id)
	}
}
