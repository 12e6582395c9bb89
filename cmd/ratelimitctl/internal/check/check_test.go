package check_test

import (
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/check"
	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/test/publicconfigs"
)

func run(t *testing.T, text string) []finding.Finding {
	t.Helper()
	f, err := kongfile.Read("kong.yml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	findings, _ := check.File(f)
	return findings
}

// expect checks that the findings on text begin, one by one, with want.
func expect(t *testing.T, text string, want ...string) {
	t.Helper()
	findings := run(t, text)
	for i, f := range findings {
		if len(findings) != len(want) || !strings.HasPrefix(f.String(), "kong.yml:"+want[i]) {
			t.Errorf("%s\n got %q\nwant %q", text, findings, want)
			return
		}
	}
	if len(findings) < len(want) {
		t.Errorf("%s\n got nothing, want %q", text, want)
	}
}

// instance is one line of a plugins list. Its config draws no remark unless fields do.
func instance(entity, fields string) string {
	const usual = "{limit: [5], window_size: [60], identifier: ip, strategy: redis}"
	return "- {name: rate-limiting-go, " + entity + " config: {<<: " + usual + ", " + fields + "}}\n"
}

func TestErrorsHaveALineAndASuggestion(t *testing.T) {
	expect(t, `plugins:
  - name: rate-limiting-go
    sync_rate: 1
    protocols: [tcp]
    enabld: true
    config:
      limit:
        - 5
        - "6"
      window_type: slidng
      redis_host: a
`,
		"3: error: sync_rate: is outside config\n    indent it under config",
		"4: error: protocols: must be among grpc, grpcs, http, https",
		"5: error: enabld: unknown field of a plugin\n    did you mean enabled?",
		"6: error: window_size: limit needs window_size, or a period such as month",
		"9: error: limit[1]: must be a whole number\n    remove the quotes",
		"10: error: window_type: must be one of sliding, fixed, sliding_log, token_bucket, leaky_bucket\n    did "+
			"you mean sliding?",
		"11: error: redis_host: unknown field\n    did you mean host under redis?")
}

func TestWhatKongCannotSee(t *testing.T) {
	expect(t, "plugins:\n"+instance("", "limit: [1, 2], window_size: [60, 60]"),
		"2: error: window_size: has one size twice")
	expect(t, "plugins:\n"+instance("", `limit: [1, 2], window_size: [${{ env "A" }}, ${{ env "B" }}]`))
	expect(t, "plugins:\n"+instance("", `limit: [1, 2], window_size: [${{ env "A" }}]`),
		"2: error: window_size: limit and window_size")
}

func TestOneInstancePerScope(t *testing.T) {
	expect(t, "plugins:\n"+instance("route: a,", "")+instance("route: b,", "")+instance("route: {name: a},", ""),
		"4: error: Kong allows one rate-limiting-go per scope, and line 2 has the same (route a)")
}

func TestAMistakeUnderAnAnchorIsReportedOnce(t *testing.T) {
	expect(t, `plugins:
- {name: rate-limiting-go, route: a, config: &shared {limit: [-1], window_size: [1]}}
- {name: rate-limiting-go, route: b, config: *shared}
`, "2: error: limit[0]")
}

func TestSharedConfigsAreRead(t *testing.T) {
	expect(t, `_plugin_configs:
  base: {limit: [5], error_code: 7}
plugins: [{name: rate-limiting-go, _config: base, config: {window_size: [1]}}]
`, "2: error: error_code")
	expect(t, "{kind: KongPlugin, plugin: rate-limiting-go, configFrom: {secretKeyRef: {name: s}}}",
		"1: warning: configFrom")
}

func TestWarnings(t *testing.T) {
	const routes = "routes: [{name: a, service: s}, {name: b, service: other}]\n"
	const group = "{group: g, limit: [1], window_size: [1]}"
	for _, tc := range []struct{ plugins, want string }{
		{instance("", "strategy: local"), "2: warning: strategy: with local"},
		{instance("", "strategy: null"), "2: note: strategy: is unset"},
		{instance("enabled: false,", "strategy: local"), ""},
		{instance("", "identifier: consumer"), "2: warning: identifier: this limit counts by consumer"},
		{instance("route: a,", "identifier: consumer") + "- {name: key-auth, service: s}\n" + routes, ""},
		{instance("route: b,", "identifier: consumer") + "- {name: key-auth, service: s}\n" + routes,
			"2: warning: identifier"},
		{instance("", "identifier: jwt_claim") + "- {name: key-auth}",
			"2: warning: identifier: this limit counts by JWT"},
		{instance("", "calendar: true"), "2: warning: calendar: has no effect"},
		{instance("", "group_limits: ["+group+", "+group+"]"), "2: warning: group_limits[1]: never applies"},
		{instance("consumer_group: g,", ""), "2: warning: only Kong Enterprise"},
		{"- {name: rate-limiting-advanced}", "2: warning: rate-limiting-advanced was not checked"},
		{"- {name: rate-limitng-go}",
			"2: warning: rate-limitng-go was not checked\n    did you mean rate-limiting-go?"},
	} {
		if tc.want == "" {
			expect(t, "plugins:\n"+tc.plugins)
		} else {
			expect(t, "plugins:\n"+tc.plugins, tc.want)
		}
	}
}

func TestNamespaceConflicts(t *testing.T) {
	first := "plugins:\n" + instance("route: a,", "namespace: n")
	expect(t, first+instance("route: b,", "namespace: n, error_code: 503"))
	expect(t, first+instance("route: b, consumer: ada,", "namespace: n, limit: [50]"))
	for fields, want := range map[string]string{
		"redis: {database: 1}": "which counts in another place",
		"sync_rate: 1":         "whose sync_rate or max_overshoot differs",
		"identifier: service":  "whose identifier differs",
		"limit: [6]":           "which holds the same 60 s counter to another limit",
		"window_type: fixed":   "which has no window of the same size and type",
	} {
		expect(t, first+instance("route: b,", "namespace: n, "+fields),
			"3: warning: namespace: is also that of the instance on line 2, "+want)
	}
}

func TestBackpressure(t *testing.T) {
	expect(t, `plugins:
- {name: backpressure-go, route: a, config: {max_concurrent: 50, namespace: n, strategy: redis}}
- {name: rate-limiting-go, route: a, config: {limit: [5], window_size: [1], identifier: ip, namespace: n, sync_rate: 1}}
- {name: backpressure-go, route: b, config: {max_concurrent: 60, namespace: n, strategy: redis}}
- {name: backpressure-go, route: c, config: {max_concurrent: 50, strategy: local}}
- {name: backpressure-go, route: d, config: {max_concurrent: 50, latency_taget: 5}}
`,
		"4: warning: namespace: is also that of the instance on line 2, whose max_concurrent",
		"5: warning: strategy: with local",
		"6: error: latency_taget: unknown field\n    did you mean latency_target?")
}

func TestPublicConfigs(t *testing.T) {
	for _, c := range publicconfigs.Advanced(t) {
		var fields []string
		for _, f := range run(t, c.InFile(config.Name)) {
			if f.Severity == finding.Error {
				fields = append(fields, f.Field)
			}
		}
		if !c.Expects(fields) {
			t.Errorf("%s is refused for %v, want %v", c.Name, fields, c.RefusedFor)
		}
	}
}

func TestInstancesThatShadowEachOther(t *testing.T) {
	const shadows = "this instance shadows the one on line 2 (global): Kong runs only the more specific of the two"
	const rule = "rules: [{name: writes, identifier: ip, limit: [1], window_size: [1]}]"
	for _, tc := range []struct{ wider, scope, fields, want string }{
		{"", "route: a,", "limit: [50]", "3: warning: " + shadows + ", so its limit does not apply"},
		{"", "route: a,", "window_size: [1]", "3: warning: " + shadows},
		{"", "route: a,", "identifier: service", "3: warning: " + shadows},
		{"", "route: a,", "dry_run: true", "3: warning: " + shadows},
		{"", "route: a,", "methods: [POST]", "3: warning: " + shadows},
		{"", "route: a,", "overage: 5", "3: warning: " + shadows},
		{"", "route: a,", "expressions: {custom_key: http.host}", "3: warning: " + shadows},
		{"", "route: a,", "expressions: {condition: 'http.host != null'}", "3: warning: " + shadows},
		{rule, "route: a,", "", "3: warning: " + shadows + ", so its rule writes does not apply"},
		{"", "route: a,", "limit: [2]", "3: note: " + shadows},
		{"", "consumer: ada,", "limit: [50]", "3: note: " + shadows},
	} {
		expect(t, "plugins:\n"+instance("", tc.wider)+instance(tc.scope, tc.fields), tc.want)
	}
	expect(t, "plugins:\n"+instance("route: login,", "")+instance("consumer: ada,", "limit: [50]"),
		"3: warning: this instance shadows the one on line 2 (route login)")
	expect(t, "plugins:\n"+instance("route: a,", "")+instance("route: b,", "limit: [50]"))
}

func TestOneSharedRuleWithTwoLimits(t *testing.T) {
	rule := func(name, limit string) string {
		return "namespace: n, rules: [{name: " + name + ", identifier: ip, limit: [" + limit + "], window_size: [60]}]"
	}
	first := "plugins:\n" + instance("route: a,", rule("exports", "1"))
	expect(t, first+instance("route: b,", rule("exports", "1")))
	expect(t, first+instance("route: b,", rule("imports", "2")))
	expect(t, first+instance("route: b,", rule("exports", "2")),
		"3: warning: rules[0]: has the namespace and the name of the rule exports on line 2, which holds the same "+
			"60 s counter to another limit")
}

func TestPlans(t *testing.T) {
	const plans = "group_limits: [{group: pro, limit: [9], window_size: [60]}]"
	tagged := func(tags string) string {
		return "consumers: [{username: ada, tags: [" + tags + "]}]\nplugins:\n" + instance("", plans)
	}
	expect(t, tagged("'group:pro', eu"))
	expect(
		t,
		tagged("'group:Pro'"),
		"1: warning: tags: group:Pro matches no group that a limit in this file names, so it has no effect\n    did "+
			"you mean group:pro?",
	)
	expect(t, tagged("'Group:pro'"), "1: warning: tags: Group:pro matches no group")
	expect(t, tagged("'group:gold'"), "1: warning: tags: group:gold matches no group")
	expect(t, tagged("group: pro"), "1: error: tags: a tag must be text")
	expect(t, "plugins:\n- {name: key-auth}\n"+instance("", plans+", identifier: consumer-group"),
		"3: warning: identifier: with consumer-group, everybody in the group pro shares one count")
}

func TestALimitOnRepliesDrawsNoRemark(t *testing.T) {
	expect(t, "plugins:\n"+instance("", "on_reply: {statuses: ['401']}"))
}

func TestALimitBeforeAuthentication(t *testing.T) {
	preauth := func(entity, fields string) string {
		return strings.Replace(instance(entity, fields), "-go,", "-go-preauth,", 1)
	}
	const note = "2: note: rate-limiting-go-preauth runs only if kong.conf has its name under plugins"
	expect(t, "plugins:\n"+preauth("", "")+instance("", "limit: [50]"), note)
	expect(t, "plugins:\n"+preauth("", "limit: [-1]"), "2: error: limit[0]")
	expect(t, "plugins:\n"+preauth("", "identifier: consumer")+"- {name: key-auth}", note,
		"2: warning: identifier: this limit runs before authentication")
	expect(t, "plugins:\n"+preauth("consumer: ada,", ""), note,
		"2: error: consumer: rate-limiting-go-preauth runs before any consumer is known")
}

func TestTheFirstExampleOfTheReadmeDrawsNoWarning(t *testing.T) {
	expect(t, "plugins:\n  - name: rate-limiting-go\n    config: {limit: [5], window_size: [60], identifier: ip}\n",
		"3: note: strategy")
}

func TestEachGatewayInAFileIsCheckedByItself(t *testing.T) {
	embedded := func(name, fields string) string {
		return "  " + name + ": |\n    plugins:\n    " + instance("", fields)
	}
	expect(t,
		"kind: ConfigMap\nmetadata: {name: a}\ndata:\n"+embedded("staging", "")+embedded("production", "limit: [-1]"),
		"9: error: limit[0]")
}

func TestAConsumersOwnTerms(t *testing.T) {
	const monthly = "namespace: api, window_size: null, period: month"
	const ruled = monthly + ", rules: [{name: 'a:b', identifier: ip, limit: [1], window_size: [60], " +
		"group_limits: [{group: pro, limit: [9], period: week}]}]"
	for _, tc := range []struct{ tag, fields, severity, want string }{
		{tag: "limit:api:2592000=50", fields: monthly},
		{tag: "limit:api:month=0", fields: monthly},
		{tag: "limit:api:a:b:60=5", fields: ruled},
		{tag: "limit:api:a:b:week=5", fields: ruled},
		{tag: "group:pro", fields: ruled},
		{tag: "billing-day:17", fields: monthly},
		{tag: "tz:Europe:Berlin", fields: monthly},
		{"limit:api=50", monthly, "error", "is malformed, so the plugin ignores it\n    write it as limit:NAMESPACE"},
		{"billing-day:32", monthly, "error", "is malformed"},
		{"tz:Berlin", monthly, "error", "is malformed"},
		{"limit:shop:60=50", monthly, "warning", "has no effect: no instance in this file has the namespace shop"},
		{"limit:api:60=50", ruled, "warning", "has no effect: the consumer's limit has no window"},
		{"limit:api:a:b:month=5", ruled, "warning", "has no effect: the consumer's limit has no window"},
		{"limit:api:search:60=5", ruled, "warning", "has no effect: the namespace api has no rule search"},
		{"billing-day:17", "", "warning", "has no effect"},
	} {
		text := "consumers: [{username: ada, tags: ['" + tc.tag + "']}]\nplugins:\n" + instance("", tc.fields)
		if tc.want == "" {
			expect(t, text)
		} else {
			expect(t, text, "1: "+tc.severity+": tags: "+tc.tag+" "+tc.want)
		}
	}
	expect(t, "{kind: KongConsumer, metadata: {annotations: {konghq.com/tags: 'eu, billing-day:0'}}}",
		"1: error: tags: billing-day:0 is malformed")
}
