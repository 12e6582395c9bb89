package server

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/redistest"
)

type node struct{ *fleet.Node }

func (n node) Busy() bool { return n.Stats()[""].Unsynced > 0 }

type fixture struct {
	testing.TB
	*RedisPool[node]
	registry *prometheus.Registry
	redis    *redistest.Server
}

func newFixture(t testing.TB) fixture {
	registry, stopped := prometheus.NewRegistry(), make(chan struct{})
	close(stopped) // the tests sweep by hand
	pool := NewRedisPool(
		&Env{Log: slog.New(slog.DiscardHandler), Metrics: registry, Draining: stopped},
		func(c *redisconn.Client) node {
			return node{fleet.NewNode(redisstore.New(c, redisstore.Options{}), fleet.Options{})}
		},
	)
	t.Cleanup(func() { _ = pool.Close(t.Context()) })
	return fixture{t, pool, registry, redistest.New(t, redistest.Options{Password: "new"})}
}

func (f fixture) take(password string) (d limiter.Decision) {
	f.Helper()
	store := f.Get(NewRedisTarget(redisconn.Options{Addr: f.redis.Addr(), Password: password})).Store(fleet.Policy{})
	checks := []limiter.Check{{Windows: []limiter.Window{{Algorithm: limiter.SlidingLog, Size: time.Hour, Limit: 100}}}}
	if err := store.Take(context.Background(), checks, &d); err != nil {
		f.Fatal(err)
	}
	return d
}

func (f fixture) sweepTimes(n int) {
	f.Helper()
	for range n {
		if err := f.sweep(); err != nil {
			f.Fatal(err)
		}
	}
}

func (f fixture) degraded() bool {
	families, _ := f.registry.Gather()
	for _, family := range families {
		if family.GetName() == "degraded" {
			return family.GetMetric()[0].GetGauge().GetValue() == 1
		}
	}
	return false
}

func TestCountsMadeUnderAnOldPasswordAreDeliveredUnderTheNew(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.take("old")
	}
	f.take("new")
	f.sweepTimes(2)
	if used := f.take("new").Windows[0].Used; used != 5 || len(f.All()) != 1 || f.degraded() {
		t.Errorf("Redis counts %d, want 5; %d clients; degraded %v", used, len(f.All()), f.degraded())
	}
}

func TestAnIdleClientIsClosedUnlessItHoldsCounts(t *testing.T) {
	f := newFixture(t)
	f.take("new")
	f.take("wrong")
	f.sweepTimes(idleSweeps - 1)
	if len(f.All()) != 2 || !f.degraded() {
		t.Errorf("at first: %d clients, degraded %v", len(f.All()), f.degraded())
	}
	f.sweepTimes(1)
	if len(f.All()) != 1 || !f.All()[0].Busy() || f.degraded() {
		t.Errorf("once idle: %d clients, degraded %v", len(f.All()), f.degraded())
	}
}

func BenchmarkGet(b *testing.B) {
	f := newFixture(b)
	target := NewRedisTarget(redisconn.Options{Addr: f.redis.Addr()})
	b.ReportAllocs()
	for b.Loop() {
		f.Get(target)
	}
}
