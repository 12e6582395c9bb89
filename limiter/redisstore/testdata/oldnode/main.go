// Oldnode is a node for the Redis at its argument, which a test builds against an earlier release. It reads a time and
// a check in JSON, writes the decision, and goes on with the next.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"sync/atomic"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

func main() {
	var nanos atomic.Int64
	now := func() time.Time { return time.Unix(0, nanos.Load()) }
	client := redisconn.New(redisconn.Options{Addr: os.Args[1], ReadTimeout: time.Minute}, nil)
	node := fleet.NewNode(redisstore.New(client, redisstore.Options{Now: now}), fleet.Options{Now: now})
	store := node.Store(fleet.Policy{Fallback: fleet.FallbackFail})

	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for in.More() {
		var at time.Time
		var check limiter.Check
		var d limiter.Decision
		must(in.Decode(&at))
		must(in.Decode(&check))
		nanos.Store(at.UnixNano())
		must(store.Take(context.Background(), []limiter.Check{check}, &d))
		must(out.Encode(d))
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
