package ratelimit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit"
)

// describe gives each check's rule, identity, limit and cost, and then the fields whose expressions failed.
func describe(p *ratelimit.Plan) string {
	var parts []string
	for _, c := range p.Checks {
		parts = append(parts,
			fmt.Sprintf("%s/%s=%s %d×%d", c.Key.Rule, c.Key.Kind, c.Key.Value, c.Windows[0].Limit, c.Units()))
	}
	for _, f := range p.Failures {
		parts = append(parts, "!"+f.Field)
	}
	return strings.Join(parts, ", ")
}

func TestExpressionsGoBeforeStaticFieldsAndFallBackOnThem(t *testing.T) {
	const all = `"cost": 2, "expressions": {"condition": "kong.ctx.shared.on", "custom_key": "kong.ctx.shared.org",
		"limit": ["kong.ctx.shared.limit"], "cost": "kong.ctx.shared.cost"}`
	given := facts.Map{
		facts.Shared("on"):    "true",
		facts.Shared("org"):   `"acme"`,
		facts.Shared("limit"): "70",
		facts.Shared("cost"):  "0",
	}
	const byTag = `"namespace": "api", "expressions": {"limit": ["70"]}, "group_limits": [{"group": "a", "limit": [8]}]`
	for _, tc := range []struct {
		settings string
		request  facts.Map
		want     string
	}{
		{all, given, "/custom_key=acme 70×0"},
		{all, nil, "/consumer=alice 5×2, !condition, !custom_key, !cost, !limit"},
		{all + `, "custom_key": "others"`, nil, "/custom_key=others 5×2, !condition, !custom_key, !cost, !limit"},
		{all, facts.Map{facts.Shared("on"): "false"}, ""},
		{`"expressions": {"condition": "1 +", "limit": ["1 +"]}`, nil, "/consumer=alice 5×1, !condition, !limit"},
		{`"window_type": "sliding_log", "expressions": {"limit": ["10001"]}`, nil, "/consumer=alice 5×1, !limit"},
		{`"expressions": {"custom_key": "http.path"}`, nil, "/custom_key=" + limiter.Digest("/pay") + " 5×1"},
		{`"methods": ["POST"], "rules": [` + rule("a", `"cost": 3`) + "]", nil, "a/consumer=alice 5×3"},
		{byTag, nil, "/consumer=alice 70×1"},
		{byTag, facts.Map{facts.ConsumerTags: "group:a"}, "/consumer=alice 8×1"},
		{byTag, facts.Map{facts.ConsumerTags: "limit:api:3600=0"}, "/consumer=alice 0×1"},
	} {
		p, _, err := plan(t, tc.settings, tc.request)
		if got := describe(p); got != tc.want || err != nil {
			t.Errorf("%s, %v:\n got %s, %v\nwant %s", tc.settings, tc.request, got, err, tc.want)
		}
	}
}

func TestACustomKeyDoesNotSwitchOffVerifyHeader(t *testing.T) {
	settings := `"custom_key": "a", "identifier": "header", "header_name": "X-Org", "verify_header": true`
	_, _, err := plan(t, settings, facts.Map{facts.Header("X-Org"): "other"})
	if !errors.Is(err, identity.ErrUnverified) {
		t.Errorf("got %v", err)
	}
}

func TestUsageHonoursOnlyConditionsOnTheCaller(t *testing.T) {
	p, _, err := plan(t, `"usage_path": "/usage", "rules": [`+strings.Join([]string{
		rule("signup", `"expressions": {"condition": "http.queries.op == 'signup'"}`),
		rule("bob", `"expressions": {"condition": "consumer.id == 'bob'"}`),
		rule("model", `"expressions": {"custom_key": "http.body.model"}`),
		rule("own", `"expressions": {"custom_key": "consumer.id", "cost": "int(http.queries.n)"}`),
	}, ",")+"]", facts.Map{facts.Path: "/usage"})
	if err != nil || rulesOf(p) != "signup own" || len(p.Failures) > 0 {
		t.Errorf("got %s, %v", describe(p), err)
	}
}

func TestTagsAndGroupsSetARule(t *testing.T) {
	settings := `"namespace": "api", "group_limits": [{"group": "pro", "tags": ["org:acme"], "limit": [50]}],
		"rules": [` + rule("a:b", `"group_limits": [{"group": "pro", "limit": [20]}]`) + `,
		{"name": "paid", "groups": ["pro"], "limit": [9], "period": "month"}]`
	for tags, want := range map[string]string{
		"":                                    "[5 5]",
		"group:pro":                           "[50 20 9]",
		"org:acme":                            "[50 20 9]",
		"limit:api:a:b:3600=7":                "[5 7]",
		"limit:api:a:3600=7,limit:apia:b:1=1": "[5 5]",
		"org:acme,limit:api:paid:month=0,limit:api:3600=1,limit:api:a:b:3600=2": "[1 2 0]",
	} {
		p, _, err := plan(t, settings, facts.Map{facts.ConsumerTags: tags})
		var limits []int64
		for _, check := range p.Checks {
			limits = append(limits, check.Windows[0].Limit)
		}
		if fmt.Sprint(limits) != want || err != nil || len(p.BadTags) > 0 {
			t.Errorf("%s: got %v, %v, %v; want %s", tags, limits, p.BadTags, err, want)
		}
	}
}

func TestAGroupsEntrySetsItsTerms(t *testing.T) {
	const settings = `"window_size": null, "period": "month", "overage": 10, "identifier": "tag", "tag_prefix": "org:",
		"group_limits": [
			{"group": "acme", "tags": ["org:acme"], "limit": [50], "billing_day": 17, "timezone": "Europe/Berlin"},
			{"group": "free", "limit": [1], "overage": 0}],
		"rules": [{"name": "seat", "limit": [5], "period": "month"},
			{"name": "all", "limit": [5], "period": "month", "identifier": "global"}]`
	for tags, want := range map[string]string{
		"org:acme":               `10 17 Europe/Berlin "", 0 17 Europe/Berlin "Alice", 0 0 UTC ""`,
		"org:acme,billing-day:3": `10 17 Europe/Berlin "", 0 3 Europe/Berlin "Alice", 0 0 UTC ""`,
		"org:b,billing-day:3":    `10 3 UTC "", 0 3 UTC "Alice", 0 0 UTC ""`,
		"group:free":             `0 0 UTC "Alice", 0 0 UTC "Alice", 0 0 UTC ""`,
	} {
		p, _, _ := plan(t, settings, facts.Map{facts.ConsumerTags: tags, facts.ConsumerUsername: "Alice"})
		var got []string
		for _, c := range p.Checks {
			got = append(got, fmt.Sprintf("%d %d %v %q", c.Overage, c.BillingDay, c.Zone, c.Name))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s:\n got %s\nwant %s", tags, strings.Join(got, ", "), want)
		}
	}
}

// BenchmarkManyTags plans for a consumer with 4,000 tags, none of which is among each limit's 256 groups.
func BenchmarkManyTags(b *testing.B) {
	var groups, tags []string
	for i := range 256 {
		groups = append(groups, fmt.Sprintf(`{"group": "plan-%d", "limit": [9]}`, i))
	}
	for i := range 4000 {
		tags = append(tags, fmt.Sprintf("group:team-%d", i))
	}
	entries := `"group_limits": [` + strings.Join(groups, ",") + "]"
	for _, limits := range []int{1, 17} {
		var rules []string
		for i := range limits - 1 {
			rules = append(rules, rule(fmt.Sprint("r", i), entries))
		}
		cfg := parse(b, `"namespace": "api", `+entries+`, "rules": [`+strings.Join(rules, ",")+"]")
		e := ratelimit.NewEngine(cfg, ratelimit.Options{})
		source := facts.Map{facts.ConsumerID: "alice", facts.ConsumerTags: strings.Join(tags, ",")}
		b.Run(fmt.Sprint(limits, "-limits"), func(b *testing.B) {
			for b.Loop() {
				e.Begin(source).End()
			}
		})
	}
}
