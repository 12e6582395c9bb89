package spec

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// example returns a file of kong/examples. Only addresses and paths are ever replaced, given as
// pairs of the file's text and the test's.
func example(t *testing.T, name string, places ...string) string {
	t.Helper()
	text := gatewaytest.File(t, "kong/examples/"+name)
	for i := 0; i < len(places); i += 2 {
		if !strings.Contains(text, places[i]) {
			t.Fatalf("%s does not mention %q", name, places[i])
		}
	}
	return strings.NewReplacer(places...).Replace(text)
}

// withinAMinute keeps what follows inside one minute's window, with ample time for so many requests.
func withinAMinute(requests int) {
	harness.AvoidEdge(time.Minute, 5*time.Second+time.Duration(requests)*20*time.Millisecond)
}

// startTrusting starts two nodes whose plugin servers trust a new certificate.
func startTrusting(t *testing.T) (*gatewaytest.Gateway, *redistest.Certificate) {
	t.Helper()
	cert, err := redistest.NewCertificate(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return gatewaytest.Start(t, harness.Options{Nodes: 2, ServerEnv: []string{"SSL_CERT_FILE=" + cert.File}}), cert
}

// serve runs a program until the test ends, and waits for it to answer HTTP at addr.
func serve(t *testing.T, gw *gatewaytest.Gateway, addr, program string, args ...string) *harness.Node {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	redistest.DieWithParent(cmd)
	gw.Must(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it

	server := &harness.Node{URL: "http://" + addr}
	gw.Eventually(program+" listens", func() bool { return server.Get("/").Err == nil })
	return server
}

func TestEveryExampleIsIndexedAndPassesTheOfflineCheck(t *testing.T) {
	root, err := harness.Root()
	if err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(filepath.Join(root, "kong/examples"))
	if err != nil {
		t.Fatal(err)
	}
	index := gatewaytest.File(t, "docs/policies.md")
	for _, entry := range entries {
		if !strings.Contains(index, "kong/examples/"+entry.Name()) {
			t.Errorf("docs/policies.md does not list %s", entry.Name())
		}
		file := entry.Name()
		if entry.IsDir() {
			file += "/kong.yml"
		}
		if output, ok := ratelimitctlOn(t, "check", example(t, file)); !ok {
			t.Errorf("%s:\n%s", file, output)
		}
	}
}

func TestExamplePaymentsBatched(t *testing.T) {
	inParallel(t)
	gw, cert := startTrusting(t)
	redis := redistest.New(t, redistest.Options{Cert: cert})
	gw.Load(example(t, "payments-batched.yml", "redis.internal", "127.0.0.1", "6379", fmt.Sprint(redis.Port)))
	gw.Eventually("the nodes decide from memory", func() bool {
		gw.Get("/payments", "apikey: bob-key").Expect(200)
		return gw.Metric("rate_limiting_decisions_total", "namespace=payments:v2", "source=local") > 10
	})

	withinAMinute(1100)
	got := gw.Flood(1100, 8, get("/payments", "apikey: alice-key"))
	if got[200] < 1000 || got[200] > 1050 || got[200]+got[429] != 1100 {
		t.Errorf("statuses %v, want 1000 to 1050 admitted and the rest refused", got)
	}
	gw.Get("/payments", "apikey: bob-key").Expect(200)
	if keys := redis.Client().Keys(t.Context(), "*consumer*payments*v2*").Val(); len(keys) != 2 {
		t.Errorf("Redis has the counters %q, want one for each consumer", keys)
	}
}

func TestExamplePaymentsCluster(t *testing.T) {
	inParallel(t)
	gw, cert := startTrusting(t)
	shards := redistest.NewCluster(t, redistest.Options{Cert: cert}, false).Primaries
	gw.Load(
		example(
			t,
			"payments-cluster.yml",
			"r0:6379",
			shards[0].Addr(),
			"r1:6379",
			shards[1].Addr(),
			"r2:6379",
			shards[2].Addr(),
		),
	)

	withinAMinute(220)
	expectQuota(t, gw, 100, post("/payments", "apikey: alice-key"))
	expectQuota(t, gw, 100, post("/payments", "apikey: bob-key"))
	var keys []string
	for _, shard := range shards {
		keys = append(keys, shard.Client().Keys(t.Context(), "*:db1:*consumer*").Val()...)
	}
	if len(keys) != 2 {
		t.Errorf("the Cluster has the counters %q, want one for each consumer", keys)
	}
}

func TestExampleTwoWindows(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, example(t, "two-windows.yml"))
	withinAMinute(70)
	expectQuota(t, gw, 60, get("/accounts", "apikey: alice-key"))
	gw.Get("/accounts", "apikey: alice-key").Expect(429,
		"X-RateLimit-Remaining-Minute: 0", "X-RateLimit-Limit-Hour: 500", "X-RateLimit-Remaining-Hour: 440")
}

func TestExampleOpenBanking(t *testing.T) {
	inParallel(t)
	acme := bearer("acme-pay", "acme-pay-example-secret", claims{"client_id": "acme-app"})
	big := bearer("big-psp", "big-psp-example-secret", claims{"client_id": "big-app"})
	const payments, funds, organisation = "/pisp/domestic-payments", "/cbpii/funds-confirmations",
		"x-fapi-financial-id: "
	load := func(t *testing.T, requests int) (*gatewaytest.Gateway, auditFile) {
		log := newAuditFile()
		gw := gatewaytest.Load(t, example(t, "open-banking.yml", "/var/log/kong/requests.log", log.path()))
		withinAMinute(requests)
		return gw, log
	}

	t.Run("payments", func(t *testing.T) {
		gw, log := load(t, 420)
		reset := time.Now().Truncate(time.Minute).Add(time.Minute).Unix()
		gw.Do(post(funds, acme, organisation+"org-acme")).Expect(200,
			"X-RateLimit-Limit-60: 100", "X-RateLimit-Remaining-60: 99", fmt.Sprint("X-RateLimit-Reset-60: ", reset))
		expectQuota(t, gw, 99, post(payments, acme, organisation+"org-acme"))
		for _, r := range log.await(t, gw, 10) {
			if r.Identity != "org-acme" || r.Method != http.MethodPost || r.Path != payments || r.Count != 100 ||
				r.Reset != reset {
				t.Fatalf("record %+v", r)
			}
		}

		gw.Do(post(payments, acme, organisation+"org-big")).Expect(403)
		gw.Do(post(payments, acme, organisation+"org-acme-ireland")).Expect(200)
		expectQuota(t, gw, 300, post(payments, big, organisation+"org-big"))
	})
	t.Run("accounts", func(t *testing.T) {
		gw, _ := load(t, 70)
		expectQuota(t, gw, 60, get("/aisp/accounts", acme))
		gw.Get("/aisp/accounts", bearer("acme-pay", "acme-pay-example-secret", claims{"client_id": "other-app"})).
			Expect(200, "X-RateLimit-Remaining-60: 59", "X-RateLimit-Remaining-3600: 499")
		gw.Get("/aisp/accounts", bearer("acme-pay", "acme-pay-example-secret", nil)).Expect(403)
	})
	t.Run("sandbox", func(t *testing.T) {
		gw, log := load(t, 810)
		expectStatuses(t, gw.Flood(502, 8, post("/sandbox/pisp", acme)), harness.Tally{200: 502})
		expectStatuses(t, gw.Flood(303, 8, get("/sandbox/aisp", acme)), harness.Tally{200: 303})
		overLimit := map[int64]int{}
		for _, r := range log.await(t, gw, 5) {
			overLimit[r.Limit]++
		}
		if want := map[int64]int{500: 2, 300: 3}; !maps.Equal(overLimit, want) {
			t.Errorf("records by limit: %v, want %v", overLimit, want)
		}
	})
}

func TestExampleAbuseControl(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Start(t, harness.Options{
		Config: example(
			t,
			"abuse-control.yml",
		),
		Redis:      true,
		TrustedIPs: "127.0.0.1",
		KongEnv:    []string{"BYPASS_SECRET=open-sesame"},
	})
	const browser = "User-Agent: Mozilla/5.0"
	home, away := fromIP("192.0.2.1"), fromIP("192.0.2.2")
	user := func(sub, client string) string {
		return bearer("login", "login-example-secret", claims{"sub": sub, "client_id": client})
	}
	ann := user("ann", "web")

	withinAMinute(150)
	gw.Get("/api", ann, home, "User-Agent: sqlmap/1.8").Expect(403)
	expectQuota(t, gw, 30, get("/api", ann, home, browser))
	gw.Get("/api", ann, away, browser).Expect(429)
	expectQuota(t, gw, 30, get("/api", user("ann", "mobile"), home, browser))
	expectQuota(t, gw, 30, get("/api", user("ben", "web"), home, browser))
	expectQuota(t, gw, 10, get("/api", user("cat", "web"), home, browser)) // all that the address has left
	expectQuota(t, gw, 20, get("/api", user("cat", "web"), away, browser))

	gw.Get("/health", home).Expect(200, "RateLimit-Limit:")
	gw.Get("/api", ann, fromIP("10.20.3.4"), browser).Expect(200, "RateLimit-Limit:")
	gw.Get("/api", ann, home, browser, "X-Internal-Caller: open-sesame").Expect(200, "RateLimit-Limit:")
	gw.Get("/api", bearer("batch-jobs", "batch-jobs-example-secret", nil), home, browser).Expect(200,
		"RateLimit-Limit:")
}

func TestExampleTokenTiers(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, example(t, "token-tiers.yml"))
	gold := bearer("login", "login-example-secret", claims{"sub": "ann", "tier": "gold"})
	plain := bearer("login", "login-example-secret", claims{"sub": "ben"})
	withinAMinute(130)
	gw.Get("/api?op=report&pages=30", gold).Expect(200, "X-RateLimit-Remaining-Hour: 20")
	for _, pages := range []string{"21", "0", "many"} {
		gw.Get("/api?op=report&pages="+pages, gold).Expect(429)
	}
	expectQuota(t, gw, 99, get("/api", gold))
	expectQuota(t, gw, 5, get("/api", plain))
}

func TestExampleAuditLog(t *testing.T) {
	log := newAuditFile()
	gw := gatewaytest.Load(t, example(t, "audit-log.yml", "/var/log/kong/audit.log", log.path()))
	refusal := gw.ExpectAdmitted(5, "/orders?apikey=alice-key", "apikey: alice-key")

	if r := log.await(t, gw, 1)[0]; r.RequestID != refusal.Header.Get("X-Kong-Request-Id") || r.Consumer != "alice" {
		t.Errorf("record %+v", r)
	}
	for line := range strings.Lines(log.text(gw)) {
		entry := decodeJSON[map[string]any](line)
		delete(entry, "rate_limiting")
		if len(entry) > 0 || strings.Contains(line, "alice-key") {
			t.Errorf("a line holds more than the record: %s", line)
		}
	}
}

func TestExampleSecondCounter(t *testing.T) {
	gatewaytest.SkipOnCompose(t, "starts its own upstream")
	addr := fmt.Sprint("127.0.0.1:", redistest.FreePort())
	gw := gatewaytest.Load(t, example(t, "second-counter/kong.yml", "127.0.0.1:8080", addr))
	service, err := harness.Build("kong/examples/second-counter")
	gw.Must(err)
	serve(t, gw, addr, service, "-listen", addr, "-redis", gw.RedisAddr)
	harness.AvoidEdge(time.Hour, 20*time.Second) // the build may have been slow
	pay := func(cents int, headers ...string) gatewaytest.Response {
		return gw.Do(
			harness.Request{
				Method:  "POST",
				Path:    "/payments",
				Headers: headers,
				Body:    fmt.Sprintf(`{"cents": %d}`, cents),
			},
		)
	}
	const alice, bob = "apikey: alice-key", "apikey: bob-key"

	pay(60000, alice).Expect(200, "RateLimit-Remaining: 99")
	r := pay(60000, alice, "X-Consumer-ID: somebody-else").Expect(429, "RateLimit-Remaining: 98")
	expectSecondsUntil(t, r, "Retry-After", time.Now().Truncate(24*time.Hour).Add(24*time.Hour))
	pay(40000, alice).Expect(200)
	pay(60000, bob).Expect(200)

	gw.Redis.Kill()
	pay(1, bob).Expect(503)
}
