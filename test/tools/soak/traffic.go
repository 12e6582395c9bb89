package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"rate-limiting-go/test/harness"
)

const (
	steadyRate  = 40  // requests a second to each node
	floodRate   = 200 // more of them during a flood
	heavyRate   = 3   // more of them with a heavy body
	maxInFlight = 200 // of each kind, on each node

	requestTimeout = 30 * time.Second
	clientHeader   = "Client"
)

// clients make the requests of the whole fleet, to each route in turn.
type clients struct{ regulars, strangers, heavies atomic.Int64 }

// regular is the next request of a client that uses all nodes, and is replaced by a new one once it
// has sent a quarter more than its limit.
func (c *clients) regular() harness.Request {
	n := int(c.regulars.Add(1))
	return request(n, fmt.Sprint("regular-", n/(len(routes)*limit*5/4)))
}

// stranger is the only request of a new client.
func (c *clients) stranger() harness.Request {
	n := int(c.strangers.Add(1))
	return request(n, fmt.Sprint("stranger-", n))
}

// padding makes a body of nearly 1 MiB that is slow to parse, since the client's name comes after it.
var padding = strings.Repeat(`{"n":1e308,"s":"\u00e9"},`, 38_000)

// heavy is the next request whose client is named at the end of a long body. Every second one is gzipped.
func (c *clients) heavy() harness.Request {
	n := int(c.heavies.Add(1))
	r := harness.Request{
		Method:  http.MethodPost,
		Path:    "/bodies",
		Headers: []string{"Content-Type: application/json"},
		Body:    fmt.Sprintf(`{"items":[%s0],"client":"heavy-%d"}`, padding, n/(limit*5/4)),
		Timeout: requestTimeout,
	}
	if n%2 == 0 {
		var packed strings.Builder
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write([]byte(r.Body)) // a Builder does not fail
		_ = writer.Close()
		r.Body = packed.String()
		r.Headers = append(r.Headers, "Content-Encoding: gzip")
	}
	return r
}

// request takes the routes in pairs, so that no node keeps getting the same one.
func request(n int, client string) harness.Request {
	return harness.Request{
		Path:    "/" + routes[n/2%len(routes)],
		Headers: []string{clientHeader + ": " + client},
		Timeout: requestTimeout,
	}
}

// offer sends requests at a steady rate until ctx ends, and returns when all have been answered.
func (n *node) offer(ctx context.Context, rate int, next func() harness.Request) {
	var inFlight errgroup.Group
	inFlight.SetLimit(maxInFlight)
	ticker := time.NewTicker(time.Second / time.Duration(rate))
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		inFlight.Go(func() error { n.send(next()); return nil })
	}
	_ = inFlight.Wait() // send records the failures
}

func (n *node) send(request harness.Request) {
	n.sending.RLock()
	defer n.sending.RUnlock()
	n.record(n.Do(request))
}

func (n *node) record(r harness.Response) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.answered[r.Status]++
	if r.Status != http.StatusOK && r.Status != http.StatusTooManyRequests {
		n.failures = append(n.failures, r)
	}
}
