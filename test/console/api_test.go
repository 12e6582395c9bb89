package console

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/oapi-codegen/runtime" // the generated client imports it

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/sample"
)

var alice = sample.Customer{Name: "alice", Used: []int64{sample.FreeLimit, 1234}}

type document struct {
	Paths map[string]map[string]struct{ OperationID string }
}

func TestAGeneratedClientDrivesEveryEndpoint(t *testing.T) {
	s := startSite(t, alice)
	s.serve(nil)
	s.Get("/v1/orders", alice.APIKey()).Expect(429)
	s.await("GET /v1/top?by=refusals", "alice")

	dir := t.TempDir()
	openAPI := s.call("GET /openapi.json", "").body
	client := filepath.Join(dir, "client.go")
	inDriver, err := filepath.Abs("testdata/driver/client.go")
	s.Must(err)
	s.Must(os.WriteFile(filepath.Join(dir, "openapi.json"), []byte(openAPI), 0o600))
	s.Must(os.WriteFile(dir+"/overlay.json", fmt.Appendf(nil, `{"Replace": {%q: %q}}`, inDriver, client), 0o600))
	goCommand(t, "tool", "oapi-codegen", "-package=main", "-generate=types,client", "-o="+client, dir+"/openapi.json")
	driven := goCommand(t, "run", "-overlay="+dir+"/overlay.json", "./testdata/driver", s.console.URL, s.console.Token)

	for path, operations := range decode[document](t, openAPI).Paths {
		for method, operation := range operations {
			if !strings.Contains(driven, "ok "+operation.OperationID+"\n") {
				t.Errorf("the client has not driven %s %s:\n%s", method, path, driven)
			}
		}
	}
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, out)
	}
	return string(out)
}

func TestOnlyATokenGetsIn(t *testing.T) {
	s := startSite(t, alice)
	s.serve([]string{"RATE_LIMITING_API_TOKEN=writer", "RATE_LIMITING_API_READ_TOKEN=reader"})
	if s.console.Token != "" {
		t.Errorf("serve has printed a token: %s", s.console.Link)
	}
	if page := s.call("GET /", ""); page.status != http.StatusOK || page.header.Get("Set-Cookie") != "" {
		t.Errorf("the sign-in gives %d and %v", page.status, page.header)
	}
	s.expect(s.call("GET /v2/unknown", ""), 401, "Bearer")
	s.Eventually("a node has reported", func() bool {
		return s.call("GET /v1/top", "", "Authorization: Bearer reader").status == http.StatusOK
	})

	for path, operations := range decode[document](t, s.call("GET /openapi.json", "").body).Paths {
		for method := range operations {
			line := strings.ToUpper(method) + " " + strings.Replace(path, "{client}", "alice", 1)
			for _, header := range []string{"", "Bearer", "Bearer write", "Basic writer", "writer"} {
				s.expect(s.call(line, "", "Authorization: "+header, "Cookie: token=writer"), 401, "Bearer")
			}
			status := http.StatusForbidden
			if method == "get" {
				status = http.StatusOK
			}
			s.expect(s.call(line, "", "Authorization: Bearer reader"), status, "")
		}
	}
	preflight := s.call("OPTIONS /v1/clients/alice/reset", "", "Origin: https://other.example")
	if allowed := preflight.header.Get("Access-Control-Allow-Origin"); allowed != "" {
		t.Errorf("another site may call the API: %s", allowed)
	}
	s.Get("/v1/orders", alice.APIKey()).Expect(429) // nothing has reset her
}

func TestBadInputGetsA4xxThatNamesTheField(t *testing.T) {
	s := startSite(t, alice)
	s.serve(nil)
	const grant, ban = "POST /v1/clients/alice/grants", "PUT /v1/clients/alice/ban"
	s.expect(s.call(grant, `{"amount": 5}`), 422, "header.Idempotency-Key")
	s.expect(s.call(grant, `{"amount": 5}`, "Idempotency-Key: a"), 200, `"repeated":false`)
	s.expect(s.call(grant, `{"amount": 5}`, "Idempotency-Key: a"), 200, `"repeated":true`)
	for _, tc := range []struct {
		line, body string
		status     int
		field      string
	}{
		{grant, `{"amount": 6}`, 409, "header.Idempotency-Key"},
		{grant, `{"amount": 0}`, 422, "body.amount"},
		{grant, `{"amount": 1.5}`, 422, "body.amount"},
		{grant, `{"amount": 1e30}`, 422, "body.amount"},
		{grant, `{"amount": 1, "kep": true}`, 422, "body.kep"},
		{grant, `{"amount": `, 400, "body"},
		{grant, `{"amount": 1` + strings.Repeat(" ", 5000) + "}", 413, "4096"},
		{grant + "?window=fortnight", `{"amount": 1}`, 422, "query.window"},
		{"POST /v1/clients/nobody/grants", `{"amount": 1}`, 404, "path.client"},
		{ban, `{"seconds": 99999999999}`, 422, "body.seconds"},
		{"DELETE /v1/clients/alice/ban", "", 404, "path.client"},
		{"POST /v1/clients/alice/reset?dryrun=true", "", 422, "query.dryrun"},
		{"GET /v1/usage?period=soon", "", 422, "query.period"},
		{"GET /v1/usage?size=1001", "", 422, "query.size"},
		{"GET /v1/bans?cursor=x", "", 422, "query.cursor"},
		{"GET /v1/events?cursor=1-2x", "", 422, "query.cursor"},
		{"GET /v1/top?by=name", "", 422, "query.by"},
	} {
		s.expect(s.call(tc.line, tc.body, "Idempotency-Key: a"), tc.status, tc.field)
	}
	s.ExpectAdmitted(5, "/v1/orders", alice.APIKey())
}

func TestAnUnbanAndAResetSayWhatTheNextRequestGets(t *testing.T) {
	s := startSite(t, alice)
	s.serve(nil)
	s.expect(s.call("GET /v1/clients/192.0.2.1", ""), 404, "write ip=192.0.2.1")
	s.expect(s.call("PUT /v1/clients/alice/ban", `{"seconds": 60}`), 200, `"refused":true,"limits_as_of":"now"`)
	s.expect(s.call("DELETE /v1/clients/alice/ban", ""), 200, `"refused":true,"limits_as_of":"before_change"`)
	s.Get("/v1/orders", alice.APIKey()).Expect(429)
	s.expect(s.call("POST /v1/clients/alice/reset", ""), 200, `"refused":false,"limits_as_of":"before_change"`)
	s.Eventually("the reset reaches the node", func() bool { return s.Get("/v1/orders", alice.APIKey()).Status == 200 })
}

func TestEventsComeInPagesWithWhoAsked(t *testing.T) {
	s := startSite(t, alice)
	s.serve(nil)
	for i := 1; i <= 25; i++ {
		body := fmt.Sprintf(`{"amount": %d}`, i)
		s.expect(s.call("POST /v1/clients/alice/grants", body, fmt.Sprint("Idempotency-Key: ", i), "From: ops"), 200,
			"")
	}
	type page struct {
		Next   string
		Events []struct {
			Amount        int
			Actor, Client string
		}
	}
	amount := 25
	for cursor := ""; amount > 0; {
		p := decode[page](t, s.call("GET /v1/events?size=10&cursor="+cursor, "").body)
		for _, e := range p.Events {
			if e.Amount != amount || e.Actor != "ops (API, 127.0.0.1)" || e.Client != "alice" {
				t.Fatalf("want the grant of %d, got %+v", amount, e)
			}
			amount--
		}
		cursor = p.Next
		if (cursor == "") != (amount == 0) {
			t.Fatalf("with %d events left, the cursor is %q", amount, cursor)
		}
	}
}

func TestAnOutageIsNeverAnEmptyList(t *testing.T) {
	s := startSite(t, alice)
	s.serve(nil)
	s.await("GET /v1/nodes", `"state":"up"`)
	s.Redis.Close()
	for _, path := range []string{"nodes", "top", "bans", "events", "usage", "usage?format=csv", "clients/alice"} {
		s.expect(s.call("GET /v1/"+path, ""), 503, "Redis")
	}
}

func TestTheNodesAreListedWhileKongIsDown(t *testing.T) {
	gatewaytest.NeedKong(t)
	s := startSite(t, alice)
	s.serve(nil)
	s.await("GET /v1/nodes", `"state":"up"`)
	s.Nodes[0].Kill()
	s.await("GET /v1/nodes", `"problems":["Kong`)
	s.await("GET /v1/nodes", `"state":"silent"`)
	s.expect(s.call("GET /v1/clients/alice", ""), 503, "Kong")
}

func TestAnACLWithoutStreamsStopsOnlyTheEvents(t *testing.T) {
	s := startSite(t, sample.Customer{Name: "alice", Used: []int64{sample.FreeLimit*8/10 - 1}})
	s.Must(s.Redis.Client().Do(t.Context(), "ACL", "SETUSER", "default", "-@stream").Err())
	s.serve(nil)
	s.Get("/v1/orders", alice.APIKey()).Expect(200, "RateLimit-Remaining: 400")
	s.await("GET /v1/nodes", "+xadd")
	s.expect(s.call("GET /v1/events", ""), 503, "+xrevrange")
	s.Get("/v1/orders", alice.APIKey()).Expect(200, "RateLimit-Remaining: 399")
	if degraded := s.Metric("rate_limiting_degraded"); degraded != 0 {
		t.Errorf("%v nodes count as degraded", degraded)
	}

	s.Must(s.Redis.Client().Do(t.Context(), "ACL", "SETUSER", "default", "+@stream").Err())
	s.await("GET /v1/events", `"threshold":80`)
}

func TestMoneyComesWithItsCurrency(t *testing.T) {
	gatewaytest.NeedBridge(t)
	const config = `
_format_version: "3.0"
services: [{name: llm, url: "http://upstream:8080", routes: [{name: chat, paths: [/chat]}]}]
plugins:
  - name: rate-limiting-go
    config: {namespace: llm, identifier: ip, limit: [2000000], period: month, notify_at: [50],
      on_reply: {reserve: 1000000, llm_tokens: {currency: USD, input: 5, output: 25}}}`
	gw := gatewaytest.Start(t, harness.Options{Config: config, Nodes: 1, Redis: true})
	s := &site{Gateway: gw, t: t, config: config}
	s.serve(nil)
	s.Do(harness.Request{Method: "POST", Path: "/chat", Body: "{}"}).Expect(200)
	s.await("GET /v1/events", `"threshold":50,"currency":"USD"`)

	granted := s.call("POST /v1/clients/ip=192.0.2.1/grants", `{"amount": 50}`, "Idempotency-Key: a")
	s.expect(granted, 200, `"currency":"USD"`)

	binary, err := harness.Build("cmd/ratelimitctl")
	s.Must(err)
	for amount, want := range map[string]string{"50": "write 50USD", "50USD": "Granted 50.00 USD"} {
		cmd := exec.CommandContext(t.Context(), binary, "grant", "ip=192.0.2.1", amount, "--redis=redis://"+s.RedisAddr)
		if printed, _ := cmd.CombinedOutput(); !strings.Contains(string(printed), want) {
			t.Errorf("with only Redis, a grant of %s prints\n%s", amount, printed)
		}
	}
}
