package ratelimit_test

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

type request struct {
	consumer              identity.Consumer
	credential, ip, token string
	header                []string
}

func (r request) read() facts.Map {
	known := facts.Map{
		facts.ConsumerID:       r.consumer.ID,
		facts.ConsumerUsername: r.consumer.Username,
		facts.ConsumerCustomID: r.consumer.CustomID,
		facts.ConsumerTags: strings.Join(
			r.consumer.Tags,
			",",
		),
		facts.CredentialID:     r.credential,
		facts.IP:               r.ip,
		facts.Token:            r.token,
		facts.Method:           "GET",
		facts.Path:             "/pay",
		facts.RouteID:          "route-id",
		facts.Header("X-Key"):  strings.Join(r.header, ", "),
		facts.Query:            "k=%61",
		facts.Header("Cookie"): "k=a",
		facts.Capture("k"):     "a",
		facts.Body:             `{"k": "A"}`,
	}
	for _, value := range r.header {
		known[facts.HeaderLines("X-Key")] += "x-key:" + value + "\n"
	}
	return known
}

func token(payload string) string {
	return "e30." + base64.URLEncoding.EncodeToString([]byte(payload)) + ".signature"
}

// Kinds and values are part of the counters' names in Redis: these must hold in every later release.
func TestIdentities(t *testing.T) {
	const digestOfA = "ca978112ca1bbdcafac231b39a23dc4d"
	alice := identity.Consumer{ID: "id", Username: "alice", CustomID: "a", Tags: []string{"group:z", "group:b", "id:b"}}
	const header, jwt = `"identifier": "header", "header_name": "X_Key"`, `"identifier": "jwt_claim"`
	for _, c := range []struct {
		fields  string
		request request
		want    []string
		err     error
	}{
		{`"identifier": null`, request{consumer: alice}, []string{"consumer id"}, nil},
		{`"counter_key": "consumer.username"`, request{consumer: alice}, []string{"username alice"}, nil},
		{`"counter_key": "consumer.custom_id"`, request{consumer: alice}, []string{"custom_id a"}, nil},
		{
			`"counter_key": "consumer.custom_id"`, request{consumer: identity.Consumer{ID: "id", Username: "u"}},
			[]string{"consumer id"}, nil,
		},
		{
			`"identifier": "consumer"`, request{consumer: identity.Consumer{ID: "random", CustomID: "c"}},
			[]string{"custom_id c"}, nil,
		},
		{`"identifier": "consumer"`, request{credential: "key"}, []string{"credential key"}, nil},
		{`"identifier": "consumer"`, request{ip: "192.0.2.1"}, []string{"ip 192.0.2.1"}, nil},
		{`"on_missing_identifier": "reject"`, request{ip: "192.0.2.1"}, nil, identity.ErrUnidentified},
		{`"identifier": "ip"`, request{ip: "::ffff:192.0.2.1"}, []string{"ip 192.0.2.1"}, nil},
		{`"identifier": "ip"`, request{ip: "2001:DB8:0:1:2:3:4:5"}, []string{"ip 2001:db8:0:1::/64"}, nil},
		{`"identifier": "consumer-group"`, request{consumer: alice}, []string{"group b"}, nil},
		{`"identifier": "service"`, request{ip: "192.0.2.1"}, []string{"ip 192.0.2.1"}, nil},
		{`"identifier": "path", "path": "/pay"`, request{}, []string{"path " + limiter.Digest("/pay")}, nil},
		{
			`"compound_identifier": ["route", "credential"]`, request{credential: "a,b"},
			[]string{"route,credential route-id,a%2Cb"}, nil,
		},

		{header, request{header: []string{"a"}}, []string{"header.x-key " + digestOfA}, nil},
		{
			header, request{header: []string{"b", "", "a", "b"}},
			[]string{"header.x-key " + limiter.Digest("b"), "header.x-key " + digestOfA}, nil,
		},
		{header, request{header: []string{"a", "b", "c", "d", "e"}}, nil, identity.ErrAmbiguous},
		{
			header + `, "verify_header": true`, request{consumer: alice, header: []string{"a"}},
			[]string{"header.x-key " + digestOfA}, nil,
		},
		{
			header + `, "verify_header": true`, request{consumer: alice, header: []string{"a", "a"}}, nil,
			identity.ErrUnverified,
		},
		{
			header + `, "verify_header": true`, request{consumer: alice, header: []string{"z"}}, nil,
			identity.ErrUnverified,
		},
		{header + `, "verify_header": true`, request{header: []string{""}}, nil, identity.ErrUnverified},
		{header, request{credential: "key", ip: "192.0.2.1"}, []string{"credential key"}, nil},
		{header + `, "on_missing_identifier": "reject"`, request{credential: "key"}, nil, identity.ErrUnidentified},
		{
			`"verify_header": true, "header_name": "X-Key"`, request{consumer: alice, header: []string{"a"}},
			[]string{"consumer id"}, nil,
		},
		{
			`"verify_header": true, "header_name": "X-Key"`, request{consumer: alice, header: []string{"z"}}, nil,
			identity.ErrUnverified,
		},
		{
			`"compound_identifier": ["header", "route"], "header_name": "X-Key"`, request{header: []string{"a", "b"}},
			[]string{"header.x-key,route " + digestOfA + ",route-id",
				"header.x-key,route " + limiter.Digest("b") + ",route-id"}, nil,
		},

		{`"identifier": "global"`, request{}, []string{"global all"}, nil},
		{`"identifier": "tag", "tag_prefix": "id:"`, request{consumer: alice}, []string{"tag id:b"}, nil},
		{`"identifier": "tag", "tag_prefix": "org:"`, request{consumer: alice}, []string{"consumer id"}, nil},
		{
			`"identifier": "tag", "tag_prefix": "org:", "on_missing_identifier": "reject"`, request{consumer: alice},
			nil, identity.ErrUnidentified,
		},
		{`"identifier": "query", "parameter": "k"`, request{}, []string{"query.k " + digestOfA}, nil},
		{`"identifier": "cookie", "parameter": "k"`, request{}, []string{"cookie.k " + digestOfA}, nil},
		{`"identifier": "uri_capture", "parameter": "k"`, request{}, []string{"uri_capture.k " + digestOfA}, nil},
		{`"identifier": "body", "parameter": "k"`, request{}, []string{"body.k " + digestOfA}, nil},

		{
			jwt + `, "jwt_claims": ["org.id"]`, request{token: token(`{"org": {"id": "a"}}`)},
			[]string{"jwt_claim.org.id " + digestOfA}, nil,
		},
		{
			jwt + `, "jwt_claims": ["org.id"]`, request{token: token(`{"org.id": "a", "org": {"id": "b"}}`)},
			[]string{"jwt_claim.org.id " + digestOfA}, nil,
		},
		{
			jwt + `, "jwt_claims": ["x.y.id"]`, request{token: token(`{"x.y": {"id": "a"}, "x": 1}`)},
			[]string{"jwt_claim.x.y.id " + digestOfA}, nil,
		},
		{jwt, request{token: token(`{"sub": "a"}`)}, []string{"jwt_claim.sub " + digestOfA}, nil},
		{
			jwt, request{token: token(`{"sub": 12345678901234567890}`)},
			[]string{"jwt_claim.sub " + limiter.Digest("12345678901234567890")}, nil,
		},
		{jwt, request{token: token(`{"sub": null}`), ip: "192.0.2.1"}, []string{"ip 192.0.2.1"}, nil},
		{
			jwt + `, "jwt_claims": ["sub", "azp"]`, request{token: token(`{"azp": "c", "sub": "a,b"}`)},
			[]string{"jwt_claim.sub,azp " + limiter.Digest("a%2Cb,c")}, nil,
		},
	} {
		cfg, err := config.Parse([]byte(`{"limit": [1], "window_size": [1], `+c.fields+`}`), "")
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		plan, err := ratelimit.NewPlanner(cfg).Plan(c.request.read())
		for _, check := range plan.Checks {
			got = append(got, check.Key.Kind+" "+check.Key.Value)
		}
		if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("%s, %+v:\n got %q, %v\nwant %q, %v", c.fields, c.request, got, err, c.want, c.err)
		}
	}
}
