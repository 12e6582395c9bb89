package spec

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func TestWhatEachAlgorithmAdmitsAtOnce(t *testing.T) {
	for _, tc := range []struct {
		fields string
		admits int
		wait   time.Duration // from the first request until there is room again
	}{
		{"window_type: sliding_log", 4, time.Hour},
		{"window_type: token_bucket", 4, 15 * time.Minute},
		{"window_type: token_bucket, burst_size: [2]", 2, 15 * time.Minute},
		{"window_type: token_bucket, burst_size: [7]", 7, 15 * time.Minute},
		{"window_type: leaky_bucket", 1, 15 * time.Minute},
	} {
		t.Run(tc.fields, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode string) {
				gw := gatewaytest.Load(t, openAPI(hourly(4)+", "+tc.fields+mode)).On(0)
				start := time.Now()
				gw.Get("/a").Expect(200, "RateLimit-Limit: 4", fmt.Sprint("RateLimit-Remaining: ", tc.admits-1))
				r := gw.ExpectAdmitted(tc.admits-1, "/a")
				r.ExpectBetween("Retry-After", int((tc.wait - time.Since(start)).Seconds()), int(tc.wait.Seconds())+1)
			})
		})
	}
}

func TestEachAlgorithmCountsOnceAcrossNodesOnACluster(t *testing.T) {
	inParallel(t)
	gatewaytest.SkipOnCompose(t, "starts its own Redis")
	seed := redistest.NewCluster(t, redistest.Options{}, false).Primaries[0].Addr()
	for fields, admits := range map[string]int{
		"window_type: sliding_log":                   4,
		"window_type: token_bucket, burst_size: [6]": 6,
		"window_type: leaky_bucket":                  1,
		"window_type: fixed, calendar: true":         4,
	} {
		t.Run(fields, func(t *testing.T) {
			gw := gatewaytest.Load(
				t,
				keyedAPI(
					"limit: [4], window_size: [2592000], "+fields+", redis: {timeout: 20000, "+
						"cluster_addresses: ['"+seed+"']}",
				),
			)
			for _, key := range []string{"apikey: alice", "apikey: bob", "apikey: pam"} {
				expectQuota(t, gw, admits, get("/a", key))
			}
		})
	}
}

func TestATokenBucketBatchesWithinTheOvershoot(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, openAPI(
		"limit: [1000], window_size: [31536000], window_type: token_bucket, burst_size: [100], "+
			"sync_rate: 0.5"+byClientHeader+patientRedis,
	))
	warmUpBatching(gw)
	// A node's first request for a key always asks Redis.
	admitted := gw.Send(2, busyClient.Path, busyClient.Headers...)[200]
	before := localAdmissions(gw)

	got := gw.Flood(400, 50, busyClient)
	admitted += got[200]
	local := localAdmissions(gw) - before
	t.Logf("%d admitted, %.0f of them from memory", admitted, local)
	if admitted < 100 || admitted > 105 || got[200]+got[429] != 400 || local == 0 {
		t.Errorf("statuses %v: want 100 to 105 admitted in all, some from memory, and the rest refused", got)
	}
}

func TestASlidingLogForgetsRefusedRequests(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		config := func(limit int) string {
			return openAPI(hourly(limit) + ", window_type: sliding_log, disable_penalty: false" + mode)
		}
		gw := gatewaytest.Load(t, config(2))
		expectStatuses(t, gw.On(0).Send(10, "/a"), harness.Tally{200: 2, 429: 8})
		gw.Load(config(5))
		gw.On(0).ExpectAdmitted(3, "/a")
	})
}

func TestASlidingLogsLimitIsBounded(t *testing.T) {
	largest := openAPI(hourly(10000) + ", window_type: sliding_log")
	tooLarge := openAPI(hourly(10001) + ", window_type: sliding_log")
	gw := gatewaytest.Load(t, largest)
	gw.Get("/a").Expect(200, "RateLimit-Remaining: 9999")

	if output, ok := ratelimitctlOn(t, "check", tooLarge); ok || !strings.Contains(output, "10000") {
		t.Errorf("want check to name the largest limit, got %s", output)
	}
	if harness.Selected() == harness.StandIn {
		return // it does not check values
	}
	if err := gw.Stack.Load(tooLarge); err == nil || !strings.Contains(err.Error(), "10000") {
		t.Errorf("want Kong to name the largest limit, got %v", err)
	}
}

func TestAGroupHasItsOwnAlgorithmAndBurst(t *testing.T) {
	gw := gatewaytest.Load(
		t,
		keyedAPI(
			hourly(2)+", group_limits: [{group: premium, window_type: token_bucket, burst_size: [5], "+hourly(2)+"}]",
		),
	)
	gw.ExpectAdmitted(2, "/a", "apikey: alice")
	gw.ExpectAdmitted(5, "/a", "apikey: pam")
}

func TestCalendarWindowsEndWithTheMonthAndTheYear(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, openAPI(
			"limit: [2, 9], window_size: [2592000, 31536000], window_type: fixed, calendar: true, "+
				"header_styles: [epoch]"+mode,
		)).On(0)
		year, month, _ := time.Now().UTC().Date()
		nextMonth, nextYear := time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC), time.Date(year+1, 1, 1, 0, 0, 0, 0,
			time.UTC)
		r := gw.ExpectAdmitted(2, "/a").Expect(429,
			fmt.Sprint("X-RateLimit-Reset-2592000: ", nextMonth.Unix()),
			fmt.Sprint("X-RateLimit-Reset-31536000: ", nextYear.Unix()))
		expectSecondsUntil(t, r, "Retry-After", nextMonth)
	})
}

func TestEveryAlgorithmAdmitsAfterExactlyRetryAfter(t *testing.T) {
	inParallel(t)
	config := "services:\n  - url: http://upstream:8080\n    routes:\n"
	var paths []string
	for _, windowType := range []string{"sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket"} {
		for mode, fields := range map[string]string{"local": "strategy: local", "synchronous": "sync_rate: 0",
			"batched": "sync_rate: 0.2, max_overshoot: 1"} {
			name := windowType + "-" + mode
			paths = append(paths, "/"+name)
			config += fmt.Sprintf("      - {name: %s, paths: [/%[1]s], plugins: [{name: rate-limiting-go, config: "+
				"{limit: [3], window_size: [4], window_type: %s, %s}}]}\n", name, windowType, fields)
		}
	}
	node := gatewaytest.Load(t, config).Nodes[0]

	// Each path is refused and then retried twice over: from a full counter, and from a steady one.
	outcomes := make(chan error)
	for _, path := range paths {
		go func() { outcomes <- retryWhenTold(node, path, 2) }()
	}
	for range paths {
		if err := <-outcomes; err != nil {
			t.Error(err)
		}
	}
}

func retryWhenTold(node *harness.Node, path string, rounds int) error {
	for range rounds {
		r := node.Get(path)
		for tries := 0; r.Status == 200 && tries < 100; tries++ {
			r = node.Get(path)
		}
		wait := r.Int("Retry-After")
		if r.Status != 429 || wait < 1 || wait > 6 {
			return fmt.Errorf("%s: want a refusal with a short Retry-After, got %v", path, r)
		}
		time.Sleep(time.Duration(wait) * time.Second)
		r = node.Get(path)
		if r.Status != 200 {
			return fmt.Errorf("%s: after waiting %d s as told: %v", path, wait, r)
		}
	}
	return nil
}
