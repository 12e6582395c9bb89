package spec

import (
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

// A visit is a request and the counter that it must be charged to, under a name of the spec's own.
type visit struct {
	counter, path string
	headers       []string
}

func counted(counter, path string, headers ...string) visit { return visit{counter, path, headers} }

// expectCounters checks that visits share a counter exactly when they name the same one. The
// limit in config is 100.
func expectCounters(t *testing.T, config string, visits ...visit) {
	t.Helper()
	gw := gatewaytest.Load(t, config)
	used := map[string]int{}
	for _, v := range visits {
		used[v.counter]++
		gw.Get(v.path, v.headers...).Expect(200, fmt.Sprint("RateLimit-Remaining: ", 100-used[v.counter]))
	}
}

func TestIdentifiers(t *testing.T) {
	const alice, alice2, bob = "apikey: alice", "apikey: alice-2", "apikey: bob"
	here, there := fromIP("192.0.2.1"), fromIP("192.0.2.2")
	long := "X-Org: " + strings.Repeat("x", 4000)
	byConsumer := []visit{
		counted("alice", "/a", alice, here), counted("alice", "/c", alice2, there), counted("bob", "/a", bob, here),
	}
	byIP := []visit{
		counted("here", "/a", alice, here),
		counted("here", "/c", bob, here),
		counted("there", "/a", alice, there),
	}

	for _, tc := range []struct {
		name, fields string
		visits       []visit
	}{
		{"default", "", byConsumer},
		{"consumer", "identifier: consumer", byConsumer},
		{"ip", "identifier: ip", byIP},
		{"limit_by wins", "identifier: service, limit_by: ip", byIP},
		{"credential", "identifier: credential", []visit{
			counted("first key", "/a", alice, here), counted("first key", "/b", alice, there),
			counted("second key", "/a", alice2, here),
		}},
		{"service", "identifier: service", []visit{
			counted("first", "/a", alice, here), counted("first", "/b", bob, there),
			counted("second", "/c", alice, here),
		}},
		{"route", "identifier: route", []visit{
			counted("a", "/a", alice, here), counted("a", "/a/1", bob, there), counted("b", "/b", alice, here),
		}},
		{"header", "identifier: header, header_name: X-Org", []visit{
			counted("one", "/a", alice, here, "X-Org: one"),
			counted("one", "/c", bob, there, "x-ORG: one"),
			counted("One", "/a", alice, here, "X-Org: One"),
			counted("long", "/a", alice, here, long+"1"),
			counted("longer", "/a", alice, here, long+"2"),
			counted("alice's key", "/a", alice, here),
			counted("alice's key", "/a", alice, there, "X-Org: "),
			counted("bob's key", "/a", bob, here),
			counted("an address as a value", "/a", alice, there, "X-Org: 192.0.2.1"),
		}},
		{"path", "identifier: path, path: /a/search", []visit{
			counted("search", "/a/search", alice, here),
			counted("search", "/a/search?q=1", bob, there),
			counted("search", "/a//x/../%73earch", bob, there),
			counted("alice's key", "/a/other", alice, here),
			counted("alice's key", "/b", alice, there),
			counted("bob's key", "/a/other", bob, here),
		}},
		{"consumer-group by tag", "identifier: consumer-group", []visit{
			counted("premium", "/a", "apikey: pam"),
			counted("premium", "/a", "apikey: pat"), // the first of its groups alphabetically
			counted("silver", "/a", "apikey: sam"),
			counted("alice", "/a", alice),
			counted("bob", "/a", bob),
		}},
		{"consumer-group by entry", "identifier: consumer-group, group_limits: [{group: silver, " +
			"" + hourly(100) + "}]", []visit{
			counted("silver", "/a", "apikey: sam"), counted("silver", "/a", "apikey: pat"),
			counted("premium", "/a", "apikey: pam"),
		}},
		{"compound", "identifier: ip, compound_identifier: [consumer, route]", []visit{
			counted("alice a", "/a", alice, here),
			counted("alice a", "/a", alice2, there),
			counted("alice b", "/b", alice, here),
			counted("bob a", "/a", bob, here),
		}},
		{"compound with a part missing", "compound_identifier: [consumer, header], header_name: X-Org", []visit{
			counted("alice one", "/a", alice, here, "X-Org: one"),
			counted("alice's first key", "/a", alice, here),
			counted("alice's first key", "/b", alice, there),
			counted("alice's second key", "/a", alice2, here),
			counted("bob's key", "/a", bob, here),
		}},
		{"global", "identifier: global", []visit{counted("all", "/a", alice, here), counted("all", "/c", bob, there)}},
		{"tag", "identifier: tag, tag_prefix: 'group:'", []visit{
			counted("premium", "/a", "apikey: pam"), counted("premium", "/a", "apikey: pat"),
			counted("silver", "/a", "apikey: sam"),
			counted("alice", "/a", alice), counted("alice", "/a", alice2),
		}},
		{"query", "identifier: query, parameter: org", []visit{
			counted("one", "/a?org=one", alice), counted("one", "/b?x=1&%6Frg=%6Fne+", bob),
			counted("two", "/a?org=two", alice),
			counted("one", "/a?"+strings.Repeat("x=1&", 1500)+"org=one", alice),
			counted("one", "/a?org=decoy&org=one", alice),
		}},
		{"cookie", "identifier: cookie, parameter: sid", []visit{
			counted("one", "/a", alice, "Cookie: sid=one"),
			counted("one", "/b", bob, "Cookie: a=1", `Cookie: b=2; sid="%6Fne"`),
			counted("two", "/a", alice, "Cookie: sid=two"), counted("one", "/a", alice, "Cookie: sid=decoy; sid=one"),
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			expectCounters(t, keyedAPI(hourly(100)+", "+tc.fields), tc.visits...)
		})
	}
}

func TestWithoutAuthenticationTheAddressCounts(t *testing.T) {
	for _, identifier := range []string{"consumer", "credential", "consumer-group"} {
		t.Run(identifier, func(t *testing.T) {
			expectCounters(t, openAPI(hourly(100)+", identifier: "+identifier),
				counted("here", "/a", fromIP("192.0.2.1")),
				counted("here", "/b", fromIP("192.0.2.1")),
				counted("there", "/a", fromIP("192.0.2.2")),
			)
		})
	}
}

func TestConsumerFallsBackToCredential(t *testing.T) {
	gatewaytest.NeedKong(t) // for a credential without a consumer, as ldap-auth makes
	config := openAPI(hourly(100)) + `
  - name: pre-function
    service: first
    config: {access: ["kong.client.authenticate(nil, {id = kong.request.get_header('user')})"]}
`
	expectCounters(t, config,
		counted("ann", "/a", "User: ann", fromIP("192.0.2.1")),
		counted("ann", "/a", "User: ann", fromIP("192.0.2.2")),
		counted("ben", "/a", "User: ben", fromIP("192.0.2.1")),
	)
}

func TestAddressForms(t *testing.T) {
	expectCounters(t, openAPI(hourly(100)+", identifier: ip"),
		counted("a /64", "/a", fromIP("2001:db8:0:1::1")),
		counted("a /64", "/a", fromIP("2001:db8:0:1:ffff:ffff:ffff:ffff")),
		counted("the next /64", "/a", fromIP("2001:db8:0:2::1")),
		counted("192.0.2.1", "/a", fromIP("192.0.2.1")),
		counted("192.0.2.1", "/a", fromIP("::ffff:192.0.2.1")),
		counted("192.0.2.2", "/a", fromIP("::ffff:192.0.2.2")),
	)
}

func TestCounterKeyDecidesWhatACountFollows(t *testing.T) {
	// One consumer is replaced by another that has only the named attribute in common with it.
	const id, otherID = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
	successors := map[string]string{
		"consumer.id":        "id: " + id + ", username: new, custom_id: org-new",
		"consumer.username":  "id: " + otherID + ", username: old, custom_id: org-new",
		"consumer.custom_id": "id: " + otherID + ", username: new, custom_id: org-old",
	}
	for counterKey := range successors {
		t.Run(counterKey, func(t *testing.T) {
			config := func(consumer string) string {
				return openAPI(hourly(1)+", counter_key: "+counterKey) +
					"  - {name: key-auth}\nconsumers: [{keyauth_credentials: [{key: k}], " + consumer + "}]"
			}
			gw := gatewaytest.Load(t, config("id: "+id+", username: old, custom_id: org-old"))
			gw.Get("/a", "apikey: k").Expect(200)
			gw.Load(config(successors[counterKey]))
			gw.Get("/a", "apikey: k").Expect(429)
			gw.Load(config("username: stranger, custom_id: org-stranger"))
			gw.Get("/a", "apikey: k").Expect(200)
		})
	}
}

func TestConsumersWithoutTheCounterKeyCountApart(t *testing.T) {
	expectCounters(t, keyedAPI(hourly(100)+", counter_key: consumer.custom_id"),
		counted("pam", "/a", "apikey: pam"),
		counted("pam", "/a", "apikey: pam"),
		counted("pat", "/a", "apikey: pat"),
	)
}
