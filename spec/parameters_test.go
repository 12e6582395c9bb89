package spec

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestLimitingByACaptureOfTheRoutesPath(t *testing.T) {
	gatewaytest.NeedKong(t)
	for _, capture := range []string{"org", "'1'"} {
		expectCounters(t, `
services:
  - name: api
    url: http://upstream:8080
    routes: [{name: orgs, paths: ['~/orgs/(?<org>[^/]+)']}, {name: rest, paths: [/]}]
plugins:
  - {name: rate-limiting-go, config: {`+hourly(100)+`, namespace: `+capture+`, identifier: uri_capture,
    parameter: `+capture+`}}
`,
			counted("a@b", "/orgs/a@b/users"), counted("a@b", "/orgs/%61%40b;v=2"), counted("c", "/orgs/c"),
			counted("the address", "/other"), counted("the address", "/"),
		)
	}
}

func TestLimitingByAFieldOfTheBody(t *testing.T) {
	gatewaytest.NeedKong(t)
	login := "{name: login, path_prefix: /a, identifier: body, parameter: user.email, " + hourly(1) + "}"
	gw := gatewaytest.Start(t, harness.Options{
		Config: openAPI(hourly(100) + ", rules: [" + login + "]"),
		Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%x", sha256.Sum256(body))
		}),
	})
	send := func(status int, path, body string, headers ...string) {
		t.Helper()
		r := gw.Do(harness.Request{Method: "POST", Path: path, Body: body, Headers: headers}).Expect(status)
		if status == http.StatusOK && r.Body != fmt.Sprintf("%x", sha256.Sum256([]byte(body))) {
			t.Errorf("the upstream did not get %.60q unchanged", body)
		}
	}
	padded := func(size int, email string) string {
		return `{"pad": "` + strings.Repeat("x", size) + `", "user": {"email": "` + email + `"}}`
	}
	const form = "Content-Type: application/x-www-form-urlencoded"

	send(200, "/a", padded(0, "ann@a"), "Content-Type: application/json")
	send(200, "/a", padded(4000, "ben@a"))
	send(429, "/a", padded(4000, `\u0041nn@a `))
	send(429, "/a", `{"user": {"email": "decoy", "email": "ann@a"}}`)
	send(429, "/a", "user%5Bemail%5D=ann%40a", form)
	send(400, "/a", `{"x": NaN, "user": {"email": "ann@a"}}`)
	send(415, "/a", "x", "Content-Encoding: br")
	send(413, "/a", padded(facts.MaxBody, "ann@a"))
	send(200, "/b", padded(facts.MaxBody, "ann@a"))

	// Kong keeps a body above client_body_buffer_size in a file.
	send(200, "/a", padded(500_000, "cat@a"))
	send(429, "/a", padded(500_000, "cat@a"))
	send(200, "/a", padded(facts.MaxBody-100, "dan@a"))
	send(429, "/a", padded(0, "dan@a"))
}

func TestOneInstanceStacksAGlobalAServiceAndARouteLimit(t *testing.T) {
	gw := gatewaytest.Load(t, keyedAPI(hourly(9)+`, identifier: global, rules: [
      {name: service, services: [first], identifier: service, `+hourly(5)+`},
      {name: route, routes: [a], identifier: route, `+hourly(2)+`},
      {name: bulk, groups: [premium], headers: {X-Mode: [bulk]}, `+hourly(1)+`}]`))
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
	gw.ExpectAdmitted(3, "/b", "apikey: bob")
	gw.ExpectAdmitted(1, "/c", "apikey: pam", "X-Mode: Bulk")
	gw.ExpectAdmitted(3, "/c", "apikey: bob", "X-Mode: bulk")
}
