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
	becomeReplica := []any{"REPLICAOF", "127.0.0.1", redistest.FreePort()}
	for refusal, commands := range map[string][][]any{
		"READONLY":   {becomeReplica},
		"MASTERDOWN": {{"CONFIG", "SET", "replica-serve-stale-data", "no"}, becomeReplica},
		"NOREPLICAS": {{"CONFIG", "SET", "min-replicas-to-write", 1}},
	} {
		for algorithm := limiter.Sliding; algorithm <= limiter.LeakyBucket; algorithm++ {
			t.Run(refusal+"/"+algorithm.String(), func(t *testing.T) { callAcrossFailover(t, algorithm, commands) })
		}
	}
}

// callAcrossFailover makes a call before and after the old primary loses its name and runs the commands.
func callAcrossFailover(t *testing.T, algorithm limiter.Algorithm, commands [][]any) {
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
	for _, command := range commands {
		if err := old.Client().Do(t.Context(), command...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	asked(t, backend, request(2))
	if promoted.Client().DBSize(t.Context()).Val() == 0 {
		t.Error("the new primary has counted nothing")
	}
}
