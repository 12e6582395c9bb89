package check_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
)

func TestAMistakeInAnExpressionHasItsLineAndColumn(t *testing.T) {
	expect(t, `plugins:
  - name: rate-limiting-go
    config:
      strategy: redis
      limit: [5, 50]
      window_size: [1, 60]
      expressions:
        custom_key: "\"tenant:\" + consumer.usernme"
        limit:
          - ""
          - >-
            http.method == 'GET'
              ? 10 10
      rules:
        - name: big
          limit: [1]
          window_size: [1]
          expressions: {custom_key: route.id, condition: 'http.host + ''s'''}
`,
		"8:36: error: expressions.custom_key: there is no variable consumer.usernme: did you mean consumer.username?",
		"13:20: error: expressions.limit[1]: syntax error",
		"18:59: error: rules[0].expressions.condition: it gives string, and must give true or false")

	expect(t, "plugins:\n"+instance("", `expressions: {cost: '${{ env "DECK_COST" }} + 1'}`))
	expect(t, "plugins:\n"+instance("expressions: {limit: ['1']},", ""), "2: error: expressions: is outside config")
	expect(t, "plugins:\n"+instance("condition: 'true',", ""), "2: warning: condition: only Kong Enterprise")
	expect(t, "plugins:\n"+instance("condition: null, expressions: null,", ""))
}

func TestALoneEqualsSignDrawsASuggestion(t *testing.T) {
	for condition, want := range map[string]bool{
		`http.method = "GET"`: true, `"é"=http.method`: true, `http.method == == 1`: false, `http.pth == "="`: false,
	} {
		found := run(t, "plugins:\n"+instance("", "expressions: {condition: '"+condition+"'}"))
		if len(found) != 1 || strings.HasSuffix(found[0].String(), "to compare, write ==") != want {
			t.Errorf("%s draws %q", condition, found)
		}
	}
}

func TestARuleThatNamesNoIdentifier(t *testing.T) {
	const warning = "3: warning: rules[0]: names no identifier, so it counts each consumer"
	file := func(main, rule string) string {
		return "plugins:\n- {name: key-auth}\n" +
			instance("", main+"rules: [{name: r, limit: [1], window_size: [1], "+rule+"}]")
	}
	expect(t, file("", ""), warning)
	expect(t, file("identifier: consumer, limit_by: service, ", "identifier: null"), warning)
	expect(t, file("identifier: consumer, expressions: {custom_key: route.id}, ", ""), warning)
	expect(t, file("identifier: consumer, ", ""))
	for _, named := range []string{
		"identifier: consumer", "limit_by: ip", "compound_identifier: [ip, route]",
		"custom_key: all", "expressions: {custom_key: route.id}",
	} {
		expect(t, file("", named))
	}
}

func TestAFixedWindowBesideCalendarOnes(t *testing.T) {
	const monthly = "window_size: null, period: month, "
	rule := func(fields string) string { return "rules: [{name: r, identifier: ip, limit: [1], " + fields + "}]" }
	for size, period := range map[string]string{"604800": "week", "2592000": "month", "31536000": "year"} {
		fixed := "window_type: fixed, window_size: [" + size + "]"
		message := "window_size: a fixed window of " + size + " s is no calendar " + period
		expect(t, "plugins:\n"+instance("", monthly+rule(fixed)), "2: warning: rules[0]."+message)
		expect(t, "plugins:\n"+instance("route: a,", monthly)+instance("route: b,", fixed), "3: warning: "+message)
		expect(t, "plugins:\n"+instance("", monthly+rule(fixed+", calendar: true")))
		expect(t, "plugins:\n"+instance("", monthly+rule("window_size: ["+size+"]")))
		expect(t, "plugins:\n"+instance("", fixed))
	}
}

func TestTheMembersOfAnOrganisationHaveOnePlan(t *testing.T) {
	const (
		byOrg = "namespace: api, identifier: tag, tag_prefix: 'org:', window_size: null, period: month, "
		plans = "group_limits: [{group: pro, limit: [90]}, {group: same, limit: [5]}, " +
			"{group: soft, limit: [5], overage: 2}, {group: deal, tags: ['org:deal'], limit: [70]}]"
		rule = "namespace: api, rules: [{name: r, identifier: tag, tag_prefix: 'org:', routes: [a], methods: [PUT], " +
			"limit: [5], period: month, " + plans + "}]"
		differ = "3: warning: tags: org:acme shares one count in the limit on line 6, but bea has "
		usual  = " and ada (line 2) has 5 per 2592000 s (calendar)"
	)
	for _, tc := range []struct{ fields, ada, bea, want string }{
		{byOrg + plans, "org:acme", "org:acme, group:pro", differ + "90 per 2592000 s (calendar)" + usual},
		{byOrg + plans, "org:acme", "org:acme, limit:api:month=0", differ + "0 per"},
		{byOrg + plans, "org:acme", "org:acme, group:soft", differ + "5 per 2592000 s (calendar) with overage 2"},
		{byOrg + plans, "org:acme", "org:acme, billing-day:9", differ + "5 per 2592000 s (calendar) from day 9"},
		{byOrg + plans, "org:acme", "org:acme, tz:Asia:Tokyo", differ + "5 per 2592000 s (calendar) in Asia/Tokyo"},
		{rule, "org:acme", "org:acme, group:pro", differ + "90 per"},
		{rule, "org:acme", "org:acme, limit:api:r:month=7", differ + "7 per"},

		{byOrg + plans, "org:acme, group:pro, eu", "group:pro, org:acme", ""},
		{byOrg + plans, "org:acme", "org:acme, group:same, billing-day:1", ""},
		{byOrg + plans, "org:acme", "org:other, group:pro", ""},
		{byOrg + plans, "org:deal, group:deal", "org:deal", ""},
		{byOrg + plans + ", bypass: {groups: [pro]}", "org:acme", "org:acme, group:pro", ""},
		{byOrg + plans + ", compound_identifier: [tag, consumer]", "org:acme", "org:acme, group:pro", ""},
		{rule, "org:acme", "org:acme, limit:api:60=7", ""},
	} {
		text := "consumers:\n- {username: ada, tags: [" + tc.ada + "]}\n- {username: bea, tags: [" + tc.bea + "]}\n" +
			"plugins:\n- {name: key-auth}\n" + instance("", tc.fields)
		if tc.want == "" {
			expect(t, text)
		} else {
			expect(t, text, tc.want)
		}
	}
}

func TestWhatARuleSharesWithTheMainLimit(t *testing.T) {
	file := func(fields string) string {
		return "plugins:\n- {name: key-auth}\n" +
			instance("", "rules: [{name: r, identifier: ip, limit: [1], window_size: [1], "+fields+"}]") +
			"routes: [{name: search}]\n"
	}
	const entry = "{group: g, limit: [2]}"
	expect(t, file("calendar: true"), "3: warning: rules[0].calendar: has no effect")
	expect(t, file("group_limits: ["+entry+", "+entry+"]"), "3: warning: rules[0].group_limits[1]: never applies")
	expect(t, file("limit_by: consumer-group, group_limits: ["+entry+"]"), "3: warning: rules[0].identifier: with")
	expect(t, file("routes: [search, in-another-file]"))
	expect(t, file("routes: [serach]"),
		"3: warning: rules[0].routes[0]: serach is not among the routes in this file\n    did you mean search?")
}

func TestAnExpressionMayStandForAnIdentifierOrAGroup(t *testing.T) {
	expect(t, "plugins:\n"+instance("", "identifier: consumer, custom_key: all"))
	expect(t, "plugins:\n"+instance("", "identifier: consumer, expressions: {custom_key: http.host}"))
	expect(t, "consumers: [{username: ada, tags: ['group:gold']}]\nplugins:\n"+
		instance("", `bypass: {groups: [staff]}, expressions: {limit: ['"gold" in consumer_group.names ? 9 : 1']}`))
}

func TestTheExamplesDrawNoWarning(t *testing.T) {
	paths, _ := filepath.Glob("../../../../kong/examples/*.yml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range run(t, string(text)) {
			if f.Severity != finding.Note {
				t.Errorf("%s: %s", filepath.Base(path), f)
			}
		}
	}
}

func TestLimitsThatShareACounterAndNotACurrency(t *testing.T) {
	const prices = "on_reply: {llm_tokens: {currency: USD, input: 5, output: 25}}"
	file := func(other string) string {
		return "plugins:\n" + instance("route: a,", "namespace: n, "+prices) +
			instance("route: b,", "namespace: n, "+other)
	}
	expect(t, file(prices))
	expect(t, file(""), "3: warning: namespace: is also that of the instance on line 2, whose currency differs")
}
