package spec

import (
	"strings"
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

func TestMetricsCountDecisionsAndNameNoClient(t *testing.T) {
	gw := gatewaytest.Load(t,
		keyedAPI(hourly(3)+", namespace: metered, compound_identifier: [consumer, ip, header], header_name: X-Org"))
	before := gw.Scrape()
	gw.Send(5, "/a", "apikey: alice", fromIP("192.0.2.77"), "X-Org: acme-corp")
	after := gw.Scrape()

	for _, m := range []struct {
		name   string
		labels []string
		grows  float64
	}{
		{"decisions_total", []string{"namespace=metered", "outcome=allowed", "source=redis"}, 3},
		{"decisions_total", []string{"namespace=metered", "outcome=limited"}, 2},
		{"decision_duration_seconds_count", nil, 5},
		{"redis_calls_total", []string{"script=take"}, 5},
		{"redis_errors_total", nil, 0},
		{"panics_total", nil, 0},
	} {
		name := "rate_limiting_" + m.name
		if got := after.Sum(name, m.labels...) - before.Sum(name, m.labels...); got != m.grows {
			t.Errorf("%s%v grew by %v, want %v", name, m.labels, got, m.grows)
		}
	}
	for _, name := range []string{"redis_duration_seconds_count", "keys", "keys_max", "build_info"} {
		if after.Sum("rate_limiting_"+name) == 0 {
			t.Errorf("rate_limiting_%s is missing or 0", name)
		}
	}
	for _, identity := range []string{"alice", "org-1", "192.0.2.77", "acme-corp"} {
		if strings.Contains(string(after), identity) {
			t.Errorf("the metrics name the client as %q", identity)
		}
	}
}

func TestMetricsShowUnsyncedHits(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "stops Redis")
	gw := gatewaytest.Load(t, openAPI(hourly(100)+", namespace: metered, sync_rate: 0.5")).On(0)
	gw.Get("/a").Expect(200)
	gw.Redis.Kill()
	gw.Send(7, "/a")

	m := gw.Scrape()
	if got := m.Sum("rate_limiting_unsynced_hits", "namespace=metered"); got != 7 {
		t.Errorf("%v unsynced hits, want 7", got)
	}
	if m.Sum("rate_limiting_sync_age_seconds", "namespace=metered") == 0 ||
		m.Sum("rate_limiting_redis_errors_total") == 0 {
		t.Errorf("want a sync age and Redis errors above 0:\n%s", m)
	}
}
