package overload

import (
	"sync"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

const permits, clients = 50, 500

// fifty has three routes that share the permits. On /hasty Kong gives up before the upstream answers.
// Only those of /doomed expire within the test, so that no leak hides behind an expiry.
const fifty = `
services:
  - {name: pool, url: "http://upstream:8080", routes: [{name: bulk, paths: [/bulk]}, {name: doomed, paths: [/doomed]}]}
  - {name: hasty, url: "http://upstream:8080", read_timeout: 100, retries: 0, routes: [{name: hasty, paths: [/hasty]}]}
plugins:
  - name: backpressure-go
    config: {namespace: pool, max_concurrent: 50, max_hold: 3600000, max_wait: 500, breaker: {enabled: false}}
  - name: backpressure-go
    route: doomed
    config: {namespace: pool, max_concurrent: 50, max_hold: 5000, max_wait: 500, breaker: {enabled: false}}
`

// fill stalls the upstream until it holds a request for every permit, does something, and lets it go
// on. It returns when the last permit was taken.
func fill(gw *gatewaytest.Gateway, p *pool, path string, meanwhile func()) time.Time {
	gw.Eventually("the upstream is idle", func() bool { return p.holding() == 0 })
	var wg sync.WaitGroup
	defer wg.Wait()
	p.stalled.Lock()
	defer p.stalled.Unlock()

	unanswered, sent := make(chan struct{}, permits), 0
	gw.Eventually("the upstream holds a request for every permit", func() bool {
		for range permits - len(unanswered) { // those that are shed are sent again
			unanswered <- struct{}{}
			node := gw.Nodes[sent%len(gw.Nodes)]
			sent++
			wg.Go(func() {
				node.Get(path)
				<-unanswered
			})
		}
		return p.holding() >= permits
	})
	full := time.Now()
	meanwhile()
	return full
}

func TestFiftyPermitsHoldAndAllComeBack(t *testing.T) {
	p := newPool(2*permits, 200*time.Millisecond)
	gw := start(t, p, fifty)
	expectAllBack := func(after string) {
		t.Helper()
		began := time.Now()
		full := fill(gw, p, "/bulk", func() {
			gw.Do(harness.Request{Path: "/bulk", Timeout: 10 * time.Second}).Expect(503)
		})
		peak := p.takePeak()
		t.Logf("%s: the upstream saw at most %d at once, and had all %d again after %.1f s",
			after, peak, permits, full.Sub(began).Seconds())
		if peak != permits {
			t.Errorf("%s: the upstream saw %d at once, want %d", after, peak, permits)
		}
	}
	flood := func(r harness.Request, status int) {
		t.Helper()
		tally := gw.Flood(6*clients, clients, r)
		t.Logf("%d clients got the statuses %v", clients, tally)
		if tally[status] < permits {
			t.Errorf("want at least %d of status %d", permits, status)
		}
		// A request whose client has left may still be waiting. In a stalled upstream it would outlast its permit.
		gw.Eventually("no request waits or holds a permit", func() bool {
			m := gw.Scrape()
			return m.Sum("backpressure_held_requests")+m.Sum("backpressure_in_flight") == 0
		})
	}

	flood(harness.Request{Path: "/bulk"}, 200)
	expectAllBack("a flood")
	flood(harness.Request{Path: "/bulk", Timeout: 150 * time.Millisecond}, 0)
	expectAllBack("aborts")
	if gw.Metric("backpressure_upstream_results_total", "result=aborted") == 0 {
		t.Error("no client left while it held a permit")
	}
	flood(harness.Request{Path: "/hasty"}, 504)
	expectAllBack("timeouts")
	fill(gw, p, "/bulk", func() { gw.Must(gw.Nodes[0].Reload()) })
	expectAllBack("kong reload")

	workers, err := gw.Nodes[0].WorkerPIDs()
	gw.Must(err)
	fill(gw, p, "/doomed", func() {
		for _, worker := range workers {
			gw.Must(syscall.Kill(worker, syscall.SIGKILL))
		}
	})
	expectAllBack("killed workers")
	expired := gw.Metric("backpressure_expired_permits_total")
	if (expired > 0) != (gw.Nodes[0].FrontEnd == harness.PDK) {
		t.Errorf("%v permits expired; those of a killed worker expire on go-pdk, and come back at once by the bridge",
			expired)
	}

	fill(gw, p, "/doomed", gw.Nodes[1].Kill)
	gw = gw.On(0)
	expectAllBack("a killed node")
}
