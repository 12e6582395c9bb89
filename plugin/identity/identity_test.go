package identity_test

import (
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
)

func request(known facts.Map) *identity.Request {
	var req identity.Request
	req.Reset(known, identity.NewNames(fields.Scope{}, "ns"))
	return &req
}

func TestAnAddressStandsForItsClient(t *testing.T) {
	for ip, want := range map[string]string{
		"192.0.2.1":                    "192.0.2.1",
		"::ffff:192.0.2.1":             "192.0.2.1",
		"64:ff9b::192.0.2.1":           "192.0.2.1",
		"::ffff:0:192.0.2.1":           "192.0.2.1",
		"::192.0.2.1":                  "192.0.2.1",
		"2002:c000:201:7::1":           "192.0.2.1",
		"2001:0:1:2:0:9:3fff:fdfe":     "192.0.2.1",
		"64:ff9b:1::c000:201":          "64:ff9b:1::c000:201",
		"2001:db8:0:1:0:5efe:c000:201": "2001:db8:0:1::/64", // the client chose that suffix
		"::1":                          "::/64",
	} {
		if got := identity.OfIP(ip).Value; got != want {
			t.Errorf("%s is %s, want %s", ip, got, want)
		}
	}
}

func TestWhichLinesOfAHeaderCount(t *testing.T) {
	for _, tc := range []struct{ configured, lines, want string }{
		{"X-Org", "x-org:a x_org:b", "a"},
		{"X-Org", "x_org:b", "b"},
		{"X-Org", "x-org: x_org:b", "b"},
		{"X_Org", "x-org:a x_org:b", "b"},
		{"X-Consumer-Username", "x-consumer-username:alice", "alice"},
		{"x_consumer_username", "x_consumer_username:bob x-consumer-username:alice", "alice"},
		{"X-Consumer-Custom-ID", "x_consumer_custom_id:bob", ""},
		{"X-Credential-Identifier", "x_credential_identifier:bob", ""},
		{"X-Forwarded-For", "x-forwarded-for:client x_forwarded_for:decoy x-forwarded-for:proxy", "client, proxy"},
	} {
		known := facts.Map{facts.ConsumerUsername: "alice", facts.IP: "192.0.2.1"}
		var values []string
		for line := range strings.FieldsSeq(tc.lines) {
			_, value, _ := strings.Cut(line, ":")
			values = append(values, value)
			known[facts.HeaderLines(tc.configured)] += line + "\n"
		}
		known[facts.Header(tc.configured)] = strings.Join(values, ", ")

		want := identity.OfIP("192.0.2.1")
		if tc.want != "" {
			want = identity.OfHeader(tc.configured, tc.want)
		}
		resolver := identity.Resolver{Request: request(known)}
		got, err := resolver.Resolve(
			&fields.Identity{By: []fields.Identifier{fields.ByHeader}, HeaderName: tc.configured},
			nil,
		)
		if !slices.Equal(got, []identity.Identity{want}) || err != nil {
			t.Errorf("%s in %q: got %v, %v; want only %q", tc.configured, tc.lines, got, err, tc.want)
		}
	}
}

func TestNoSpellingOfAPathEscapes(t *testing.T) {
	const configured = "/v1/exports"
	for _, path := range []string{
		"/v1/exports", "/v1/exports/", "/V1/Exports", "/v1%2Fexports", "/v1%252Fexports", `/v1\exports`,
		"/v1;x/exports", "/v1/exports;x",
		"/v1%3Bx/exports", "/v1;x%2Fy/exports", "/v1;x%2Fexports", "/x/..;/v1/exports", "/x%2F..%2Fv1/exports",
		"/;/v1%2F%2Fexports", "/v1 /exports",
	} {
		req := request(facts.Map{facts.Path: path})
		if !req.PathIs(configured) || !req.PathHasPrefix(configured) || !req.PathHasPrefix(configured+"/") {
			t.Errorf("%s escapes", path)
		}
	}
	for _, path := range []string{"/v1/exports-old", "/V1/exports/..;/..;/x", "/v1%2Fexports%2F..%2Fx"} {
		if req := request(facts.Map{facts.Path: path}); req.PathIs(configured) || !req.PathHasPrefix(configured) {
			t.Errorf("%s only starts with %s", path, configured)
		}
	}
	for _, path := range []string{"", "/", "/v1/export", "/v2/exports", "/x;/v1/exports", "/v1%2Fimports"} {
		if request(facts.Map{facts.Path: path}).PathHasPrefix(configured) {
			t.Errorf("%s is charged", path)
		}
	}
	if request(facts.Map{facts.Path: "/a;v=2"}).PathHasPrefix("/a;v=1") ||
		!request(facts.Map{facts.Path: "/@a/b"}).PathHasPrefix("/%40a%2Fb") {
		t.Error("a configured path keeps its parameters, and loses its escapes")
	}
}

func TestThePluginsTwoNamesCountApartOnAnUnnamedRoute(t *testing.T) {
	namespace := func(preauth bool) string {
		var req identity.Request
		known := facts.Map{facts.RouteID: "random", facts.RouteEntity: `{"paths": ["/a"]}`}
		req.Reset(known, identity.NewNames(fields.Scope{RouteID: "random", DBLess: true, Preauth: preauth}, ""))
		return req.Namespace()
	}
	if namespace(true) == namespace(false) {
		t.Errorf("both count in %s", namespace(true))
	}
}
