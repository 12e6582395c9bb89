package faults

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// watchers call a route without a pause, and keep every response.
type watchers struct {
	stop      chan struct{}
	senders   sync.WaitGroup
	mu        sync.Mutex
	responses []harness.Response
}

func watch(node *harness.Node, path string, clients int) *watchers {
	w := &watchers{stop: make(chan struct{})}
	for range clients {
		w.senders.Go(func() {
			for {
				select {
				case <-w.stop:
					return
				case <-time.After(time.Millisecond):
				}
				r := node.Get(path)
				w.mu.Lock()
				w.responses = append(w.responses, r)
				w.mu.Unlock()
			}
		})
	}
	return w
}

func (w *watchers) end() []harness.Response {
	close(w.stop)
	w.senders.Wait()
	return w.responses
}

func TestTheBridgeGivesNo500WhileTheServerIsAway(t *testing.T) {
	gatewaytest.NeedBridge(t)
	for name, outage := range map[string]struct{ begin, end func(*harness.Server) error }{
		"SIGKILL": {func(s *harness.Server) error { s.Kill(); return nil }, (*harness.Server).Start},
		"SIGTERM": {(*harness.Server).Stop, (*harness.Server).Start},
		"SIGSTOP": {(*harness.Server).Freeze, (*harness.Server).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			const clients = 8
			gw := gatewaytest.Start(t, harness.Options{Redis: true, Config: api(
				"tolerant",
				daily(plenty)+patientRedis,
				"strict",
				daily(plenty)+patientRedis+", fault_tolerant: false",
			)})
			node := gw.Nodes[0]
			tolerant, strict := watch(node, "/tolerant", clients), watch(node, "/strict", clients)
			gw.Eventually("both workers are connected", func() bool {
				return gw.Metric("rate_limiting_bridge_connections") == 2
			})
			gw.Must(outage.begin(node.Limiter))
			gone := time.Now().Add(500 * time.Millisecond) // a signal takes a moment
			time.Sleep(3 * time.Second)
			returning := time.Now()
			gw.Must(outage.end(node.Limiter))
			back := time.Now()
			time.Sleep(2500 * time.Millisecond)

			unchecked := 0
			waited := 0
			resumed := back
			all := slices.Concat(tolerant.end(), strict.end())
			for i, r := range all {
				isStrict, checked := i >= len(tolerant.responses), r.Int("RateLimit-Limit") == plenty
				away := r.Sent.After(gone) && r.Sent.Add(r.Took).Before(returning)
				want := http.StatusOK
				if isStrict && !checked {
					want = http.StatusServiceUnavailable
				}
				if r.Status != want || checked && away || want != http.StatusOK && r.Int("Retry-After") < 1 {
					t.Fatalf("want %d, got %v", want, r)
				}
				if !checked {
					unchecked++
				}
				if !checked && r.Sent.After(resumed) {
					resumed = r.Sent
				}
				if r.Took > 700*time.Millisecond {
					waited++
				}
			}
			t.Logf("of %d requests %d were unchecked and %d waited; limiting resumed after %v",
				len(all), unchecked, waited, resumed.Sub(back))
			if unchecked == 0 || waited > 4*clients || resumed.Sub(back) > 2*time.Second {
				t.Error("want only the first requests to wait, and limiting to resume within 2 s")
			}
			if got := gw.Metric("rate_limiting_unchecked_requests_total"); got != float64(unchecked) {
				t.Errorf("the metric tells of %v unchecked requests", got)
			}
			log := gw.KongLog()
			if strings.Count(log, "is unavailable") != 2 || strings.Count(log, "is available again") != 2 ||
				strings.Contains(log, "[crit]") {
				t.Error("want one line from each worker for each change of state")
			}
		})
	}
}

func TestRestartingTheServerBehindTheBridgeNeedsNoDraining(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw := gatewaytest.Load(t, api("a", daily(plenty)+patientRedis+", fault_tolerant: false")).On(0)
	load := startTrafficWithPause(t, gw, 0, "a", slices.Repeat([]client{newClient()}, 16)...)
	for range 10 {
		gw.Must(gw.Nodes[0].Limiter.Stop())
		gw.Must(gw.Nodes[0].Limiter.Start())
		load.await(100)
	}
	single(gw.RedisAddr).expectCounts(t, gw, "a", load.expectAllPassed())
}

func TestAReloadLeavesNoWorkerBehind(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw := gatewaytest.Start(t, harness.Options{TrustedIPs: "127.0.0.1", Config: api(
		"a",
		daily(plenty)+", fault_tolerant: false",
		"held",
		"limit: [1], window_size: [6], window_type: leaky_bucket, burst_size: [1], identifier: ip, "+
			"fault_tolerant: false",
	)})
	node := gw.Nodes[0]
	old, err := node.WorkerPIDs()
	gw.Must(err)
	load := startTrafficWithPause(t, gw, 0, "a", slices.Repeat([]client{newClient()}, 8)...)
	gw.Get("/held").Expect(200)
	held := make(chan harness.Response, 1)
	go func() { held <- node.Get("/held") }()
	gw.Eventually("a request is held", func() bool { return gw.Metric("rate_limiting_held_requests") == 1 })

	gw.Must(node.Reload())
	if r := <-held; r.Status != http.StatusOK {
		t.Errorf("the held request got %v", r)
	}
	gw.Eventually("the old workers have exited", func() bool {
		return !slices.ContainsFunc(old, func(pid int) bool {
			_, err := os.Stat(fmt.Sprint("/proc/", pid))
			return err == nil
		})
	})
	load.expectAllPassed()
}

func TestAKilledWorkersPermitsComeBackAtOnce(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw := gatewaytest.Start(t, harness.Options{
		Workers:      1,
		Backpressure: true,
		Redis:        true,
		Upstream: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "hang" {
				<-r.Context().Done()
			}
		}),
		Config: `
services: [{url: "http://upstream:8080", routes: [{name: a, paths: [/a]}]}]
plugins: [{name: backpressure-go, route: a, config: {max_concurrent: 3, max_hold: 3600000, max_wait: 500}}]`,
	})
	workers, err := gw.Nodes[0].WorkerPIDs()
	gw.Must(err)
	go gw.Flood(3, 3, harness.Request{Path: "/a?hang"})
	gw.Eventually("every permit is out", func() bool { return gw.Metric("backpressure_in_flight") == 3 })
	gw.Get("/a").Expect(503)

	gw.Must(syscall.Kill(workers[0], syscall.SIGKILL))
	gw.Eventually("the permits are back", func() bool { return gw.Metric("backpressure_in_flight") == 0 })
	gw.Get("/a").Expect(200)
}
