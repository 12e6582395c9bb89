package spec

import (
	"fmt"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestARefusalChargesNoWindow(t *testing.T) {
	for _, windowType := range []string{"sliding", "fixed"} {
		t.Run(windowType, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode string) {
				config := func(limits string) string {
					return openAPI(
						"window_size: [3600, 86400], limit: " + limits + ", window_type: " + windowType + mode,
					)
				}
				gw := gatewaytest.Load(t, config("[2, 5]")).On(0)
				gw.ExpectAdmitted(2, "/a")
				gw.Get("/a").Expect(429, "X-RateLimit-Remaining-Hour: 0", "X-RateLimit-Remaining-Day: 3")

				gw.Load(config("[9, 5]")) // editing a limit keeps its count
				gw.ExpectAdmitted(3, "/a")
				gw.Get("/a").Expect(429, "X-RateLimit-Remaining-Hour: 4", "X-RateLimit-Remaining-Day: 0")
			})
		})
	}
}

func TestPenalty(t *testing.T) {
	for _, tc := range []struct {
		name, fields string
		charged      int // of three refusals
	}{
		{"off by default", "", 0},
		{"counts refusals", ", disable_penalty: false", 3},
		{"not in fixed windows", ", disable_penalty: false, window_type: fixed", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode string) {
				gw := gatewaytest.Load(t, openAPI(hourly(2)+tc.fields+mode)).On(0)
				gw.Send(2+3, "/a")
				gw.Load(openAPI(hourly(9) + tc.fields + mode))
				gw.ExpectAdmitted(9-2-tc.charged, "/a")
			})
		})
	}
}

func TestOnlyASlidingWindowRemembersTheLast(t *testing.T) {
	inParallel(t)
	const size, limit = 2 * time.Second, 100
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, fmt.Sprintf(`
services:
  - name: api
    url: http://upstream:8080
    routes:
      - {name: sliding, paths: [/sliding], plugins: [{name: rate-limiting-go, config: {%[1]s}}]}
      - {name: fixed, paths: [/fixed], plugins: [{name: rate-limiting-go, config: {%[1]s, window_type: fixed}}]}
`, "limit: [100], window_size: [2]"+mode)).On(0)

		// A busy machine can push a request out of its window. Then the attempt says nothing, and
		// is repeated from another address.
		attempt := 0
		gw.Eventually("an attempt keeps to its two windows", func() bool {
			attempt++
			client := fromIP(fmt.Sprint("192.0.2.", attempt))
			harness.AvoidEdge(size, size/4)
			edge := time.Now().Truncate(size).Add(size)
			gw.Send(10, "/sliding", client)
			gw.Send(10, "/fixed", client)
			if time.Now().After(edge) {
				return false
			}
			time.Sleep(time.Until(edge.Add(size / 4)))
			sliding, fixed := gw.Get("/sliding", client), gw.Get("/fixed", client)
			elapsed := time.Since(edge)
			if elapsed > size*3/4 {
				return false
			}
			fixed.Expect(200, fmt.Sprint("RateLimit-Remaining: ", limit-1))
			// The ten weighed at most 7.5, and at least what they weigh now, both rounded down.
			sliding.Expect(200).ExpectBetween("RateLimit-Remaining", limit-1-7, limit-1-int(10*(size-elapsed)/size))
			return true
		})
	})
}
