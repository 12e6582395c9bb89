package spec

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestAClientCannotSpendAnothersQuotaByRespellingKongsHeaders(t *testing.T) {
	gatewaytest.NeedKong(t) // for the headers that key-auth sets and clears
	for _, tc := range []struct{ header, forged string }{
		{"X-Consumer-Username", "X_Consumer_Username: bob"},
		{"x_consumer_username", "X_Consumer_Username: bob"},
		{"X-Consumer-Custom-ID", "X-Consumer_Custom-ID: org-2"}, // pam has no custom_id, so Kong sets none
	} {
		gw := gatewaytest.Load(t, keyedAPI(hourly(2)+", identifier: header, header_name: "+tc.header))
		gw.ExpectAdmitted(2, "/a", "apikey: pam", tc.forged)
		gw.ExpectAdmitted(2, "/a", "apikey: bob")
		gw.Must(gw.Reset())
	}
}

func TestAProxysOwnLineInAHeaderDoesNotMergeItsClients(t *testing.T) {
	config := openAPI(hourly(100) + ", identifier: header, header_name: X-Forwarded-For")
	expectCounters(t, config,
		counted("one", "/a", fromIP("192.0.2.1"), fromIP("10.0.0.1")),
		counted("two", "/a", fromIP("192.0.2.2"), fromIP("10.0.0.1")),
		counted("one", "/a", fromIP("192.0.2.1, 10.0.0.1")),
	)
}

func TestIPv4ClientsBehindAnIPv6PrefixCountAsThemselves(t *testing.T) {
	expectCounters(t, openAPI(hourly(100)+", identifier: ip"),
		counted("192.0.2.1", "/a", fromIP("64:ff9b::c000:201")),
		counted("192.0.2.2", "/a", fromIP("64:ff9b::c000:202")),
		counted("192.0.2.1", "/a", fromIP("192.0.2.1")),
		counted("192.0.2.1", "/a", fromIP("2002:c000:201:1::1")),
		counted("192.0.2.2", "/a", fromIP("2001:0:1:2:0:9:3fff:fdfd")),
		counted("one local translation", "/a", fromIP("64:ff9b:1::c000:201")),
		counted("another", "/a", fromIP("64:ff9b:1::c000:202")),
	)
}

func TestAHiddenCredentialStillTellsClientsApart(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Load(t, openAPI(hourly(2)+", namespace: hidden, identifier: header, header_name: apikey")+
		"  - {name: key-auth, config: {hide_credentials: true}}\n"+customers)
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
	gw.ExpectAdmitted(2, "/a", "apikey: bob")
	if count := gw.Metric("rate_limiting_identifier_fallbacks_total", "namespace=hidden"); count != 6 {
		t.Errorf("%v fallbacks are counted, want 6", count)
	}
}

func TestARespelledRequestIsChargedToItsRule(t *testing.T) {
	gw := gatewaytest.Load(t,
		openAPI(hourly(100)+", rules: [{name: exports, methods: [GET], path_prefix: /a/v1/exports, "+hourly(1)+"}]"))
	gw.Get("/a/v1/exports").Expect(200)
	for _, r := range []harness.Request{
		get("/a/V1/exports"), get("/a/v1%2Fexports"), get("/a/v1;x/exports"), get("/a/x/..;/v1/exports"),
		get("/a/v1%5cexports"),
		{Method: "HEAD", Path: "/a/v1/exports"}, post("/a/v1/exports", "X-HTTP-Method-Override: GET"),
	} {
		gw.Do(r).Expect(429)
	}
	gw.Get("/a/v1;exports").Expect(200)
}

func TestARespelledPathIsTheSameIdentity(t *testing.T) {
	var visits []visit
	for _, path := range []string{"/a/search", "/a/search/", "/a/Search", "/a/search;x", "/a%2Fsearch"} {
		visits = append(visits, counted("search", path))
	}
	expectCounters(t, openAPI(hourly(100)+", identifier: path, path: /a/search"),
		append(visits, counted("the address", "/a/search/more"))...)
}

func TestAHostIsTheSameIdentityWithAnyPort(t *testing.T) {
	expectCounters(t, openAPI(hourly(100)+", identifier: header, header_name: Host"),
		counted("acme", "/a", "Host: acme.test"),
		counted("acme", "/a", "Host: acme.test:1"),
		counted("acme", "/a", "Host: ACME.test.:8443"),
		counted("other", "/a", "Host: other.test:1"),
	)
}

func TestNoHeaderHidesABodyFromItsLimit(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Load(t, openAPI(hourly(1)+", identifier: body, parameter: email"))
	for i, header := range []string{
		"Content_Length: 0", "Content-Type: application/grpc", "Content-Type: application/grpc-web+json",
	} {
		body := fmt.Sprintf(`{"email": "%d@a"}`, i)
		gw.Do(harness.Request{Method: "POST", Path: "/a", Body: body}).Expect(200)

		chunked := io.MultiReader(strings.NewReader(body)) // net/http cannot tell its length
		request, err := http.NewRequest(http.MethodPost, gw.Nodes[0].URL+"/a", chunked)
		gw.Must(err)
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
		response, err := http.DefaultClient.Do(request)
		gw.Must(err)
		response.Body.Close()
		if response.StatusCode != http.StatusTooManyRequests {
			t.Errorf("with %s, the body got %d", header, response.StatusCode)
		}
	}
	if count := gw.Metric("rate_limiting_identifier_fallbacks_total"); count != 0 {
		t.Errorf("%v requests were counted by their address", count)
	}
}
