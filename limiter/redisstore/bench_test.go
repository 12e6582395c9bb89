package redisstore_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/redistest"
)

// BenchmarkTake measures synchronous decisions from 32 clients on two cores, and the time that Redis
// says it spent in the script for each.
func BenchmarkTake(b *testing.B) {
	window := func(a limiter.Algorithm, size time.Duration) limiter.Window {
		return limiter.Window{Algorithm: a, Size: size, Limit: 1e9}
	}
	for _, c := range []struct {
		name    string
		windows []limiter.Window
	}{
		{"one window", []limiter.Window{window(limiter.Sliding, time.Minute)}},
		{"three windows", []limiter.Window{
			window(limiter.Fixed, time.Second), window(limiter.Fixed, time.Hour),
			window(limiter.Calendar, limiter.Month),
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := redistest.New(b, redistest.Options{})
			client := redisconn.New(redisconn.Options{Addr: server.Addr()}, nil)
			defer client.Close()
			node := fleet.NewNode(redisstore.New(client, redisstore.Options{}), fleet.Options{})
			defer node.Close(b.Context())
			store := node.Store(fleet.Policy{Fallback: fleet.FallbackFail})

			var failed atomic.Bool
			b.ReportAllocs()
			b.SetParallelism(16)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				checks := []limiter.Check{
					{Key: limiter.Key{Namespace: "payments", Kind: "consumer", Value: "alice"}, Windows: c.windows},
				}
				for d := new(limiter.Decision); pb.Next(); {
					if store.Take(b.Context(), checks, d) != nil || !d.Allowed {
						failed.Store(true)
					}
				}
			})
			b.StopTimer()
			if failed.Load() {
				b.Fatal("a request was not admitted")
			}
			reportScriptTime(b, server, b.N)
		})
	}
}

func reportScriptTime(b *testing.B, server *redistest.Server, ops int) {
	stats := server.Client().InfoMap(b.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
	_, rest, _ := strings.Cut(stats, "usec=")
	micros, _ := strconv.ParseFloat(strings.Split(rest, ",")[0], 64)
	b.ReportMetric(micros/float64(ops), "redis-µs/op")
}

// BenchmarkSettle measures what a receipt adds to the flush of a late cost, for 32 clients at a time.
func BenchmarkSettle(b *testing.B) {
	const clients = 32
	for _, hasReceipt := range []bool{false, true} {
		b.Run("receipt="+strconv.FormatBool(hasReceipt), func(b *testing.B) {
			server := redistest.New(b, redistest.Options{})
			client := redisconn.New(redisconn.Options{Addr: server.Addr()}, nil)
			defer client.Close()
			node := fleet.NewNode(redisstore.New(client, redisstore.Options{}), fleet.Options{})
			defer node.Close(b.Context())
			store := node.Store(fleet.Policy{})
			window := limiter.Window{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 1e9}

			for round := 0; b.Loop(); round++ {
				receipts := make([]limiter.Receipt, clients)
				for i := range receipts {
					var receipt *limiter.Receipt
					if hasReceipt {
						receipt = &receipts[i]
						receipt.ID = uint64(round*clients + i)
					}
					r := limiter.Reservation{Check: checkOf(strconv.Itoa(i), window), At: time.Now()}
					if err := r.SettleOnce(store, 5, receipt); err != nil {
						b.Fatal(err)
					}
				}
				if err := node.Flush(b.Context()); err != nil {
					b.Fatal(err)
				}
				for i := range receipts {
					receipts[i].Acknowledge()
				}
			}
			reportScriptTime(b, server, b.N*clients)
		})
	}
}
