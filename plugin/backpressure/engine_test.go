package backpressure

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/server"
)

func startRuntime(t *testing.T) *runtime {
	t.Setenv(fields.RedisURLEnv, "")
	t.Setenv(fields.RedisCredentialsEnv, "")
	draining := make(chan struct{})
	close(draining)
	rt, err := start(
		&server.Env{
			Log:      slog.New(slog.DiscardHandler),
			Metrics:  prometheus.NewRegistry(),
			Draining: draining,
			MaxKeys:  1000,
			MaxHeld:  10,
		},
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rt.Close(t.Context()) })
	return rt.(*runtime)
}

// decide cuts any wait for a permit short.
func decide(t *testing.T, e engine.Engine, request facts.Map) (engine.Verdict, error) {
	r := e.Begin(request)
	defer r.End()
	v, err := r.Decide(t.Context())
	if err != nil {
		return engine.Verdict{}, err
	}
	if v.Wait > 0 {
		v = r.Resume(t.Context(), false)
	}
	return *v, nil
}

// edgeValues are the extremes of each field, in JSON. No Redis among them can be dialled.
var edgeValues = map[string][]string{
	"max_rate":       {`1`, `1.5`, `1e9`},
	"latency_target": {`1`, `3600000`},
	"min_concurrent": {`1`, `1000000`},
	"max_hold":       {`100`, `3600000`},
	"abort_grace":    {`0`, `3600000`},
	"breaker": {
		`{"failures": 1, "ramp": 0, "probe_interval": 10}`,
		`{"statuses": []}`,
		`{"enabled": false}`,
	},
	"max_wait":      {`0`, `30000`},
	"max_queue":     {`1`},
	"priority":      {`9`},
	"priority_wait": {`0`, `30000`},
	"lanes": {
		`[]`,
		`[{"priority": 9, "groups": ["gold"], "routes": []}]`,
		`[{"priority": 0, "routes": ["a"]}]`,
	},
	"namespace":      {`"}{ %s \u0000 é"`},
	"fault_tolerant": {`false`},
	"redis":          {`{"host": "{vault://env/unset}"}`, `{"host": "a.test", "credentials": "unset"}`},
	"identifier": {
		`"consumer"`,
		`"credential"`,
		`"header"`,
		`"path"`,
		`"jwt_claim"`,
		`"consumer-group"`,
		`"body"`,
		`"tag"`,
		`"query"`,
	},
	"compound_identifier":    {`[]`, `["ip", "header", "header"]`, `["global", "cookie", "service"]`},
	"header_name":            {`"X-Org"`},
	"verify_header":          {`true`},
	"parameter":              {`"a.b"`, `"."`},
	"tag_prefix":             {`"org:"`},
	"on_missing_identifier":  {`"reject"`},
	"error_code":             {`200`, `204`, `429`, `599`},
	"error_message":          {`"\"<&\n"`},
	"retry_after_jitter_max": {`86400`},
	"dry_run":                {`true`},
}

func TestNoAcceptedConfigFailsARequest(t *testing.T) {
	rt := startRuntime(t)
	requests := []facts.Map{
		{},
		{
			facts.IP:              "::1",
			facts.Header("X-Org"): "a, b",
			facts.Body:            facts.TooLong,
			facts.Query:           "a.b=%zz",
			facts.Token:           "x.y",
		},
		{
			facts.ConsumerID:   "c",
			facts.ConsumerTags: "group:gold,org:\xff",
			facts.CredentialID: "\xff",
			facts.RouteName:    "a",
			facts.Body:         "{",
		},
	}
	replies := []facts.Map{
		{},
		{facts.ReplyLatency: "5", facts.ReplySource: "error", facts.ReplyStatus: "504"},
		{facts.ReplyLatency: "0", facts.ReplySource: "service"},
	}
	configs := rapid.Custom(func(t *rapid.T) map[string]json.RawMessage {
		config := map[string]json.RawMessage{
			"max_concurrent": json.RawMessage(rapid.SampledFrom([]string{"1", "1000000"}).Draw(t, "permits")),
		}
		for _, f := range Schema.Fields {
			if values := edgeValues[f.Name]; values != nil && rapid.Bool().Draw(t, "set") {
				config[f.Name] = json.RawMessage(rapid.SampledFrom(values).Draw(t, f.Name))
			}
		}
		return config
	})

	accepted := 0
	for seed := range 500 {
		raw, _ := json.Marshal(configs.Example(seed))
		var config map[string]any
		if err := json.Unmarshal(raw, &config); err != nil {
			t.Fatal(err)
		}
		if _, refusedByKong := Schema.Tolerate(config); refusedByKong != nil {
			continue
		}
		accepted++
		e, err := rt.NewEngine(raw)
		if err != nil {
			t.Fatalf("%s: %v", raw, err)
		}
		for i := range 3 * len(requests) {
			v, err := decide(t, e, requests[i/3])
			if err != nil || v.Status == http.StatusInternalServerError || config["dry_run"] == true && v.Status != 0 {
				t.Fatalf("%s: request %d got the status %d and the error %v", raw, i/3, v.Status, err)
			}
			if v.Ticket != "" && i%3 > 0 { // the first keeps its permit, so that the next may be shed
				if err := e.Finish(v.Ticket, replies[(seed+i)%len(replies)]); err != nil {
					t.Fatalf("%s: %v", raw, err)
				}
			}
		}
	}
	if accepted < 100 {
		t.Errorf("only %d configs were valid", accepted)
	}
}

func TestAWaiterThatLeavesGivesUpItsPlaceAndItsPermit(t *testing.T) {
	e, err := startRuntime(t).NewEngine([]byte(`{"max_concurrent": 1, "max_queue": 1, "max_wait": 30000}`))
	if err != nil {
		t.Fatal(err)
	}
	wait := func() engine.Request {
		r := e.Begin(facts.Map{})
		if v, err := r.Decide(t.Context()); err != nil || v.Wait == 0 {
			t.Fatalf("the request does not wait: %+v, %v", v, err)
		}
		return r
	}
	first, _ := decide(t, e, facts.Map{})
	wait().End()

	late := wait()
	if err := e.Finish(first.Ticket, facts.Map{}); err != nil {
		t.Fatal(err)
	}
	late.End() // just as it got the permit
	if v, err := decide(t, e, facts.Map{}); err != nil || v.Ticket == "" {
		t.Errorf("the permit is lost: %+v, %v", v, err)
	}
}

func TestAnIdentityThatIsNotUTF8GetsItsPermitBack(t *testing.T) {
	e, err := startRuntime(t).NewEngine([]byte(`{"max_concurrent": 1, "namespace": "a", "identifier": "credential"}`))
	if err != nil {
		t.Fatal(err)
	}
	for i := range 2 {
		v, err := decide(t, e, facts.Map{facts.CredentialID: "m\xfcller"})
		if err != nil || v.Status != 0 {
			t.Fatalf("request %d got the status %d and the error %v", i, v.Status, err)
		}
		if err := e.Finish(v.Ticket, facts.Map{}); err != nil {
			t.Fatal(err)
		}
	}
}
