package spec

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// An auditRecord is what a logging plugin delivers under rate_limiting.
type auditRecord struct {
	Time                           time.Time
	RequestID                      string `json:"request_id"`
	Outcome, Reason, Namespace     string
	Identifier, Identity, Consumer string
	Method, Path, Rule, Group      string
	WindowType                     string `json:"window_type"`
	Window, Limit, Count, Reset    int64
	RetryAfter                     int `json:"retry_after"`
	Ban                            string
	Source, Redis                  string
}

// awaitRecords waits until a log of JSON lines holds count records, and fails if it holds more.
func awaitRecords(t *testing.T, gw *gatewaytest.Gateway, count int, log func() string) (records []auditRecord) {
	t.Helper()
	type entry struct {
		Record *auditRecord `json:"rate_limiting"`
	}
	gw.Eventually(fmt.Sprintf("the log has %d audit records", count), func() bool {
		records = nil
		for line := range strings.Lines(log()) {
			if !strings.HasSuffix(line, "\n") {
				break // it is still being written
			}
			if r := decodeJSON[entry](line).Record; r != nil {
				records = append(records, *r)
			}
		}
		return len(records) >= count
	})
	if len(records) > count {
		t.Fatalf("want %d audit records, got %+v", count, records)
	}
	return records
}

// An auditFile is the name of a file for file-log that no other test uses.
type auditFile string

func newAuditFile() auditFile { return auditFile(rand.Text() + ".log") }

func (f auditFile) path() string { return "${DIR}/" + string(f) }

// addedTo adds a global file-log to a config from openAPI or its like.
func (f auditFile) addedTo(config string) string {
	return strings.Replace(config, "\nplugins:\n",
		"\nplugins:\n  - {name: file-log, config: {path: '"+f.path()+"'}}\n", 1)
}

func (f auditFile) text(gw *gatewaytest.Gateway) string {
	text, _ := os.ReadFile(filepath.Join(gw.Dir, string(f))) // missing until the first request is logged
	return string(text)
}

func (f auditFile) await(t *testing.T, gw *gatewaytest.Gateway, count int) []auditRecord {
	t.Helper()
	return awaitRecords(t, gw, count, func() string { return f.text(gw) })
}

const auditedLimits = `limit: [9], window_size: [3600], namespace: audited, counter_key: consumer.username,
      group_limits: [{group: premium, limit: [8], window_size: [3600]}],
      rules: [{name: writes, methods: [POST], counter_key: consumer.username, limit: [5], window_size: [3600],
        window_type: fixed, cost: 2}]`

// expectWholeRecord has a rule of auditedLimits refuse a request, and checks every field of its record.
func expectWholeRecord(t *testing.T, gw *gatewaytest.Gateway, log func() string) {
	t.Helper()
	write := post("/a//x/../orders?secret=1", "apikey: pam")
	gw.Do(write).Expect(200)
	gw.Do(write).Expect(200)
	refusal := gw.Do(write).Expect(429)

	got := awaitRecords(t, gw, 1, log)[0]
	if got.Time.Before(refusal.Sent.Truncate(time.Millisecond)) || got.Time.After(refusal.Sent.Add(refusal.Took)) {
		t.Errorf("the record's time %v is not during the request sent at %v", got.Time, refusal.Sent)
	}
	want := auditRecord{
		Time:       got.Time,
		RequestID:  refusal.Header.Get("X-Kong-Request-Id"),
		Outcome:    "limited",
		Reason:     "limited",
		Namespace:  "audited",
		Identifier: "username",
		Identity:   "pam",
		Consumer:   "pam",
		Method:     "POST",
		Path:       "/a/orders",
		Rule:       "writes",
		Group:      "premium",
		WindowType: "fixed",
		Window:     3600,
		Limit:      5,
		Count:      4,
		Reset:      nextHour().Unix(),
		RetryAfter: refusal.Int("Retry-After"),
		Source:     "redis",
		Redis:      "in_use",
	}
	if got != want {
		t.Errorf("record\n got %+v\nwant %+v", got, want)
	}
}

func TestFileLogDeliversTheAuditRecord(t *testing.T) {
	log := newAuditFile()
	gw := gatewaytest.Load(t, log.addedTo(keyedAPI(auditedLimits)))
	expectWholeRecord(t, gw, func() string { return log.text(gw) })
}

func TestHTTPLogDeliversTheAuditRecord(t *testing.T) {
	gatewaytest.NeedKong(t)
	var mu sync.Mutex
	var lines strings.Builder
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails to decode below
		mu.Lock()
		defer mu.Unlock()
		lines.WriteString(string(body) + "\n")
	}))
	defer collector.Close()

	// On the service, so that Kong has nothing more to deliver once the collector has gone.
	httpLog := fmt.Sprintf("  - {name: http-log, service: first, config: {http_endpoint: %q}}\n", collector.URL)
	gw := gatewaytest.Load(t, openAPI(auditedLimits)+httpLog+"  - {name: key-auth}\n"+customers)
	log := func() string {
		mu.Lock()
		defer mu.Unlock()
		return lines.String()
	}
	expectWholeRecord(t, gw, log)
	gw.Eventually("all three requests are logged", func() bool { return strings.Count(log(), "\n") == 3 })
}

func TestAuditRecordShowsOnlyAVerifiedHeader(t *testing.T) {
	for verify, shown := range map[string]bool{"true": true, "false": false} {
		t.Run("verify_header "+verify, func(t *testing.T) {
			log := newAuditFile()
			gw := gatewaytest.Load(t,
				log.addedTo(keyedAPI(hourly(1)+", identifier: header, header_name: X-Org, verify_header: "+verify)))
			gw.ExpectAdmitted(1, "/a", "apikey: alice", "X-Org: org-1")
			if r := log.await(t, gw, 1)[0]; r.Identity == "" || strings.Contains(r.Identity, "org-1") != shown {
				t.Errorf("record %+v", r)
			}
		})
	}
}

func TestAPathThatIsNotUTF8IsLimitedAndRecorded(t *testing.T) {
	log := newAuditFile()
	gw := gatewaytest.Start(t, harness.Options{
		Config:  log.addedTo(openAPI(hourly(9) + ", rules: [{name: files, path_prefix: /a/files, " + hourly(1) + "}]")),
		KongEnv: []string{"KONG_ROUTER_FLAVOR=traditional"}, // Kong's other routers answer such a path with 404
	})
	gw.ExpectAdmitted(1, "/a/files/%FF")
	if r := log.await(t, gw, 1)[0]; r.Rule != "files" || r.Path != "/a/files/\uFFFD" {
		t.Errorf("record %+v", r)
	}
}

func TestAuditRecordSaysWhyAndWhetherRedisWasInUse(t *testing.T) {
	for _, tc := range []struct {
		name, fields           string
		stopRedis              bool
		status                 int
		outcome, reason, redis string
	}{
		{"local", "strategy: local", false, 429, "limited", "limited", "not_used"},
		{"batched", "sync_rate: 0.5", false, 429, "limited", "limited", "in_use"},
		{"fallback", "", true, 429, "limited", "limited", "unreachable"},
		{"fail closed", "fault_tolerant: false", true, 503, "unavailable", "unavailable", "unreachable"},
		{"dry run", "dry_run: true", false, 200, "dry_run", "limited", "in_use"},
		{
			"dry run failing closed", "dry_run: true, fault_tolerant: false", true, 200, "dry_run", "unavailable",
			"unreachable",
		},
		{"no identity", "on_missing_identifier: reject", false, 403, "forbidden", "forbidden", "not_used"},
		{
			"dry run with no identity", "dry_run: true, on_missing_identifier: reject", false, 200, "dry_run",
			"forbidden", "not_used",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			log := newAuditFile()
			gw := gatewaytest.Load(t, log.addedTo(openAPI(hourly(1)+", identifier: header, header_name: X-Org, "+
				""+tc.fields))).
				On(0)
			gw.Get("/a", "X-Org: 1").Expect(200)
			if tc.stopRedis {
				gw.Redis.Kill()
			}
			second := get("/a", "X-Org: 1")
			if tc.reason == "forbidden" {
				second.Headers = nil
			}
			gw.Do(second).Expect(tc.status)
			if r := log.await(t, gw, 1)[0]; r.Outcome != tc.outcome || r.Reason != tc.reason || r.Redis != tc.redis {
				t.Errorf("record %+v, want %s, %s and %s", r, tc.outcome, tc.reason, tc.redis)
			}
		})
	}
}
