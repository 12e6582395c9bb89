// Command second-counter is a payments service that sits behind Kong and keeps a limit of its own.
//
// The gateway limits how often a consumer calls, but never sees a request's body. The service limits
// how much money each consumer moves in a day, over all its replicas, with the packages that the
// plugin is built on. kong.yml, beside this file, is the gateway's part.
//
//	go run ./kong/examples/second-counter -redis 127.0.0.1:6379
//	curl -i 127.0.0.1:8080 -H 'X-Consumer-ID: alice' -d '{"cents": 60000}'
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"net/http"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

const centsPerDay = 100_000

var daily = []limiter.Window{{Algorithm: limiter.Fixed, Size: 24 * time.Hour, Limit: centsPerDay}}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on, which only Kong may reach")
	redis := flag.String("redis", "127.0.0.1:6379", "the address of the Redis that all replicas share")
	flag.Parse()

	// memory.New(memory.Options{}) is a store too, for one process and for tests.
	// This policy checks every payment in Redis. One that batches needs the store's Close at shutdown.
	store := redisstore.Open(redisstore.Config{
		Redis:  redisconn.Options{Addr: *redis},
		Prefix: "payments",
		Policy: fleet.Policy{Fallback: fleet.FallbackFail},
	})

	server := http.Server{Addr: *listen, Handler: payments(store), ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func payments(store limiter.Store) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		consumer := r.Header.Get("X-Consumer-ID") // Kong's authentication overwrites whatever the client sent
		if consumer == "" {
			http.Error(w, "no consumer", http.StatusUnauthorized)
			return
		}
		var payment struct{ Cents int64 }
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&payment)
		if err != nil || payment.Cents < 1 || payment.Cents > centsPerDay {
			http.Error(w, fmt.Sprint("cents must be a whole number from 1 to ", centsPerDay), http.StatusBadRequest)
			return
		}

		key := limiter.Key{Namespace: "daily-amount", Kind: "consumer", Value: consumer}
		var d limiter.Decision
		err = store.Take(r.Context(), []limiter.Check{{Key: key, Windows: daily, Cost: payment.Cents}}, &d)
		switch {
		case err != nil:
			log.Print(err)
			http.Error(w, "the daily amount cannot be checked", http.StatusServiceUnavailable)
		case !d.Allowed:
			w.Header().Set("Retry-After", fmt.Sprint(int(math.Ceil(d.RetryAfter.Seconds()))))
			message := fmt.Sprintf("only %d cents are left today", d.Tightest().Remaining)
			http.Error(w, message, http.StatusTooManyRequests)
		default:
			fmt.Fprintf(w, "paid; %d cents are left today\n", d.Tightest().Remaining)
		}
	}
}
