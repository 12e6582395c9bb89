package backpressure

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter/concurrency/adaptive"
	"rate-limiting-go/limiter/concurrency/breaker"
	"rate-limiting-go/plugin/fields"
)

const ms = time.Millisecond

// parse reads a config of 50 permits and these fields, which may replace that limit.
func parse(fields, redisURL string) (*Config, error) {
	v, err := Schema.Decode([]byte(strings.TrimSuffix(`{"max_concurrent": 50, `+fields, ", ") + "}"))
	if err != nil {
		return nil, err
	}
	return Resolve(v, redisURL)
}

func mustParse(t *testing.T, fields string) *Config {
	t.Helper()
	c, err := parse(fields, "")
	if err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return c
}

func expectConfig(t *testing.T, fields string, want *Config) {
	t.Helper()
	if got := mustParse(t, fields); !reflect.DeepEqual(got, want) {
		t.Errorf("%s\n got %+v\nwant %+v", fields, got, want)
	}
}

func TestAbsentAndNullMeanTheDefault(t *testing.T) {
	want := &Config{
		Identity:    fields.Identity{CounterKey: fields.ConsumerID},
		Concurrency: adaptive.Settings{Min: 3, Max: 50},
		MaxHold:     65 * time.Second, AbortGrace: time.Second,
		Breaker:         &breaker.Settings{Failures: 10, ProbeInterval: time.Second, Ramp: 5 * time.Second},
		FailureStatuses: []int64{500, 502, 503, 504},
		MaxWait:         25 * ms, PriorityWait: time.Second, MaxQueue: 1000,
		FaultTolerant: true,
		ErrorCode:     503, ErrorMessage: "The service is overloaded", RetryAfter: 1,
	}
	var nulls string
	for _, f := range Schema.Fields {
		if !f.Required {
			nulls += fmt.Sprintf("%q: null, ", f.Name)
		}
	}
	for _, fields := range []string{"", nulls, `"lanes": {}, "breaker": {"enabled": null, "statuses": null}`} {
		expectConfig(t, fields, want)
	}
}

func TestEveryField(t *testing.T) {
	expectConfig(t, `
		"__plugin_id": "p", "namespace": "pay", "identifier": "header", "header_name": "X-Org",
		"on_missing_identifier": "reject",
		"max_rate": 2.5, "latency_target": 200, "min_concurrent": 4, "max_hold": 900, "abort_grace": 0,
		"breaker": {"failures": 2, "statuses": [429], "probe_interval": 30, "ramp": 0},
		"max_wait": 0, "max_queue": 7, "priority": 1, "priority_wait": 80,
		"lanes": [{"priority": 9, "groups": ["gold"]}, {"priority": 0, "routes": ["bulk"]}],
		"strategy": "local", "fault_tolerant": false, "dry_run": true,
		"error_code": 429, "error_message": "later", "retry_after": 3, "retry_after_jitter_max": 5`,
		&Config{
			Scope:     fields.Scope{PluginID: "p"},
			Namespace: "pay",
			Identity: fields.Identity{
				By:         []fields.Identifier{fields.ByHeader},
				HeaderName: "X-Org",
				CounterKey: fields.ConsumerID,
			},
			RejectMissing:   true,
			Concurrency:     adaptive.Settings{Target: 200 * ms, Min: 4, Max: 50},
			MaxRate:         2.5,
			MaxHold:         900 * ms,
			Breaker:         &breaker.Settings{Failures: 2, ProbeInterval: 30 * ms},
			FailureStatuses: []int64{429},
			PriorityWait:    80 * ms,
			MaxQueue:        7,
			Priority:        1,
			Lanes:           []Lane{{Priority: 9, Groups: []string{"gold"}}, {Routes: []string{"bulk"}}},
			DryRun:          true,
			ErrorCode:       429,
			ErrorMessage:    "later",
			RetryAfter:      3,
			RetryJitterMax:  5,
		})
}

func TestDefaultsThatDependOnOtherFields(t *testing.T) {
	if c := mustParse(t, `"max_concurrent": 1, "latency_target": 20`); c.Concurrency.Min != 1 || c.MaxWait != 5*ms {
		t.Errorf("the least limit is %d and the wait %v, want 1 and 5ms", c.Concurrency.Min, c.MaxWait)
	}
	if c := mustParse(t, `"breaker": {"statuses": []}`); c.isFailure(500) {
		t.Error("with no statuses, 500 is still a failure")
	}
	if c := mustParse(t, `"redis": {"host": "127.0.0.2"}`); c.Redis == nil || c.Redis.Addr != "127.0.0.2:6379" {
		t.Errorf("with a host, Redis is %v", c.Redis)
	}
	if c, err := parse("", "redis://127.0.0.3:1"); err != nil || c.Redis == nil || c.Redis.Addr != "127.0.0.3:1" {
		t.Errorf("with a default Redis, got %+v and error %v", c, err)
	}
}

func TestARefusalNamesItsField(t *testing.T) {
	for fields, want := range map[string]string{
		`"max_concurrent": null`:                       "max_concurrent",
		`"max_concurrent": 0`:                          "max_concurrent",
		`"max_hold": 60`:                               "milliseconds",
		`"max_wait": 30001`:                            "max_wait",
		`"latency_target": 0.25`:                       "latency_target",
		`"lanes": [{"priority": 1}]`:                   "a lane needs groups or routes",
		`"lanes": [{"priority": 10, "routes": ["a"]}]`: "priority",
		`"breaker": {"statuses": [200]}`:               "statuses",
		`"identifier": "header"`:                       "header_name",
		`"strategy": "cluster"`:                        "strategy",
	} {
		if _, err := parse(fields, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", fields, err, want)
		}
	}
}
