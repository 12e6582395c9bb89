package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

// Every load has this many clients, each with one sliding window of a minute.
const (
	clients = 50_000
	limit   = 10_000
)

var errRefused = errors.New("a request was refused, so the load is not the one described")

// A decider decides one request of a client.
type decider func(ctx context.Context, client int) error

// A load warms Redis up, calls begin, and returns how many decisions it has made since.
type load func(ctx context.Context, begin func()) (decisions int, err error)

func printCost(name, addr string) error {
	ctx := context.Background()
	synchronous := fleet.Policy{Fallback: fleet.FallbackFail}
	batched := fleet.Policy{Fallback: fleet.FallbackFail, SyncRate: time.Second, MaxOvershoot: 0.05}
	var run load
	switch name {
	case "peer":
		run = uniform(peer(addr))
	case "uniform":
		run = uniform(node(addr, synchronous))
	case "synchronous":
		run = longTailed(addr, synchronous)
	case "batched":
		run = longTailed(addr, batched)
	default:
		return fmt.Errorf("the loads are peer, uniform, synchronous and batched, not %q", name)
	}

	server := redis.NewClient(&redis.Options{Addr: addr})
	var before float64
	var beforeErr error
	decisions, err := run(ctx, func() { before, beforeErr = cpuSeconds(ctx, server) })
	after, afterErr := cpuSeconds(ctx, server)
	fmt.Println((after - before) * 1e6 / float64(decisions))
	return errors.Join(err, beforeErr, afterErr)
}

func cpuSeconds(ctx context.Context, server *redis.Client) (float64, error) {
	info := server.InfoMap(ctx, "cpu")
	user, userErr := strconv.ParseFloat(info.Item("CPU", "used_cpu_user"), 64)
	system, systemErr := strconv.ParseFloat(info.Item("CPU", "used_cpu_sys"), 64)
	return user + system, errors.Join(info.Err(), userErr, systemErr)
}

// peer is go-redis/redis_rate, set up as its README shows.
func peer(addr string) decider {
	rates := redis_rate.NewLimiter(redis.NewClient(&redis.Options{Addr: addr}))
	return func(ctx context.Context, client int) error {
		result, err := rates.Allow(ctx, "bench:"+strconv.Itoa(client), redis_rate.PerMinute(limit))
		if err == nil && result.Allowed == 0 {
			return errRefused
		}
		return err
	}
}

// node is one node of this project's limiter.
func node(addr string, policy fleet.Policy) decider {
	store := redisstore.Open(redisstore.Config{Redis: redisconn.Options{Addr: addr}, Policy: policy})
	windows := []limiter.Window{{Algorithm: limiter.Sliding, Size: time.Minute, Limit: limit}}
	return func(ctx context.Context, client int) error {
		key := limiter.Key{Namespace: "bench", Kind: "consumer", Value: strconv.Itoa(client)}
		var d limiter.Decision
		err := store.Take(ctx, []limiter.Check{{Key: key, Windows: windows}}, &d)
		if err == nil && !d.Allowed {
			return errRefused
		}
		return err
	}
}

// uniform has 96 callers decide as fast as they can: once for each client to warm up, and then twice.
func uniform(decide decider) load {
	const callers = 96
	order := rand.New(rand.NewPCG(1, 1)).Perm(clients)
	pass := func(ctx context.Context, decisions int) error {
		var next atomic.Int64
		var all errgroup.Group
		for range callers {
			all.Go(func() (err error) {
				for n := next.Add(1); n <= int64(decisions) && err == nil; n = next.Add(1) {
					err = decide(ctx, order[n%clients])
				}
				return err
			})
		}
		return all.Wait()
	}
	return func(ctx context.Context, begin func()) (int, error) {
		err := pass(ctx, clients)
		begin()
		return 2 * clients, errors.Join(err, pass(ctx, 2*clients))
	}
}

// longTailed sends 3,000 requests a second at random times to three nodes, from clients in a Zipf distribution. The
// warm-up covers a batching node's own 3 s, and the 16 s for which it uses a view.
func longTailed(addr string, policy fleet.Policy) load {
	const (
		meanGap  = time.Second / 3000
		warmUp   = 19 * time.Second
		measured = 7 * time.Second
	)
	nodes := []decider{node(addr, policy), node(addr, policy), node(addr, policy)}
	random := rand.New(rand.NewPCG(1, 1))
	popularity := rand.NewZipf(random, 1.01, 20, clients-1)
	send := func(ctx context.Context, length time.Duration) (decisions int, err error) {
		var all errgroup.Group
		start := time.Now()
		for at := time.Duration(0); at < length; at += time.Duration(random.ExpFloat64() * float64(meanGap)) {
			time.Sleep(at - time.Since(start))
			decide, client := nodes[random.IntN(len(nodes))], int(popularity.Uint64())
			all.Go(func() error { return decide(ctx, client) })
			decisions++
		}
		return decisions, all.Wait()
	}
	return func(ctx context.Context, begin func()) (int, error) {
		_, warmErr := send(ctx, warmUp)
		begin()
		decisions, err := send(ctx, measured)
		return decisions, errors.Join(warmErr, err)
	}
}
