package redisstore_test

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/limiter/storetest"
	"rate-limiting-go/test/redistest"
)

var scanClients = flag.Int("scan-clients", 20_000, "how many clients BenchmarkScanOnePeriod reads")

// BenchmarkScanOnePeriod reads one month of clients that have been served for so many, and reports what each takes of
// Redis's memory. A client has a UUID and a name of 12 bytes, and has sent five requests in each month.
func BenchmarkScanOnePeriod(b *testing.B) {
	for _, months := range []int{1, 14} {
		b.Run(fmt.Sprint(months, " months"), func(b *testing.B) {
			server := redistest.New(b, redistest.Options{})
			client := redisconn.New(redisconn.Options{Addr: server.Addr(), ReadTimeout: time.Minute}, nil)
			defer client.Close()
			clock := storetest.NewClock()
			backend := redisstore.New(client, redisstore.Options{Now: clock.Now})
			serveOneClient(b, backend, clock, months)
			bytes := copyClient(b, server, *scanClients)

			at := clock.Now().AddDate(0, -months/2, 0)
			for b.Loop() {
				var used int64
				err := backend.Scan(b.Context(), redisstore.ScanOptions{At: at}, func(u *redisstore.Usage) error {
					p, _ := u.Windows[0].PeriodAt(at)
					used += p.Used
					return nil
				})
				if err != nil || used != 5*int64(*scanClients) {
					b.Fatalf("%d were used: %v", used, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N**scanClients), "ns/client")
			b.ReportMetric(bytes, "redis-B/client")
		})
	}
}

func serveOneClient(b *testing.B, backend *redisstore.Backend, clock *storetest.Clock, months int) {
	node := fleet.NewNode(backend, fleet.Options{Now: clock.Now})
	defer node.Close(b.Context())
	checks := []limiter.Check{{
		Key:     limiter.Key{Namespace: "api", Kind: "consumer", Value: "00000000-0000-4000-8000-000000000000"},
		Windows: []limiter.Window{quota},
		Name:    "customer-123",
	}}
	for n := range 5 * months {
		clock.Set(storetest.Epoch.AddDate(0, n/5, n%5).Sub(storetest.Epoch))
		if err := node.Store(fleet.Policy{}).Take(b.Context(), checks, new(limiter.Decision)); err != nil {
			b.Fatal(err)
		}
	}
}

// copyClient copies the server's one key until there are so many, and returns the bytes that each takes.
func copyClient(b *testing.B, server *redistest.Server, clients int) float64 {
	const script = `for i = ARGV[1], ARGV[2] do
		redis.call('COPY', KEYS[1], (KEYS[1]:gsub('000000000000', string.format('%012d', i))))
	end`
	redis := server.Client().WithTimeout(time.Minute)
	usedMemory := func() float64 {
		bytes, _ := strconv.ParseFloat(redis.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 64)
		return bytes
	}
	keys, before := redis.Keys(b.Context(), "*").Val(), usedMemory()
	for first := 1; first < clients; first += 10_000 {
		err := redis.Eval(b.Context(), script+" return 0", keys, first, min(first+10_000, clients)-1).Err()
		if err != nil {
			b.Fatal(err)
		}
	}
	return (usedMemory() - before) / float64(clients)
}
