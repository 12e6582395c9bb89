package replay_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
	"rate-limiting-go/plugin/facts"
)

const twoAMinute = "limit: [2], window_size: [60], window_type: fixed, "

func times(count int, fields ...string) []string {
	return slices.Repeat([]string{line(0, "ada", fields...)}, count)
}

func TestExpressionsReadTheLog(t *testing.T) {
	const (
		request = `"request":{"method":"POST","uri":"/a/b?n=3","url":"https://api.example:8443/a/b?n=3",` +
			`"headers":{"x-tier":"gold"}}`
		entities = `"route":{"id":"r","name":"r","tags":["paid"]},"service":{"id":"s","tags":{}},` +
			`"consumer":{"tags":["group:pro"]}`
		custom = `"shared":{"plan":[{"seats":4}],"unset":{}},"authenticated_groups":[["staff"]],` +
			`"jwt_payload":"eyJ0aWVyIjoiZ29sZCJ9"` // {"tier":"gold"}
	)
	for _, condition := range []string{
		`http.method == "POST" && http.path_segments[1] == "b" && http.queries.n == "3"`,
		`http.host == "api.example" && net.protocol == "https" && net.dst.port == 8443 && net.src.ip == "192.0.2.1"`,
		`http.headers.x_tier == "gold" && http.headers.x_other == null`,
		`"paid" in route.tags && service.tags == null && "pro" in consumer_group.names && consumer.username == "ada"`,
		`kong.ctx.shared.plan.seats == 4 && !has(kong.ctx.shared.unset)`,
		`"staff" in authenticated_groups && access_token.claims.tier == "gold"`,
	} {
		config := global(twoAMinute + "expressions: {limit: ['" + condition + " ? 4 : 1']}")
		r := run(t, config, times(5, request, entities, custom)...)
		if r.Refused != 1 || r.Limits[0].Windows[0].Limit != 4 || len(r.Unchecked) > 0 {
			t.Errorf("%s: %+v", condition, r)
		}
	}
}

func TestEachKindOfLimit(t *testing.T) {
	asking := func(method, uri string, count int) []string {
		return times(count, fmt.Sprintf(`"request":{"method":%q,"uri":%q}`, method, uri))
	}
	type outcome struct{ refused, unlimited, overage, limits int }
	for _, tc := range []struct {
		fields string
		lines  []string
		want   outcome
	}{
		{
			fields: twoAMinute + `expressions: {condition: 'http.method == "POST"'}`,
			lines:  slices.Concat(asking("GET", "/", 4), asking("POST", "/", 3)),
			want:   outcome{refused: 1, unlimited: 4, limits: 1},
		},
		{fields: twoAMinute + "methods: [POST]", lines: times(3), want: outcome{unlimited: 3}},
		{
			fields: twoAMinute + "expressions: {custom_key: http.queries.k}",
			lines:  slices.Concat(asking("GET", "/?k=a", 3), asking("GET", "/?k=b", 2)),
			want:   outcome{refused: 1, limits: 1},
		},
		{
			fields: twoAMinute + "expressions: {cost: int(http.queries.n)}",
			lines:  slices.Concat(asking("GET", "/?n=0", 3), asking("GET", "/?n=9", 1), asking("GET", "/?n=2", 2)),
			want:   outcome{refused: 2, limits: 1},
		},
		{
			fields: twoAMinute + "on_reply: {statuses: [2xx]}, expressions: {reply_cost: int(reply.headers.x_cost)}",
			lines:  []string{costing(0, "0"), costing(10, "2"), costing(20, "0")},
			want:   outcome{refused: 1, limits: 1},
		},
		{fields: twoAMinute + "overage: 3", lines: times(6), want: outcome{refused: 1, overage: 3, limits: 1}},
		{fields: "limit: [0], period: month, overage: -1", lines: times(3), want: outcome{overage: 3, limits: 1}},
		{fields: "limit: [0], period: week", lines: times(3), want: outcome{refused: 3, limits: 1}},
		{
			fields: "limit: [0], window_size: [1], window_type: token_bucket, throttling: {enabled: true}",
			lines:  times(3),
			want:   outcome{refused: 3, limits: 1},
		},
		{
			fields: "limit: [9], period: day, namespace: api, rules: [{name: r, " + twoAMinute +
				"group_limits: [{group: pro, limit: [3]}]}]",
			lines: slices.Concat(times(3), times(4, `"consumer":{"id":"bea","tags":["group:pro"]}`),
				times(2, `"consumer":{"id":"cy","tags":["limit:api:r:60=1"]}`)),
			want: outcome{refused: 3, limits: 4},
		},
	} {
		r := run(t, global(tc.fields), tc.lines...)
		got := outcome{refused: r.Refused, unlimited: r.Unlimited, limits: len(r.Limits)}
		for _, limit := range r.Limits {
			got.overage += limit.Overage
		}
		if got != tc.want || len(r.Unchecked) > 0 {
			t.Errorf("%s: got %+v, want %+v; %q", tc.fields, got, tc.want, r.Unchecked)
		}
	}
}

func TestWhatTheLogLacksIsSaid(t *testing.T) {
	const limited = `"latencies":{"proxy":-1},"response":{"status":429}`
	const trailer = `"response":{"status":200,"headers":{"content-type":"application/grpc"}}`
	const redacted = `"request":{"headers":{"authorization":"REDACTED"}}`
	for _, tc := range []struct{ fields, logged, want string }{
		{
			fields: "expressions: {cost: kong.ctx.shared.cost}",
			want: "kong.yml:1: expressions.cost of the main limit is not known for 2 of the requests, " +
				"first at log:1. It depends on kong.ctx.shared.cost, which the log leaves out; " +
				"add this to file-log's custom_fields_by_lua: " + konglog.CustomField(facts.Shared("cost")),
		},
		{fields: "expressions: {custom_key: 'default(http.body.user, \"a\")'}", want: "the request's body"},
		{fields: "expressions: {limit: [int(access_token.claims.seats)]}", want: "jwt_payload"},
		{fields: "expressions: {condition: 'net.src.port > 1'}", want: "remote_port"},
		{fields: "expressions: {custom_key: http.headers.authorization}", logged: redacted, want: "Kong redacts"},
		{fields: "on_reply: {cost_header: X-Cost}", logged: `"response":{"status":200,"headers":{}}`, want: "X-Cost"},
		{
			fields: "on_reply: {statuses: [2xx]}, expressions: {reply_cost: int(reply.headers.x_cost)}",
			logged: `"response":{"status":200}`,
			want:   "upstream_http_x_cost",
		},
		{fields: "on_reply: {statuses: ['401']}", logged: limited, want: "refused at the time"},
		{fields: "on_reply: {statuses: ['401']}", logged: trailer, want: "trailer"},
		{fields: "on_reply: {llm_tokens: {input: 1, output: 1}}", want: "the main limit counts LLM tokens"},
	} {
		r := run(t, global(twoAMinute+tc.fields), times(2, strings.Fields(tc.logged)...)...)
		if len(r.Unchecked) != 1 || !strings.Contains(r.Unchecked[0], tc.want) {
			t.Errorf("%s: got %q, want %q", tc.fields, r.Unchecked, tc.want)
		}
	}
}

func TestTheOtherLimitsAreReplayedBesideOneOnTokens(t *testing.T) {
	const tokens = "limit: [1], period: month, on_reply: {llm_tokens: {input: 1, output: 1}}, "
	r := run(t, global(tokens+"rules: [{"+twoAMinute+"name: calls}]"), times(3)...)
	if r.Refused != 1 || len(r.Limits) != 1 || r.Limits[0].Rule != "calls" || len(r.Unchecked) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestAFailureThatKongWouldHaveTooIsANote(t *testing.T) {
	r := run(t, global(twoAMinute+"expressions: {limit: [int(http.queries.n)]}"), times(3)...)
	const want = "kong.yml:1: expressions.limit of the main limit failed for 3 of the requests, first at log:1"
	if r.Refused != 1 || len(r.Unchecked) > 0 || !strings.HasPrefix(r.Notes[0], want) {
		t.Errorf("got %+v", r)
	}
}

func TestManyRecordsThatAreCutOffLeaveTheResultOpen(t *testing.T) {
	cut := line(0, "ada")[:60] + "\n"
	for skipped, unchecked := range map[string]int{cut: 0, cut + cut: 1, strings.Repeat("[notice] started\n", 9): 0} {
		if r := run(t, global(twoAMinute), append(times(2), skipped)...); len(r.Unchecked) != unchecked {
			t.Errorf("after %q: %q", skipped, r.Unchecked)
		}
	}
}
