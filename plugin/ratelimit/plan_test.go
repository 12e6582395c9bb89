package ratelimit_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/test/harness"
)

const hourly = `"limit": [5], "window_size": [3600]`

func parse(t testing.TB, settings string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("{"+hourly+", "+settings+"}"), "")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// watched is a source that notes which facts were read.
type watched struct {
	facts.Map
	read []facts.Fact
}

func (w *watched) Get(f facts.Fact) string {
	w.read = append(w.read, f)
	return w.Map[f]
}

// plan plans alice's GET /pay with these changes. It fails if the plan reads a common fact that the
// config does not list, which would cost the bridge a second round trip.
func plan(t *testing.T, settings string, changes facts.Map) (*ratelimit.Plan, *watched, error) {
	t.Helper()
	cfg := parse(t, settings)
	source := &watched{Map: facts.Map{
		facts.ConsumerID: "alice", facts.IP: "192.0.2.1", facts.Method: "GET", facts.Path: "/pay",
		facts.RouteID: "r1", facts.RouteName: "pay", facts.ServiceID: "s1", facts.ServiceName: "api",
	}}
	maps.Copy(source.Map, changes)
	planner := ratelimit.NewPlanner(cfg)
	p, err := planner.Plan(source)

	needs := planner.Needs()
	for _, f := range source.read {
		if f != facts.Body && !slices.Contains(needs.All(), f) {
			t.Errorf("%s reads %s without listing it", settings, f)
		}
	}
	return p, source, err
}

func rule(name, settings string) string {
	return `{"name": "` + name + `", ` + hourly + ", " + settings + "}"
}

func rulesOf(p *ratelimit.Plan) string {
	var names []string
	for _, check := range p.Checks[1:] {
		names = append(names, check.Key.Rule)
	}
	return strings.Join(names, " ")
}

func TestARuleAppliesWhenAllItsConditionsAreMet(t *testing.T) {
	mode, override := facts.Header("X-Mode"), facts.Header("X-HTTP-Method-Override")
	for _, tc := range []struct {
		conditions string
		request    facts.Map
		applies    bool
	}{
		{`"routes": ["x", "pay"]`, nil, true},
		{`"routes": ["r1"], "services": ["api"]`, nil, true},
		{`"routes": ["pay"], "services": ["x"]`, nil, false},
		{`"routes": ["api"]`, nil, false},
		{`"groups": ["pro", "gold"]`, facts.Map{facts.ConsumerTags: "a,group:gold"}, true},
		{`"groups": ["pro"]`, facts.Map{facts.ConsumerTags: "pro,group:Pro"}, false},
		{`"headers": {"X-Mode": ["bulk"]}`, facts.Map{mode: "decoy,  BULK"}, true},
		{`"headers": {"X-Mode": ["bulk"]}`, facts.Map{mode: "bulky"}, false},
		{`"headers": {"X-Mode": []}`, facts.Map{mode: "any"}, true},
		{`"headers": {"X-Mode": [], "X-Other": []}`, facts.Map{mode: "any"}, false},
		{`"methods": ["get"]`, facts.Map{facts.Method: "HEAD"}, true},
		{`"methods": ["HEAD"]`, nil, false},
		{`"methods": ["DELETE"]`, facts.Map{facts.Method: "POST", override: "delete"}, true},
		{`"methods": ["DELETE"]`, facts.Map{facts.Method: "POST"}, false},
		{`"methods": ["POST"]`, facts.Map{facts.Method: "POST", override: "GET"}, true},
	} {
		p, _, err := plan(t, `"rules": [`+rule("a", tc.conditions)+`]`, tc.request)
		if err != nil || (rulesOf(p) == "a") != tc.applies {
			t.Errorf("%s, %v: got the rules %q and %v", tc.conditions, tc.request, rulesOf(p), err)
		}
	}
}

func TestTagsGiveAConsumerItsOwnTerms(t *testing.T) {
	settings := `"namespace": "api:v1", "limit": [5, 100], "window_size": [60, 2592000], "window_type": "fixed", ` +
		`"calendar": true,
		"timezone": "Asia/Tokyo", "group_limits": [{"group": "pro", "limit": [900], "window_size": [2592000]}],
		"rules": [` + rule("all", `"identifier": "global"`) + `]`
	for tags, want := range map[string]string{
		"":                                     "[5 100] Asia/Tokyo 0 []",
		"limit:api:v1:2592000=7000":            "[5 7000] Asia/Tokyo 0 []",
		"limit:api:v1:60=9,limit:api:v1:60=8":  "[8 100] Asia/Tokyo 0 []",
		"limit:api:v1:60=8,limit:api:v1:60=9":  "[8 100] Asia/Tokyo 0 []",
		"limit:other:60=9,limit,limits:x":      "[5 100] Asia/Tokyo 0 []",
		"group:pro,limit:api:v1:2592000=7":     "[7] Asia/Tokyo 0 []",
		"group:pro,limit:api:v1:60=7":          "[900] Asia/Tokyo 0 [limit:api:v1:60=7]",
		"billing-day:17,tz:America:New_York":   "[5 100] America/New_York 17 []",
		"billing-day:32,tz:Mars,billing-day:3": "[5 100] Asia/Tokyo 3 [billing-day:32 tz:Mars]",
	} {
		p, _, err := plan(t, settings, facts.Map{facts.ConsumerTags: tags})
		var limits []int64
		var bad []string
		for _, w := range p.Checks[0].Windows {
			limits = append(limits, w.Limit)
		}
		for _, tag := range p.BadTags {
			bad = append(bad, tag.Tag)
		}
		if got := fmt.Sprint(limits, p.Checks[0].Zone, p.Checks[0].BillingDay, bad); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", tags, got, err, want)
		}
		shared := p.Checks[1]
		if shared.Zone.String() != "Asia/Tokyo" || shared.BillingDay != 0 ||
			p.Charges[0].Limit.Windows[1].Limit != 100 {
			t.Errorf("%s changed what others count by: %+v", tags, shared)
		}
	}
}

func TestMalformedTags(t *testing.T) {
	for _, tag := range []string{
		"limit:", "limit:60=5", "limit::60=5", "limit:a:60", "limit:a:60=", "limit:a:60=-1", "limit:a:60=+1",
		"limit:a:60=1e3",
		"limit:a:60=1000000000001", "limit:a:0=5", "limit:a:minute=5", "limit:a:99999999999999999999=5",
		"billing-day:", "billing-day:0", "billing-day: 1", "tz:", "tz:Local", "tz:Europe",
	} {
		if _, err := ratelimit.ParseTag(tag); err == nil {
			t.Errorf("%s is accepted", tag)
		}
	}
}

// FuzzTags checks that no tags make a plan that the limiter would refuse.
func FuzzTags(f *testing.F) {
	f.Add("limit:a:3600=10001,limit:a:3600=2,billing-day:31,tz:Europe:Berlin")
	f.Fuzz(func(t *testing.T, tags string) {
		p, _, err := plan(t, `"namespace": "a", "window_type": "sliding_log"`, facts.Map{facts.ConsumerTags: tags})
		err = errors.Join(err, p.Checks[0].Validate())
		if err != nil {
			t.Error(err)
		}
	})
}

func TestACheckChargesTheReserve(t *testing.T) {
	settings := `"namespace": "a", "on_reply": {"reserve": 4}, "ban_seconds": 9, "disable_penalty": false, "rules": [` +
		rule("none", `"on_reply": {"reserve": 0}`) + "," +
		rule("cost", `"cost": 3, "on_reply": {}`) + "," + rule("plain", `"cost": 2`) + "]"
	for tags, want := range map[string]string{"": "4 true 9s, 0 true 0s, 3 true 0s, 2 false 0s",
		"limit:a:3600=2": "4 true 9s"} {
		p, _, _ := plan(t, settings, facts.Map{facts.ConsumerTags: tags})
		var got []string
		for i, check := range p.Checks {
			got = append(got, fmt.Sprint(check.Units(), p.Charges[i].Reply != nil, check.Ban))
			if check.Partial != (i == 0 && tags != "") {
				t.Errorf("only a limit below the reserve takes a part of it, not %+v", check)
			}
			if check.Penalty != (p.Charges[i].Reply == nil) {
				t.Errorf("a refusal would keep the reserve of %+v", check)
			}
		}
		if !strings.HasPrefix(strings.Join(got, ", "), want) {
			t.Errorf("%q: got %q, want %s", tags, got, want)
		}
	}
}

func TestADryRunRuleRefusesNothing(t *testing.T) {
	const byOrg = `"identifier": "header", "header_name": "X-Org"`
	rules := rule("org", byOrg+`, "dry_run": true`) + "," + rule("b", `"dry_run": true`)
	p, _, err := plan(t, `"on_missing_identifier": "reject", "rules": [`+rules+"]", nil)
	if err != nil || rulesOf(p) != "b" || p.Checks[0].DryRun || !p.Checks[1].DryRun {
		t.Errorf("got %+v, %v", p.Checks, err)
	}
}

func TestUsageCoversTheCallersLimitsOnEveryPath(t *testing.T) {
	p, _, err := plan(t, `"usage_path": "/usage", "rules": [`+strings.Join([]string{
		rule("exports", `"methods": ["POST"], "path_prefix": "/exports", "routes": ["other"]`),
		rule("pro", `"groups": ["pro"]`),
		rule("trial", `"dry_run": true`),
		rule("login", `"identifier": "body", "parameter": "user"`),
		rule("other-route", `"identifier": "route", "routes": ["other"]`),
		rule("service", `"identifier": "service"`),
	}, ",")+"]", facts.Map{facts.Path: "/usage"})
	if err != nil || !p.Usage || rulesOf(p) != "exports service" {
		t.Errorf("got the rules %q and %v", rulesOf(p), err)
	}
}

func TestABodyIsReadOnlyWhereALimitNeedsIt(t *testing.T) {
	settings := `"rules": [` + rule("login", `"path_prefix": "/login", "identifier": "body", "parameter": "user"`) + "]"
	for _, tc := range []struct {
		path, length, body string
		read               bool
		err                error
	}{
		{"/pay", "9", "user=anna", false, nil},
		{"/login", "9", "user=anna", true, nil},
		{"/login", "0", "", false, nil},
		{"/login", "33554433", "", false, identity.ErrBodyTooLarge},
		{"/login", "", facts.TooLong, true, identity.ErrBodyTooLarge},
	} {
		_, source, err := plan(t, settings,
			facts.Map{facts.Path: tc.path, facts.ContentLength: tc.length, facts.Body: tc.body})
		if slices.Contains(source.read, facts.Body) != tc.read || !errors.Is(err, tc.err) {
			t.Errorf("%+v: read %v, and got %v", tc, source.read, err)
		}
	}
}

func TestEveryFallbackIsReported(t *testing.T) {
	settings := `"identifier": "tag", "tag_prefix": "org:", "rules": [` +
		rule("a", `"identifier": "cookie", "parameter": "sid"`) + "]"
	for want, request := range map[string]facts.Map{
		"[{tag consumer} {cookie credential}] false": {facts.CredentialID: "key"},
		"[{tag ip} {cookie ip}] true":                {facts.ConsumerID: ""},
		"[] false":                                   {facts.ConsumerTags: "org:acme", facts.Header("Cookie"): "sid=1"},
	} {
		if p, _, _ := plan(t, settings, request); fmt.Sprint(p.Fallbacks, p.LacksConsumer()) != want {
			t.Errorf("%v: got %v, want %s", request, p.Fallbacks, want)
		}
	}
}

var workloads = map[string]string{
	"plain": `"identifier": "consumer"`,
	"plans": `"namespace": "api", "window_type": "fixed", "calendar": true, "limit": [5, 100], "window_size": [60, ` +
		`2592000],
		"identifier": "tag", "tag_prefix": "org:", "usage_path": "/usage", "notify_at": [80],
		"group_limits": [{"group": "free", ` + hourly + `}],
		"rules": [` + rule("a", `"path_prefix": "/pay", "methods": ["GET"]`) + "]",
}

func planner(t testing.TB, settings string) func() {
	e := ratelimit.NewEngine(parse(t, settings), ratelimit.Options{})
	source := facts.Map{
		facts.ConsumerID: "alice", facts.Method: "GET", facts.Path: "/pay/7",
		facts.ConsumerTags: "group:pro,org:acme,limit:api:2592000=5000,billing-day:17,tz:Europe:Berlin",
	}
	return func() { e.Begin(source).End() }
}

func TestPlanningAllocatesNothing(t *testing.T) {
	if harness.HasRaceDetector() {
		t.Skip("the race detector makes sync.Pool drop what it is given")
	}
	for name, settings := range workloads {
		if n := testing.AllocsPerRun(100, planner(t, settings)); n > 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkPlan(b *testing.B) {
	for name, settings := range workloads {
		b.Run(name, func(b *testing.B) {
			for plan := planner(b, settings); b.Loop(); {
				plan()
			}
		})
	}
}
