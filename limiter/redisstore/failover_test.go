package redisstore_test

import (
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/redistest"
)

func TestACallToADemotedPrimaryGoesToTheNewOneAtOnce(t *testing.T) {
	for algorithm := limiter.Sliding; algorithm <= limiter.LeakyBucket; algorithm++ {
		t.Run(algorithm.String(), func(t *testing.T) {
			old, promoted := redistest.New(t, redistest.Options{}), redistest.New(t, redistest.Options{})
			address := redistest.NewProxy(t, old)
			client := redisconn.New(redisconn.Options{Addr: address.Addr(), ReadTimeout: 30 * time.Second}, nil)
			defer client.Close()
			backend := redisstore.New(client, redisstore.Options{})
			window := limiter.Window{Algorithm: algorithm, Size: time.Hour, Limit: 100, Burst: 100}
			request := func(seq int64) fleet.Call {
				counters := []fleet.Counter{{Window: window, Applies: true, Checked: true}}
				return fleet.Call{Node: "n", Seq: seq, Cost: 1, Counters: counters}
			}
			asked(t, backend, request(1))

			address.Retarget(promoted)
			if err := old.Client().Do(t.Context(), "REPLICAOF", "127.0.0.1", redistest.FreePort()).Err(); err != nil {
				t.Fatal(err)
			}
			asked(t, backend, request(2))
			if promoted.Client().DBSize(t.Context()).Val() == 0 {
				t.Error("the new primary has counted nothing")
			}
		})
	}
}
