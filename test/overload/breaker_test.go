package overload

import (
	"net/http"
	"testing"
	"time"
)

func TestAFailingUpstreamIsSparedAndGetsItsTrafficBack(t *testing.T) {
	const (
		breaks = 3 * time.Second
		mends  = 11 * time.Second
		whole  = mends + 7*time.Second // the default probe_interval and ramp, and a second
		end    = whole + 4*time.Second
	)
	p := newPool(4*workers, work)
	gw := start(t, p, api("max_concurrent: 1000")) // so that only the breaker sheds
	time.AfterFunc(breaks, func() { p.failing.Store(true) })
	time.AfterFunc(mends, func() { p.failing.Store(false) })
	all := offer(gw, stream{"/bulk", p.capacity() / 2, 0, end})

	var percents []float64
	for at := time.Duration(0); at < end; at += time.Second {
		second := all.between(at, at+time.Second)
		percent := 100 * float64(len(second.admitted())) / float64(len(second))
		percents = append(percents, percent)
		if breaks < at && at < mends && percent >= 5 {
			t.Errorf("%v into the failure the upstream got %.1f%% of the traffic, want under 5%%", at-breaks, percent)
		}
	}
	var lastRefusal time.Duration
	for _, s := range all {
		if s.status != http.StatusOK {
			lastRefusal = max(lastRefusal, s.at)
		}
	}
	t.Logf("percent of traffic that reached the upstream, each second: %.1f", percents)
	t.Logf("the last refusal came %.1f s after it mended", (lastRefusal - mends).Seconds())
	if lastRefusal >= whole {
		t.Errorf("requests were still refused %v after the upstream mended", lastRefusal-mends)
	}
}
