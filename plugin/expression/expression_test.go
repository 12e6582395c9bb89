package expression_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
)

func token(payload string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".signature"
}

var alice = facts.Map{
	facts.Method: "POST", facts.Path: "/v1/chat/", facts.Query: "op=%73ignup&tag=a&tag=b&debug", facts.IP: "192.0.2.1",
	facts.ServerPort: "443", facts.RouteName: "chat", facts.RouteTags: "public",
	facts.ConsumerID: "id", facts.ConsumerUsername: "alice", facts.ConsumerTags: "vip,group:pro",
	facts.Token:               token(`{"sub": "ann", "tier": "gold", "seats": 3, "org": {"id": 7}}`),
	facts.AuthenticatedGroups: `["staff"]`,
	facts.Shared("price"):     "2.5",
	facts.Shared("plan"):      `{"rate": 40}`,
	facts.Header("X-Org"):     "acme\t",
	facts.Header("X-Role"):    "a, b", facts.HeaderLines("X-Role"): "x-role:a\nx-role:b\n",
	facts.Body: `{"model": "m1", "n": 2, "user": {"email": "A@b"}, "input": ["a", "b", {"c": null}]}`,
}

func requestWith(changes facts.Map) *identity.Request {
	all := maps.Clone(alice)
	maps.Copy(all, changes)
	return &identity.Request{Source: all}
}

func compile(t testing.TB, kind expression.Kind, source string) *expression.Expression {
	t.Helper()
	e, mistake := expression.Compile(kind, source)
	if mistake != nil {
		t.Fatalf("%s: %v", source, mistake)
	}
	return e
}

// declared is a source that has only the facts which an expression says that it needs, and the body.
func declared(e *expression.Expression) *identity.Request {
	known := facts.Map{facts.Body: alice[facts.Body]}
	needs := e.Needs()
	for _, f := range needs.All() {
		known[f] = alice[f]
	}
	return &identity.Request{Source: known}
}

func TestConditionsThatHold(t *testing.T) {
	for _, source := range []string{
		`http.method == "POST" && http.path.starts_with("/v1") && http.path.ends_with("/")`,
		`http.path.matches("^/v[0-9]+/") && matches(http.path, "chat") && http.path.contains("chat")`,
		`http.path_segments == ["v1", "chat"] && http.path_segments[1] == "chat" && "v1" in http.path_segments`,
		`http.headers.x_org == "acme" && http.headers["X-Org"] == "acme" && "x-org" in http.headers`,
		`http.headers.x_none == null && !has(http.headers.x_none) && has(http.headers.x_org)`,
		`http.headers_list.x_role == ["a", "b"] && http.headers_list.x_none == null`,
		`http.queries.op == "signup" && http.queries.debug == "" && http.queries.none == null`,
		`http.queries_list.tag == ["a", "b"] && http.queries_list.none == null`,
		`http.body.model in ["m1", "m2"] && http.body.n == 2 && http.body.n > 1.5 && http.body.none == null`,
		`http.body.user.email.lowerAscii() == "a@b" && !has(http.body.user.name) && size(http.body.input) == 3`,
		`http.body.input[2].c == null && type(http.body.input[0]) == string && "model" in http.body`,
		`net.src.ip == "192.0.2.1" && net.dst.port == 443 && net.tls.sni == null`,
		`route.name == "chat" && "public" in route.tags && service.tags == null && service.id == null`,
		`consumer.custom_id == null && consumer.tags != null && consumer.tags.exists(cost, cost == "vip")`,
		`consumer_group.names == ["pro"] && "staff" in authenticated_groups`,
		`has(access_token.claims.tier) && !has(access_token.claims.none) && access_token.claims.org.id == 7`,
		`has(kong.ctx.shared.price) && !has(kong.ctx.shared.none) && kong.ctx.shared.plan.rate == 40`,
		`default(kong.ctx.shared.none == "on", true) && default(http.headers.x_none, "-") == "-"`,
	} {
		e := compile(t, expression.Condition, source)
		holds, err := e.Holds(declared(e))
		if !holds || err != nil {
			t.Errorf("%s: got %v, %v", source, holds, err)
		}
	}
}

func TestWithoutATokenThereAreNoClaims(t *testing.T) {
	e := compile(t, expression.Limit, `has(access_token.claims.tier) && access_token.claims.tier == "gold" ? 100 : 5`)
	limit, err := e.Limit(requestWith(facts.Map{facts.Token: ""}))
	if limit != 5 || err != nil {
		t.Errorf("got %d, %v", limit, err)
	}
}

func TestAmounts(t *testing.T) {
	for _, tc := range []struct {
		source      string
		limit, cost int64
		err         error
	}{
		{`access_token.claims.seats * 100`, 300, 300, nil},
		{`kong.ctx.shared.price`, 2, 3, nil},
		{`30.0 * 0.1`, 3, 3, nil},
		{`0`, 0, 0, nil},
		{`1e300`, 1e12, 1e12, nil},
		{`-1`, 0, 0, expression.ErrResult},
		{`0.0 / 0.0`, 0, 0, expression.ErrResult},
		{`http.body.model`, 0, 0, expression.ErrResult},
		{`"gold" in consumer.tags ? 100 : null`, 0, 0, expression.ErrNull},
		{`int(http.headers.x_org)`, 0, 0, expression.ErrEvaluation},
		{`access_token.claims[http.headers.x_org]`, 0, 0, expression.ErrEvaluation},
		{`1 / (http.body.n - 2)`, 0, 0, expression.ErrEvaluation},
	} {
		limit, limitErr := compile(t, expression.Limit, tc.source).Limit(requestWith(nil))
		cost, costErr := compile(t, expression.Cost, tc.source).Cost(requestWith(nil))
		if limit != tc.limit || cost != tc.cost || !errors.Is(limitErr, tc.err) || !errors.Is(costErr, tc.err) {
			t.Errorf("%s: got the limit %d, %v and the cost %d, %v", tc.source, limit, limitErr, cost, costErr)
		}
		if strings.Contains(fmt.Sprint(limitErr), "acme") {
			t.Errorf("%s: the error quotes a header: %v", tc.source, limitErr)
		}
	}
}

func TestKeys(t *testing.T) {
	for _, tc := range []struct {
		source, key string
		hashed      bool
	}{
		{`access_token.claims.sub`, "ann", false},
		{`access_token.claims.org.id`, "7", false},
		{`consumer.username + ":" + route.name`, "alice:chat", false},
		{`string(kong.ctx.shared.plan.rate)`, "40", false},
		{`consumer.username + http.headers.x_org`, "aliceacme", true},
		{`default(kong.ctx.shared.authenticated_jwt_token, "a")`, "a", true},
		{`default(kong.ctx.shared.plan.apiKey, "a")`, "a", true},
		{`default(access_token.claims.session_id, "a")`, "a", true},
		{`access_token.claims["s" + "ub"]`, "ann", true},
		{`default(access_token.claims.accounts[0].api_key, "a")`, "a", true},
		{`default(access_token.claims.accounts[0]["api-key"], "a")`, "a", true},
		{`default(kong.ctx.shared.user, {"token": "a"}).token`, "a", true},
		{`default(kong.ctx.shared.logins.map(l, l.password)[0], "a")`, "a", true},
		{`default(access_token.claims.accounts[0].id, "a")`, "a", false},
		{`has(default(kong.ctx.shared.user, {}).token) ? "b" : "a"`, "a", false},
		{`default(kong.ctx.shared.orgs.map(key, key.name)[0], "a")`, "a", false},
		{`{"key": consumer.username}.key`, "alice", false},
	} {
		e := compile(t, expression.Key, tc.source)
		key, err := e.Key(requestWith(nil))
		if key != tc.key || e.Hashed() != tc.hashed || err != nil {
			t.Errorf("%s: got %q, %v, hashed: %v", tc.source, key, err, e.Hashed())
		}
	}
}

func TestReplyCost(t *testing.T) {
	e := compile(t, expression.ReplyCost, `reply.headers.x_cache_status == "Hit" ? 0 : reply.status == 200 ? cost : 1`)
	for want, reply := range map[int64]facts.Map{
		0:   {facts.ReplyStatus: "200", facts.ReplyHeader("X-Cache-Status"): "Hit"},
		150: {facts.ReplyStatus: "200"},
		1:   {facts.ReplyStatus: "500"},
	} {
		cost, err := e.ReplyCost(reply, 150)
		if cost != want || err != nil {
			t.Errorf("%v: got %d, %v", reply, cost, err)
		}
	}
}

func TestAValueThatUpstreamsReadDifferentlyIsAFailure(t *testing.T) {
	for _, tc := range []struct {
		variable string
		request  facts.Map
	}{
		{"http.queries.op", facts.Map{facts.Query: "op=list&op=signup"}},
		{"http.queries.op", facts.Map{facts.Query: "op=list&OP[]=signup"}},
		{"http.headers.x_role", nil},
		{"http.body.op", facts.Map{facts.Body: `{"op": "list", "\u004fp": "signup"}`}},
		{"http.body.op", facts.Map{facts.Body: `[{"op": "list"}, {"op": "signup"}]`}},
		{"http.body.op", facts.Map{facts.Body: `{"x": NaN, "op": "signup"}`}},
		{"http.body.op", facts.Map{facts.Body: "op=list&op=signup"}},
		{"http.body.op", facts.Map{facts.Body: facts.TooLong}},
		{"http.body.op", facts.Map{facts.Header("Content-Encoding"): "br"}},
	} {
		_, err := compile(t, expression.Condition, tc.variable+` == "signup"`).Holds(requestWith(tc.request))
		if _, ok := errors.AsType[*identity.Refusal](err); !ok {
			t.Errorf("%s of %v: got %v", tc.variable, tc.request, err)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	list := "[" + strings.Repeat("1,", 40_000) + "1]"
	request := facts.Map{facts.Body: `{"a": ` + list + `, "text": "` + strings.Repeat("é", 4<<20) + `"}`}
	for _, source := range []string{
		`http.body.a.all(x, http.body.a.all(y, x == y))`,
		`http.body.a.all(x, size(http.body.text) > 0)`,
		`http.body.a.map(x, http.body.text + http.body.text).size() > 0`,
		`http.body.text.matches("(.*)*x")`,
	} {
		_, err := compile(t, expression.Condition, source).Holds(requestWith(request))
		if !errors.Is(err, expression.ErrTooCostly) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestTenThousandTagsCanBeSearched(t *testing.T) {
	e := compile(t, expression.Condition, `consumer.tags.exists(t, t.starts_with("plan:"))`)
	holds, err := e.Holds(requestWith(facts.Map{facts.ConsumerTags: strings.Repeat("id:1234,", 9999) + "plan:a"}))
	if !holds || err != nil {
		t.Errorf("got %v, %v", holds, err)
	}
}

func TestMistakes(t *testing.T) {
	for _, tc := range []struct {
		kind         expression.Kind
		source, want string
	}{
		{expression.Key, `principal.metadata.id`, "line 1, column 1: there is no variable principal.metadata.id"},
		{expression.Key, `"é" + consumer.usrname`, "line 1, column 7: there is no variable consumer.usrname: did you"},
		{expression.Key, "route.name +\n  http.headers[route.name]", "line 2, column 3: http.headers must be followed"},
		{expression.Key, `consumer.id == "s3cret`, "line 1, column 16: syntax error"},
		{expression.Key, `consumer.id +`, "line 1, column 14: syntax error: the expression ends too soon"},
		{expression.Key, `consumer.tags`, "line 1, column 1: it gives list(string), and must give a string"},
		{expression.Limit, `http.headers.x_limit`, "line 1, column 1: it gives string, and must give a number"},
		{expression.Limit, `int("s3cret")`, "line 1, column 1: it converts a constant"},
		{expression.Cost, `cost + 1`, "line 1, column 1: cost is only for reply_cost"},
		{expression.ReplyCost, `http.body.n`, "line 1, column 1: the body is gone"},
		{expression.Condition, `route.name == 5`, "line 1, column 12: found no matching overload"},
		{expression.Condition, `route.name.matches("s3cret(")`, "line 1, column 20: malformed regular expression"},
		{expression.Condition, `route.name.matches(http.path)`, "line 1, column 24: a regular expression must be"},
	} {
		e, mistake := expression.Compile(tc.kind, tc.source)
		if mistake == nil || !strings.HasPrefix(mistake.Error(), tc.want) ||
			strings.Contains(mistake.Error(), "s3cret") {
			t.Errorf("%s:\n got %v\nwant %s", tc.source, mistake, tc.want)
		}
		_, err := e.Holds(requestWith(nil))
		if !errors.Is(err, expression.ErrMistake) {
			t.Errorf("%s runs, and gives %v", tc.source, err)
		}
	}
}

// logged is a source that knows only the facts that it has.
type logged struct{ facts.Map }

func (l logged) Knows(f facts.Fact) bool { return l.Map[f] != "" }

func TestAnExpressionSaysWhatItsSourceCannotTell(t *testing.T) {
	e := compile(t, expression.Condition, `http.method == "POST" && default(http.body.model == "m1", false)`)
	if got := e.Variables(); !slices.Equal(got, []string{"http.method", "http.body.model"}) {
		t.Errorf("the variables are %q", got)
	}
	_, err := e.Holds(&identity.Request{Source: logged{facts.Map{facts.Method: "POST"}}})
	if unknown, ok := errors.AsType[*expression.Unknown](err); !ok || unknown.Variable != "http.body.model" {
		t.Errorf("a POST gives %v", err)
	}
	_, err = e.Holds(&identity.Request{Source: logged{facts.Map{facts.Method: "GET"}}})
	if err != nil {
		t.Errorf("a GET, whose body does not matter, gives %v", err)
	}
}

// FuzzCompile checks that no text makes compiling or evaluating panic.
func FuzzCompile(f *testing.F) {
	f.Add(`has(http.headers.x) ? http.body.a["b"][0] : {"k": [null]}.k.map(x, x)`)
	f.Add(`"a" in kong.ctx.shared && matches(default(route.name, ""), "a")`)
	f.Fuzz(func(t *testing.T, source string) {
		e, mistake := expression.Compile(expression.Condition, source)
		_, err := e.Holds(requestWith(nil))
		if (mistake != nil) != errors.Is(err, expression.ErrMistake) {
			t.Errorf("it compiles with %v, and runs with %v", mistake, err)
		}
	})
}

func BenchmarkCompile(b *testing.B) {
	for b.Loop() {
		compile(b, expression.Limit, `"vip" in consumer.tags ? 1000 : 10`)
	}
}

func BenchmarkEvaluate(b *testing.B) {
	for name, source := range map[string]string{
		"method": `http.method == "POST"`,
		"tag":    `"vip" in consumer.tags`,
		"header": `http.headers.x_org == "acme"`,
		"claim":  `access_token.claims.tier == "gold"`,
		"loop":   `consumer.tags.exists(t, t.starts_with("group:"))`,
	} {
		e := compile(b, expression.Condition, source)
		b.Run(name, func(b *testing.B) {
			var request identity.Request
			for b.Loop() {
				request.Reset(alice, nil)
				_, _ = e.Holds(&request)
			}
		})
	}
}

func TestEqualExpressionsAreCompiledOnce(t *testing.T) {
	first := compile(t, expression.Cost, "net.src.port")
	if compile(t, expression.Cost, "net.src.port") != first {
		t.Error("an expression that is in use was compiled again")
	}
	if _, mistake := expression.Compile(expression.Condition, first.Source()); mistake == nil {
		t.Error("a cost passed for a condition")
	}
}
