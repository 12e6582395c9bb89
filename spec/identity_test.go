package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

const byOrg = ", identifier: header, header_name: X-Org"

// padding returns count headers. Requests are written in the byte order of their headers' names,
// so these follow X-Org and precede x-org.
func padding(count int) []string {
	headers := make([]string, count)
	for i := range headers {
		headers[i] = fmt.Sprintf("Y%d: 1", i)
	}
	return headers
}

func TestNoFormOfAHeaderEscapesItsLimit(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(1)+byOrg))
	gw.Get("/a", "X-Org: acme").Expect(200)
	for name, tc := range map[string]struct {
		headers []string
		status  int
	}{
		"another case":                 {[]string{"x-oRG: acme"}, 429},
		"underscored":                  {[]string{"X_Org: acme"}, 429},
		"padded with spaces":           {[]string{"X-Org:   acme  "}, 429},
		"with a trailing tab":          {[]string{"X-Org: acme\t"}, 429},
		"with a no-break space":        {[]string{"X-Org: \xa0acme"}, 429},
		"twice, once with a tab":       {[]string{"X-Org: acme", "X-Org: acme\t"}, 429},
		"twice":                        {[]string{"X-Org: acme", "X-Org: acme"}, 429},
		"before a decoy":               {[]string{"X-Org: acme", "X-Org: decoy"}, 429},
		"after a decoy":                {[]string{"X-Org: decoy", "X-Org: acme"}, 429},
		"after an empty one":           {[]string{"X-Org: ", "X-Org: acme"}, 429},
		"before an empty one":          {[]string{"X-Org: acme", "X-Org: "}, 429},
		"after a binary decoy":         {[]string{"X-Org: \xff\xfe", "X-Org: acme"}, 429},
		"with an underscored twin":     {[]string{"X-Org: acme", "X_Org: decoy"}, 429},
		"under 120":                    {append(padding(120), "x-org: acme"), 429},
		"under 990":                    {append(padding(990), "x-org: acme"), 429},
		"under a decoy and 120":        {append(padding(120), "X-Org: decoy", "x-org: acme"), 429},
		"under a decoy and 990":        {append(padding(990), "X-Org: decoy", "x-org: acme"), 429},
		"under more than Kong accepts": {append(padding(1100), "X-Org: decoy", "x-org: acme"), 400},
		"among four decoys":            {[]string{"X-Org: 1", "X-Org: 2", "X-Org: 3", "X-Org: 4", "X-Org: acme"}, 403},
	} {
		if r := gw.Get("/a", tc.headers...); r.Status != tc.status {
			t.Errorf("%s: status %d, want %d", name, r.Status, tc.status)
		}
	}
	gw.Get("/a", "X-Org: decoy").Expect(200) // none of those refusals was charged to it
}

func TestARepeatedHeaderIsChargedToEachValue(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(3)+byOrg))
	gw.Get("/a", "X-Org: one", "X-Org: two", "X-Org: one").Expect(200)
	gw.ExpectAdmitted(2, "/a", "X-Org: one")
	gw.ExpectAdmitted(2, "/a", "X-Org: two")
}

func TestAnyBytesAreAnIdentity(t *testing.T) {
	var visits []visit
	for _, value := range []string{"\xff", "\xfe", "\uFFFD", "th\xe9", "café", "a, \xff", "{a}:b", "%s%n"} {
		visits = append(visits, counted(value, "/a", "X-Org: "+value))
	}
	expectCounters(t, openAPI(hourly(100)+byOrg), slices.Repeat(visits, 2)...)
}

func TestRejectingRequestsWithoutTheIdentifier(t *testing.T) {
	reject := hourly(1) + ", on_missing_identifier: reject"
	for name, tc := range map[string]struct{ config, without, with string }{
		"header": {openAPI(reject + byOrg), "X-Org: ", "X-Org: acme"},
		"claim": {tokenAPI(reject + ", identifier: jwt_claim"), unsigned(claims{"sub": "ann"}),
			signed(claims{"sub": "ann"})},
		"in a rule": {openAPI(reject + ", identifier: ip, rules: [{name: org, " + hourly(9) + byOrg + "}]"),
			"X-Other: acme", "X-Org: acme"},
	} {
		t.Run(name, func(t *testing.T) {
			gw := gatewaytest.Load(t, tc.config)
			gw.Get("/a").Expect(403, "Retry-After:")
			gw.Get("/a", tc.without).Expect(403)
			gw.ExpectAdmitted(1, "/a", tc.with)
		})
	}
}

func TestVerifyHeader(t *testing.T) {
	gw := gatewaytest.Load(t, keyedAPI(hourly(2)+byOrg+", verify_header: true")+
		`  - {username: agent, tags: ["id:org-1", "id:org-9", org-2], keyauth_credentials: [{key: agent}]}`)
	for _, headers := range [][]string{
		{"apikey: alice"},
		{"apikey: alice", "X-Org: org-2"},
		{"apikey: alice", "X-Org: ORG-1"},
		{"apikey: alice", "X-Org: org-1\xff"},
		{"apikey: alice", "X-Org: org-1, org-2"},
		{"apikey: alice", "X-Org: org-1", "X-Org: org-1"},
		{"apikey: alice", "X-Org: org-1", "X-Org: "},
		{"apikey: alice", "X-Org: org-1", "X_Org: org-2"},
		append(padding(120), "Apikey: alice", "X-Org: org-1", "x-org: org-2"),
		append(padding(990), "Apikey: alice", "X-Org: org-1", "x-org: org-2"),
		{"apikey: pam", "X-Org: "}, // she has no custom_id
		{"apikey: agent", "X-Org: org-2"},
	} {
		gw.Get("/a", headers...).Expect(403)
	}

	gw.Get("/a", "apikey: alice", "X-Org: org-1").Expect(200)
	gw.ExpectAdmitted(1, "/a", "apikey: agent", "X-Org: org-1")
	gw.ExpectAdmitted(2, "/a", "apikey: agent", "X-Org: org-9")
	gw.ExpectAdmitted(2, "/a", "apikey: bob", "X-Org: org-2")
}

func TestBypassedRequestsAreNeitherCountedNorLimited(t *testing.T) {
	gw := gatewaytest.Load(t, keyedAPI(hourly(1)+`, identifier: service,
      bypass: {ips: [198.51.100.0/24, "2001:db8::/32", 192.0.2.7], groups: [silver], header_name: X-Internal,
        header_value: s3cret}`))
	const alice = "apikey: alice"
	bypass := func() {
		t.Helper()
		for _, headers := range [][]string{
			{
				alice, fromIP("198.51.100.200")}, {alice, fromIP("::ffff:198.51.100.1")}, {alice,
				fromIP("2001:db8:1::1")}, {alice, fromIP("192.0.2.7")},
			{"apikey: sam"}, {alice, "x-internal: s3cret"},
		} {
			gw.Get("/a", headers...).Expect(200, "RateLimit-Limit:")
		}
	}
	bypass()
	gw.ExpectAdmitted(1, "/a", alice)
	bypass()

	for _, headers := range [][]string{
		{alice, fromIP("192.0.2.8")}, {alice, fromIP("198.51.100.1, 192.0.2.8")}, {"apikey: pam"},
		{
			alice, "X-Internal: "}, {alice, "X-Internal: s3cre"}, {alice, "X-Internal: S3CRET"}, {alice,
			"X-Internal: guess", "X-Internal: s3cret",
		},
	} {
		gw.Get("/a", headers...).Expect(429)
	}
}

func TestTheBypassSecretNeverReachesTheUpstream(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(100)+", bypass: {header_name: X-Internal, header_value: s3cret}"))
	for name, headers := range map[string][]string{
		"as configured": {"X-Internal: s3cret"},
		"another case":  {"x-INTERNAL: s3cret"},
		"underscored":   {"X_Internal: s3cret"},
		"mistyped":      {"X-Internal: s3cret!"},
		"twice":         {"X-Internal: s3cret", "X-Internal: s3cret"},
		"under 990":     append(padding(990), "x-internal: s3cret"),
	} {
		echo := gw.Get("/a", append(headers, "X-Other: kept")...).Expect(200).Body
		if strings.Contains(echo, "s3cret") || !strings.Contains(echo, "kept") {
			t.Errorf("%s: the upstream got %.400s", name, echo)
		}
	}
}

func TestFallingBackFromConsumerToAddressIsReported(t *testing.T) {
	const fallbacks = "rate_limiting_identifier_fallbacks_total"
	gw := gatewaytest.Load(t,
		openAPI(hourly(100)+", namespace: unguarded")+"  - {name: key-auth, route: a}\n"+customers)
	warnings := func() int { return strings.Count(gw.KongLog(), "limited by its IP address") }

	gw.Send(3, "/a", "apikey: alice")
	if count := gw.Metric(fallbacks); count != 0 || warnings() != 0 {
		t.Fatalf("%v fallbacks and %d warnings with authentication, want none", count, warnings())
	}
	gw.Send(20, "/b", "apikey: alice")
	gw.Eventually("Kong's log has the warning", func() bool { return warnings() > 0 })
	if count := gw.Metric(fallbacks, "namespace=unguarded"); count != 20 || warnings() > 4 {
		t.Errorf("%v fallbacks and %d warnings, want 20 and at most one for each of the four workers",
			count, warnings())
	}
}
