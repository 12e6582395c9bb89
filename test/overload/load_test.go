package overload

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// patience is how long a client waits for its answer.
const patience = 3 * time.Second

// start runs two nodes of real Kong with one Redis in front of p.
func start(t *testing.T, p *pool, config string) *gatewaytest.Gateway {
	t.Helper()
	gatewaytest.NeedKong(t)
	t.Cleanup(func() { close(p.done) })
	return gatewaytest.Start(t, harness.Options{Nodes: 2, Redis: true, Backpressure: true, Upstream: p, Config: config})
}

// api has the route /bulk, the route /payments and, unless fields is empty, the plugin.
func api(fields string) string {
	config := `
services:
  - name: pool
    url: http://upstream:8080
    routes: [{name: bulk, paths: [/bulk]}, {name: payments, paths: [/payments]}]
`
	if fields != "" {
		config += fmt.Sprintf("    plugins: [{name: backpressure-go, config: {%s}}]\n", fields)
	}
	return config
}

// A stream is requests that arrive at random, at a mean rate, whatever becomes of the earlier ones.
type stream struct {
	path     string
	rate     float64
	from, to time.Duration
}

// A sample is one request, as its client saw it.
type sample struct {
	path     string
	at, took time.Duration
	status   int // 0 if the client gave up
}

type samples []sample

// offer sends the streams to the nodes at random, and returns when every request has ended.
func offer(gw *gatewaytest.Gateway, streams ...stream) samples {
	began := time.Now()
	client := &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 500}}
	defer client.CloseIdleConnections()
	var (
		wg  sync.WaitGroup
		mu  sync.Mutex
		all samples
	)
	send := func(url string, s sample) {
		if resp, err := client.Get(url + s.path); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body) // to keep the connection
			resp.Body.Close()
			s.status = resp.StatusCode
		}
		s.took = time.Since(began) - s.at // from when it was due, so that a late start hides nothing
		mu.Lock()
		defer mu.Unlock()
		all = append(all, s)
	}
	for i, s := range streams {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(2, uint64(i)))
			for at := s.from; at < s.to; at += time.Duration(random.ExpFloat64() / s.rate * float64(time.Second)) {
				time.Sleep(time.Until(began.Add(at)))
				url, due := gw.Nodes[random.IntN(len(gw.Nodes))].URL, sample{path: s.path, at: at}
				wg.Go(func() { send(url, due) })
			}
		})
	}
	wg.Wait()
	return all
}

func (all samples) where(keep func(sample) bool) samples {
	return slices.DeleteFunc(slices.Clone(all), func(s sample) bool { return !keep(s) })
}

func (all samples) between(from, to time.Duration) samples {
	return all.where(func(s sample) bool { return from <= s.at && s.at < to })
}

func (all samples) to(path string) samples {
	return all.where(func(s sample) bool { return s.path == path })
}

func (all samples) admitted() samples {
	return all.where(func(s sample) bool { return s.status != http.StatusServiceUnavailable })
}

func (all samples) succeeded() samples {
	return all.where(func(s sample) bool { return s.status == http.StatusOK })
}

// successRate is from 0 to 1.
func (all samples) successRate() float64 { return float64(len(all.succeeded())) / float64(len(all)) }

// goodput is the successes a second that ended in a period.
func (all samples) goodput(from, to time.Duration) float64 {
	ended := all.succeeded().where(func(s sample) bool { return from <= s.at+s.took && s.at+s.took < to })
	return float64(len(ended)) / (to - from).Seconds()
}

func (all samples) p99() time.Duration {
	var took []time.Duration
	for _, s := range all {
		took = append(took, s.took)
	}
	slices.Sort(took)
	return took[(len(took)*99+99)/100-1].Round(time.Millisecond)
}
