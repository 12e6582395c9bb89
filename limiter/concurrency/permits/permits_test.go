package permits_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/fairshare"
	"rate-limiting-go/limiter/concurrency/permits"
)

// everywhere runs a test on one table in memory, on simulated time, and on two that share a real Redis.
func everywhere(t *testing.T, test func(t *testing.T, a, b node)) {
	t.Run("memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			n := localNode(t, options())
			test(t, n, n)
		})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		_, a, b := redisNodes(t)
		test(t, a, b)
	})
}

func TestAPermitComesBackOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b node) {
		first := a.take(2, oneOf(3))[0]
		b.take(1, oneOf(3))
		b.expectRefusal(oneOf(3), permits.Concurrency)

		a.release(first)
		if a.Release(first, 0) {
			t.Error("a permit was released twice")
		}
		a.take(1, oneOf(3))
		b.expectRefusal(oneOf(3), permits.Concurrency)
	})
}

func TestDistinctKeysNeverSharePermits(t *testing.T) {
	everywhere(t, func(_ *testing.T, a, b node) {
		for _, k := range []limiter.Key{
			{Namespace: "a"}, {Namespace: "a:b"}, {Namespace: "a", Kind: "b"}, {Namespace: "a", Value: "b"},
			{Namespace: "a", Kind: "b:"}, {Namespace: "a", Kind: "b", Value: ":"}, {Namespace: "}a{", Value: "\xff"},
		} {
			r := oneOf(1)
			r.Key = k
			a.take(1, r)
			b.expectRefusal(r, permits.Concurrency)
		}
	})
}

func TestANewLimitCountsThePermitsThatAreOut(t *testing.T) {
	everywhere(t, func(_ *testing.T, a, b node) {
		taken := a.take(3, oneOf(3))
		b.take(1, oneOf(4))
		a.release(taken[:2]...)
		a.expectRefusal(oneOf(2), permits.Concurrency)
		a.release(taken[2])
		a.take(1, oneOf(2))
	})
}

func TestAPermitGoesToTheHighestLaneAndThenToTheLongestWait(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b node) {
		held := a.take(1, oneOf(1))[0]
		nodes := []node{a, b, b, a}
		var decided []<-chan permits.Decision
		for i, priority := range []int{0, 0, permits.MaxPriority, 1} {
			decided = append(decided, nodes[i].queue(patient(oneOf(1), priority)))
			time.Sleep(100 * ms) // between nodes, ages are only as exact as a round trip
		}
		holder := a
		for _, i := range []int{2, 3, 0, 1} {
			holder.release(held)
			d := expectDecision(t, decided[i], "")
			held = d.Permit
			holder = nodes[i]
			if !d.Queued {
				t.Errorf("request %d is not marked as queued", i)
			}
		}
	})
}

func TestAWaitEndsInARefusalAndLeavesNoClaim(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b node) {
		held := a.take(1, oneOf(1))
		r, began := patient(oneOf(1), 5), time.Now()
		r.Wait = 50 * ms
		b.expectRefusal(r, permits.Concurrency)
		if time.Since(began) < r.Wait {
			t.Errorf("it was refused after %v", time.Since(began))
		}
		a.release(held...)
		b.awaitIdle()
		a.take(1, oneOf(1))
	})
}

func TestAFullQueueShedsItsLowestLane(t *testing.T) {
	everywhere(t, func(t *testing.T, a, _ node) {
		r := oneOf(1)
		r.Limits.Queue = 2
		held := a.take(1, r)
		a.queue(patient(r, 0))
		last := a.queue(patient(r, 0))
		a.expectRefusal(patient(r, 0), permits.QueueFull)

		high := a.ask(t.Context(), patient(r, 1))
		expectDecision(t, last, permits.QueueFull)
		a.release(held...)
		expectDecision(t, high, "")
	})
}

func TestShutdownEndsWaitsButStillGivesFreePermits(t *testing.T) {
	everywhere(t, func(t *testing.T, a, _ node) {
		held := a.take(1, oneOf(1))
		ctx, shutDown := context.WithCancel(t.Context())
		waiting := a.ask(ctx, patient(oneOf(1), 0))
		eventually(t, "the request waits", func() bool {
			return a.Stats()[key.Namespace] == permits.Stats{InFlight: 1, Waiting: 1}
		})
		shutDown()
		expectDecision(t, waiting, permits.Shutdown)
		a.release(held...)
		expectDecision(t, a.ask(ctx, patient(oneOf(1), 0)), "")
	})
}

func TestPermitsExpireAndLinger(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b node) {
		brief := oneOf(1)
		brief.Hold = 200 * ms
		began := time.Now()
		forgotten := a.take(1, brief)[0]
		lingering := b.take(1, patient(oneOf(1), 0))[0]
		b.Release(lingering, 200*ms)
		a.take(1, patient(oneOf(1), 0))
		if took := time.Since(began); took < 399*ms { // Redis counts whole milliseconds
			t.Errorf("an expiry and a delayed release of 200 ms each took %v", took)
		}
		if a.Release(forgotten, 0) {
			t.Error("an expired permit was released")
		}
		a.expectRefusal(oneOf(1), permits.Concurrency)
	})
}

func TestTheRateAllowsASecondsWorthAndThenPaces(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b node) {
		r := patient(oneOf(100), 0)
		r.Limits.Rate = 20
		began := time.Now()
		for range 15 {
			a.release(a.take(1, r)...)
			b.release(b.take(1, r)...)
		}
		if took := time.Since(began); took < 499*ms {
			t.Errorf("30 permits at 20 a second took %v", took)
		}

		r.Key.Namespace = "slow"
		r.Wait = 0
		r.Limits.Rate = 0.01
		a.take(1, r)
		b.expectRefusal(r, permits.Rate)
	})
}

func TestACrowdNeverExceedsTheLimitAndLeavesNothingBehind(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b node) {
		const limit = 7
		var (
			wg              sync.WaitGroup
			inside, granted atomic.Int64
		)
		for client := range uint64(40) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(1, client))
				for range 50 {
					n, r := []node{a, b}[random.IntN(2)], patient(oneOf(limit), random.IntN(3))
					r.Wait = time.Duration(random.IntN(8)) * ms
					if d := n.Acquire(t.Context(), r); d.Refusal == "" {
						granted.Add(1)
						if inside.Add(1) > limit {
							t.Error("too many permits are out")
						}
						time.Sleep(time.Duration(random.IntN(3)) * ms)
						inside.Add(-1)
						n.Release(d.Permit, time.Duration(random.IntN(2))*ms)
					}
				}
			})
		}
		wg.Wait()
		if granted.Load() < limit || granted.Load() == 40*50 {
			t.Errorf("%d were granted, want some and not all", granted.Load())
		}
		a.awaitIdle()
		b.awaitIdle()
		b.take(limit, oneOf(limit))
		a.expectRefusal(oneOf(limit), permits.Concurrency)
	})
}

func TestOnlyAPermitThatNobodyReleasedIsReportedExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var expired atomic.Int64
		opts := options()
		opts.Expired = func(limiter.Key) { expired.Add(1) }
		n := localNode(t, opts)
		taken := n.take(3, oneOf(3))
		n.Release(taken[0], 0)
		n.Release(taken[1], time.Second)
		time.Sleep(2 * long)
		if expired.Load() != 1 || n.Busy() {
			t.Errorf("%d expired, want 1; busy: %v", expired.Load(), n.Busy())
		}
	})
}

func TestKeysAndWaitersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := permits.Options{MaxKeys: 1, Waiting: fairshare.New(1)}
		n, neighbour := localNode(t, opts), localNode(t, opts)
		stranger := oneOf(1)
		stranger.Key.Value = "stranger"

		held := n.take(1, oneOf(1))
		n.expectRefusal(stranger, permits.TooManyKeys)
		waiting := n.queue(patient(oneOf(1), 0))
		neighbour.take(1, oneOf(1))
		neighbour.expectRefusal(patient(oneOf(1), 0), permits.QueueFull)

		n.release(held...)
		n.release(expectDecision(t, waiting, "").Permit)
		n.take(1, stranger)
		neighbour.queue(patient(oneOf(1), 0))
	})
}

func TestOneNamespaceLeavesKeysAndPlacesForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := localNode(t, permits.Options{MaxKeys: 10, Waiting: fairshare.New(10)})
		flood := oneOf(1)
		for i := range 20 {
			flood.Key.Value = strconv.Itoa(i)
			n.Acquire(t.Context(), flood)
		}
		n.expectRefusal(flood, permits.TooManyKeys)
		flood.Key.Value = "0"
		for range 20 {
			n.ask(t.Context(), patient(flood, 0))
		}
		synctest.Wait()
		n.expectRefusal(patient(flood, 0), permits.QueueFull)

		other := oneOf(1)
		other.Key.Namespace = "other"
		held := n.take(1, other)
		waiting := n.queue(patient(other, 0))
		n.release(held...)
		expectDecision(t, waiting, "")
	})
}

func TestAStandingQueueShortensThePriorityWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, r := localNode(t, options()), oneOf(1)
		n.take(1, r)
		r.Priority = 1
		r.PriorityWait = time.Second
		expectWait := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			n.expectRefusal(r, permits.Concurrency)
			if time.Since(began) != want {
				t.Errorf("it waited %v, want %v", time.Since(began), want)
			}
		}
		expectWait(time.Second)
		for range 7 {
			n.ask(t.Context(), r)
			time.Sleep(450 * ms)
		}
		expectWait(50 * ms)
		time.Sleep(time.Second)
		expectWait(time.Second)
	})
}
