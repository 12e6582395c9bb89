package faults

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// traffic is load in the background: some clients, each calling every node over and over.
type traffic struct {
	t       *testing.T
	gw      *gatewaytest.Gateway
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu       sync.Mutex
	tally    harness.Tally
	admitted map[client]int
	failure  harness.Response // the last answer that was not 200
}

func startTraffic(t *testing.T, gw *gatewaytest.Gateway, route string, clients ...client) *traffic {
	pause := time.Duration(scaled(80, 10)) * time.Millisecond // leaves a small machine time for everything else
	return startTrafficWithPause(t, gw, pause, route, clients...)
}

func startTrafficWithPause(
	t *testing.T,
	gw *gatewaytest.Gateway,
	pause time.Duration,
	route string,
	clients ...client,
) *traffic {
	ctx, cancel := context.WithCancel(t.Context())
	tr := &traffic{t: t, gw: gw, cancel: cancel, tally: harness.Tally{}, admitted: map[client]int{}}
	t.Cleanup(tr.senders.Wait)
	for _, c := range clients {
		for _, node := range gw.Nodes {
			tr.senders.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(pause) {
					tr.record(c, node.Get("/"+route, c.header()))
				}
			})
		}
	}
	tr.await(4 * len(clients))
	return tr
}

func (tr *traffic) record(c client, r harness.Response) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.tally[r.Status]++
	if r.Status == http.StatusOK {
		tr.admitted[c]++
	} else {
		tr.failure = r
	}
}

func (tr *traffic) passed() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.tally[http.StatusOK]
}

// await returns once so many more requests have passed.
func (tr *traffic) await(more int) {
	tr.t.Helper()
	for have, want := tr.passed(), tr.passed()+more; have < want; have = tr.passed() {
		tr.gw.Eventually("requests pass", func() bool { return tr.passed() > have })
	}
}

// stop ends the load, and returns how many requests of each client passed.
func (tr *traffic) stop() map[client]int {
	tr.cancel()
	tr.senders.Wait()
	tr.t.Log("statuses under load:", tr.tally)
	return tr.admitted
}

// expectAllPassed is stop, for load that should have met nothing but 200.
func (tr *traffic) expectAllPassed() map[client]int {
	tr.t.Helper()
	admitted := tr.stop()
	if len(tr.tally) != 1 {
		tr.t.Errorf("want only 200 under load, got also %v", tr.failure)
	}
	return admitted
}

// pace calls send count times at an even rate. On a busy machine it falls behind, and never catches up.
func pace(count int, interval time.Duration, send func(i int)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for i := range count {
		send(i)
		<-ticker.C
	}
}
