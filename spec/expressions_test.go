package spec

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func postJSON(body string) harness.Request {
	r := post("/a", "Content-Type: application/json")
	r.Body = body
	return r
}

// withLua adds to a config from openAPI a plugin that runs some Lua before the rate limiter.
func withLua(config, lua string) string {
	plugin := fmt.Sprintf("  - {name: pre-function, config: {access: [%q]}}\n", lua)
	return strings.Replace(config, "\nplugins:\n", "\nplugins:\n"+plugin, 1)
}

func TestAKeyOfTwoParameters(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, openAPI(hourly(2)+mode+`, identifier: ip,
      expressions: {custom_key: 'http.queries.shop + "/" + http.queries.item'}`))
		gw.ExpectAdmitted(2, "/a?shop=1&item=x")
		gw.Get("/a?item=%78&shop=+1").Expect(429)
		gw.ExpectAdmitted(2, "/a?shop=2&item=x")
		gw.ExpectAdmitted(2, "/a?shop=1") // by its address
		gw.Get("/a?shop=1&shop=3&item=x").Expect(429)
	})
}

func TestARuleForOneValueOfAParameter(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, openAPI(hourly(100)+mode+`, identifier: ip, rules: [
      {name: signup, identifier: ip, `+hourly(2)+`, expressions: {condition: 'http.queries.op == "signup"'}}]`))
		gw.ExpectAdmitted(2, "/a?op=signup")
		gw.Get("/a?op=list&op=signup").Expect(429)
		expectStatuses(t, gw.Send(3, "/a?op=list"), harness.Tally{200: 3})
		gw.Get("/a").Expect(200)
	})
}

func TestOneModelHasATighterLimit(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(100)+`, identifier: ip, rules: [
      {name: large, identifier: ip, `+hourly(2)+`, expressions: {condition: 'http.body.model == "large"'}}]`))
	if harness.Selected() == harness.Compose {
		gw = gw.On(0) // the go-pdk node's server is in another container than the files of Kong's bodies
	}
	image := strings.Repeat("iVBORw0K", 200_000)
	gw.Do(postJSON(`{"model": "large"}`)).Expect(200)
	gw.Do(postJSON(`{"image": "`+image+`", "model": "large"}`)).Expect(200, "RateLimit-Remaining: 0")
	for _, body := range []string{`{"model": "l\u0061rge"}`, `{"model": "small", "model": "large"}`, `{model: large}`} {
		gw.Do(postJSON(body)).Expect(429)
	}
	gw.Do(postJSON(`{"image": "` + image + `", "model": "small"}`)).Expect(200)
	gw.Get("/a").Expect(200)
}

func TestATierFromAVerifiedClaim(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, tokenAPI(hourly(1)+mode+`, custom_key: unknown, expressions: {
      custom_key: access_token.claims.sub, limit: ['access_token.claims.tier == "gold" ? 4 : 2']}`))
		gw.ExpectAdmitted(4, "/a", signed(claims{"sub": "ann", "tier": "gold"}))
		gw.ExpectAdmitted(2, "/a", signed(claims{"sub": "ben", "tier": "free"}))
		gw.ExpectAdmitted(1, "/a", signed(claims{"sub": "cat"}))
		gw.ExpectAdmitted(1, "/a", unsigned(claims{"sub": "dan", "tier": "gold"}))
		gw.Get("/a", unsigned(claims{"sub": "eve", "tier": "gold"})).Expect(429)
	})
}

func TestACostFromAnotherPlugin(t *testing.T) {
	gatewaytest.NeedKong(t)
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, withLua(
			openAPI(hourly(10)+mode+", identifier: ip, cost: 2, expressions: {cost: kong.ctx.shared.query.weight}"),
			`local n = tonumber(ngx.var.arg_n) kong.ctx.shared.query = n and { weight = n }`))
		gw.Get("/a?n=3").Expect(200, "RateLimit-Remaining: 7")
		gw.Get("/a").Expect(200, "RateLimit-Remaining: 5")
		gw.Get("/a?n=-9").Expect(200, "RateLimit-Remaining: 3")
		gw.Get("/a?n=11").Expect(429, "Retry-After:")
		gw.Get("/a?n=2.5").Expect(200, "RateLimit-Remaining: 0")
		gw.Get("/a?n=0").Expect(200)
		gw.Get("/a?n=1").Expect(429)
	})
}

func TestEveryVariableHasKongsValue(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Load(t, openAPI(hourly(1)))
	for _, condition := range []string{
		`http.method == "GET" && http.host == "127.0.0.1" && http.path == "/a/x" && http.path_segments[1] == "x"`,
		`http.headers.x_org == "acme" && http.headers_list.x_role == ["a", "b"] && http.queries_list.q == ["1", "2"]`,
		`net.protocol == "http" && net.tls.sni == null && net.src.ip == "127.0.0.1" && net.dst.ip == "127.0.0.1"`,
		`net.src.port > 0 && net.dst.port > 0 && route.name == "a" && route.tags == ["public"] && route.id != null`,
		`service.name == "first" && service.tags == null && size(service.id) == 36 && size(consumer.id) == 36`,
		`consumer.username == "pam" && consumer.custom_id == null && consumer_group.names == ["premium"]`,
		`authenticated_groups == ["staff"] && access_token.claims == null && !has(kong.ctx.shared.none)`,
		`kong.ctx.shared.off == false && kong.ctx.shared.name == "é" && kong.ctx.shared.list[1] == 2`,
	} {
		config := keyedAPI(hourly(1000) + fmt.Sprintf(", expressions: {limit: [%q]}", condition+" ? 2000 : 3000"))
		config = strings.Replace(config, "{name: a,", "{name: a, tags: [public],", 1)
		gw.Load(withLua(config, `ngx.ctx.authenticated_groups = { "staff" } `+
			`local s = kong.ctx.shared s.off = false s.name = "é" s.list = { 1, 2 }`))
		r := gw.Get("/a/./x?q=1&q=2", "apikey: pam", "X-Org: acme", "X-Role: a", "X-Role: b")
		if limit := r.Int("RateLimit-Limit"); limit != 2000 {
			t.Errorf("%s: the limit is %d (1000 if it failed, 3000 if it was false)", condition, limit)
		}
	}
}

func TestACacheHitCanBeFree(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw := gatewaytest.Start(t, harness.Options{
		Config: openAPI(hourly(1000)+`, identifier: ip, usage_path: /b, on_reply: {reserve: 100, llm_tokens: {}},
      expressions: {reply_cost: 'reply.headers.x_cache_status == "Hit" ? 0 : cost'}`) +
			"  - {name: proxy-cache, config: {strategy: memory, request_method: [POST], content_type: " +
			"[application/json]}}",
		Upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 50}}`)
		}),
	})
	for _, cache := range []string{"Miss", "Hit", "Hit"} {
		gw.Do(postJSON(`{"model": "m", "messages": []}`)).Expect(200, "X-Cache-Status: "+cache)
		gw.Eventually("only the miss is charged", func() bool { return usageAt(gw, "/b").Used == 150 })
	}
}

func TestNoExpressionFailsARequestOrLeaksASecret(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "reads Redis and the server's log")
	const secret = "s3cret-of-the-client"
	token := signed(claims{"sub": "ann"})
	log := newAuditFile()
	config := tokenAPI(hourly(1) + `, namespace: leaky, strategy: redis,
      expressions: {custom_key: http.headers.x_key, cost: 'int(http.headers.x_key)', condition: 'no such ('},
      rules: [{name: token, ` + hourly(9) + `, expressions: {
        custom_key: kong.ctx.shared.authenticated_jwt_token, limit: ['access_token.claims[http.headers.x_key]']}}]`)
	gw := gatewaytest.Load(t, log.addedTo(config))
	gw.ExpectAdmitted(1, "/a", "X-Key: "+secret, token)

	for _, field := range []string{"condition", "cost", "limit"} {
		gw.Eventually("the failures of "+field+" are counted", func() bool {
			return gw.Metric("rate_limiting_expression_failures_total", "namespace=leaky", "field="+field) == 2
		})
	}
	keys := gw.Redis.Client().Keys(t.Context(), "rl:v1:*custom_key*").Val()
	if len(keys) != 2 {
		t.Errorf("Redis has the counters %q, want one for each limit", keys)
	}
	signature := token[strings.LastIndex(token, ".")+1:]
	everything := fmt.Sprint(keys, log.await(t, gw, 1), gw.Scrape(), gw.ServerLog(), gw.KongLog())
	if strings.Contains(everything, secret) || strings.Contains(everything, signature) {
		t.Errorf("a secret has leaked: %s", everything)
	}
}

func TestTheMainLimitHasConditionsAndACost(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(5)+`, identifier: ip, cost: 2, methods: [GET], routes: [a],
      rules: [{name: trial, identifier: ip, routes: [c], dry_run: true, `+hourly(1)+"}]"))
	gw.ExpectAdmitted(2, "/a")
	gw.Do(post("/a")).Expect(200, "RateLimit-Limit:")
	gw.Get("/b").Expect(200, "RateLimit-Limit:")
	gw.Get("/c").Expect(200, "RateLimit-Limit:")
	gw.Get("/c").Expect(200, "RateLimit-Limit:")
}
