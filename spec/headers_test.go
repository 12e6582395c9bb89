package spec

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness/gatewaytest"
)

func nextHour() time.Time { return time.Now().Truncate(time.Hour).Add(time.Hour) }

// expectSecondsUntil checks that a header is the time up to moment, in seconds rounded up, as it
// was at some instant of the request.
func expectSecondsUntil(t *testing.T, r gatewaytest.Response, header string, moment time.Time) {
	t.Helper()
	// A batching node tells the time by Redis's last reply, so it is behind by that reply's journey.
	const lag = 500 * time.Millisecond
	most := moment.Sub(r.Sent)
	r.ExpectBetween(header, int(math.Ceil((most - r.Took).Seconds())), int(math.Ceil((most + lag).Seconds())))
}

func TestHeadersOfAnAdmissionAndARefusal(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, openAPI(hourly(5)+", window_type: fixed"+mode)).On(0)

		for left := 4; left >= 0; left-- {
			r := gw.Get("/a").Expect(200,
				"RateLimit-Limit: 5", fmt.Sprint("RateLimit-Remaining: ", left),
				"X-RateLimit-Limit-Hour: 5", fmt.Sprint("X-RateLimit-Remaining-Hour: ", left),
				"Retry-After:", "X-RateLimit-Limit:", "RateLimit-Policy:")
			expectSecondsUntil(t, r, "RateLimit-Reset", nextHour())
		}

		r := gw.Get("/a").Expect(429,
			"RateLimit-Limit: 5", "RateLimit-Remaining: 0", "X-RateLimit-Limit-Hour: 5",
			"X-RateLimit-Remaining-Hour: 0",
			"X-RateLimit-Limit: 5", "X-RateLimit-Remaining: 0", fmt.Sprint("X-RateLimit-Reset: ", nextHour().Unix()))
		expectSecondsUntil(t, r, "RateLimit-Reset", nextHour())
		expectSecondsUntil(t, r, "Retry-After", nextHour())
		expectMessage(t, r, "API rate limit exceeded")
	})
}

func expectMessage(t *testing.T, r gatewaytest.Response, want string) {
	t.Helper()
	var body map[string]string
	err := json.Unmarshal([]byte(r.Body), &body)
	if err != nil || body["message"] != want || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		t.Errorf("want the JSON message %q, got %v", want, r.Response)
	}
}

func TestEachWindowHasItsOwnHeaders(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(`
      limit: [10, 20, 30, 40, 50, 60, 1000000000000], window_size: [1, 60, 90, 3600, 86400, 2592000, 31536000]`))
	r := gw.Get("/a")
	for name, limit := range map[string]int{"Second": 10, "Minute": 20, "90": 30, "Hour": 40, "Day": 50,
		"Month": 60, "Year": 1e12} {
		r.Expect(200, fmt.Sprintf("X-RateLimit-Limit-%s: %d", name, limit),
			fmt.Sprintf("X-RateLimit-Remaining-%s: %d", name, limit-1))
	}
}

func TestUnsuffixedHeadersDescribeTheWindowWithLeastLeft(t *testing.T) {
	endOfDay := func() time.Time { return time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour) }
	for _, tc := range []struct {
		name, limits string
		reset        func() time.Time
	}{
		{"the shorter", "[3, 9]", nextHour},
		{"the longer", "[9, 3]", endOfDay},
		{"the longer on a tie", "[3, 3]", endOfDay},
	} {
		t.Run(tc.name, func(t *testing.T) {
			gw := gatewaytest.Load(t, openAPI("window_type: fixed, window_size: [3600, 86400], limit: "+tc.limits))
			expectSecondsUntil(t, gw.Get("/a").Expect(200, "RateLimit-Limit: 3", "RateLimit-Remaining: 2"),
				"RateLimit-Reset", tc.reset())
		})
	}
}

func TestWaitingRetryAfterIsEnough(t *testing.T) {
	inParallel(t)
	for _, windowType := range []string{"sliding", "fixed"} {
		t.Run(windowType, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode string) {
				gw := gatewaytest.Load(t, openAPI("limit: [2], window_size: [1], window_type: "+windowType+mode)).On(0)
				var r gatewaytest.Response
				gw.Eventually("a request is refused", func() bool { r = gw.Get("/a"); return r.Status == 429 })
				time.Sleep(time.Duration(r.ExpectBetween("Retry-After", 1, 2).Int("Retry-After")) * time.Second)
				gw.Get("/a").Expect(200)
			})
		})
	}
}

func TestRetryAfterOfASlidingWindowReachesIntoTheNext(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		// This hour's 4 units make room for one as the next begins, and for two a quarter into it.
		r := gatewaytest.Load(t, openAPI(hourly(100)+mode+", rules: [{name: double, cost: 2, "+hourly(4)+"}]")).
			On(0).
			ExpectAdmitted(2, "/a")
		expectSecondsUntil(t, r, "Retry-After", nextHour().Add(15*time.Minute))
	})
}

func TestRetryAfterWaitsForEveryFullWindow(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI("limit: [1, 1, 9], window_size: [60, 3600, 86400], window_type: fixed"))
	expectSecondsUntil(t, gw.ExpectAdmitted(1, "/a"), "Retry-After", nextHour())
}

func TestJitterIsAddedToRetryAfterOnly(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(1)+", window_type: fixed, retry_after_jitter_max: 20"))
	gw.Get("/a").Expect(200)
	seen := map[int]bool{}
	for range 40 {
		r := gw.Get("/a").Expect(429)
		expectSecondsUntil(t, r, "RateLimit-Reset", nextHour())
		reset := r.Int("RateLimit-Reset")
		seen[r.ExpectBetween("Retry-After", reset, reset+20).Int("Retry-After")-reset] = true
	}
	if len(seen) < 5 {
		t.Errorf("40 refusals had only these jitters: %v", seen)
	}
}

func TestHiddenHeadersLeaveOnlyRetryAfter(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(1)+", hide_client_headers: true, header_styles: [kong, epoch, ietf]"))
	admitted, refused := gw.Get("/a").Expect(200), gw.Get("/a").Expect(429).ExpectBetween("Retry-After", 1, 7200)
	for _, r := range []gatewaytest.Response{admitted, refused} {
		for name := range r.Header {
			if strings.Contains(strings.ToLower(name), "ratelimit") {
				t.Errorf("a %d carries %s", r.Status, name)
			}
		}
	}
}

func TestErrorCodeAndMessage(t *testing.T) {
	const message = "Zu \"viele\" Anfragen \\ <b>100%s</b>\n€"
	gw := gatewaytest.Load(t, openAPI(hourly(1)+", error_code: 420, error_message: "+strconv.Quote(message)))
	gw.Get("/a").Expect(200)
	expectMessage(t, gw.Get("/a").Expect(420, "RateLimit-Remaining: 0").ExpectBetween("Retry-After", 1, 7200), message)
}
