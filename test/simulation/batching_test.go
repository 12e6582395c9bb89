package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisstore"
)

var batchable = []limiter.Algorithm{limiter.Fixed, limiter.Sliding, limiter.TokenBucket}

func batched(syncRate time.Duration, fallback fleet.Fallback) fleet.Policy {
	return fleet.Policy{SyncRate: syncRate, MaxOvershoot: 0.05, Fallback: fallback}
}

// The client sends up to ten times its limit while nodes join and crash. A request whose reply is lost
// fails, so that every admission is one that the bound covers.
func TestOvershootStaysWithinTheBound(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for i, nodes := range []int{1, 2, 3, 10, 50} {
		for j, algorithm := range batchable {
			s := settings{
				seed:    uint64(3*i + j),
				policy:  batched(500*time.Millisecond, fleet.FallbackFail),
				window:  limiter.Window{Algorithm: algorithm, Size: 2 * time.Second, Limit: int64(max(200, 24*nodes))},
				cost:    int64(1 + (i+j)%2*min(1, 3/nodes)),
				penalty: nodes == 3,
				loss:    0.02,
				skew:    5 * time.Second,
			}
			simulate(t, b, fmt.Sprint(algorithm, "/", nodes), s, nodes, func(w *world) {
				w.warmUp()
				var lost int64
				for range 4 {
					w.load(0.3, 200*time.Millisecond) // leaves views that are about to be stale
					w.join()
					w.load(10/float64(1+nodes/20), 900*time.Millisecond)
					if w.rng.IntN(2) == 0 {
						lost += min(w.crash(), s.window.Limit/20/int64(nodes)) // at most one credit
					}
				}
				answers := w.results()
				peak, limit := w.peak(answers), s.window.Limit
				w.Logf("peak %d of %d; %d admitted on credit; crashes hid %d",
					peak, limit, count(answers, onCredit), lost)
				if peak > limit+limit/20+lost {
					w.Errorf("usage reached %d with a limit of %d", peak, limit)
				}
				if peak < limit*9/10 || count(answers, onCredit) == 0 {
					w.Error("the run did not put the bound to the test")
				}
			})
		}
	}
}

// The worst case for the bound: every node has seen the key nearly empty, and is then left alone
// while one of them uses up the limit.
func TestStaleViewsCostAtMostTheirCredit(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for _, nodes := range []int{2, 5, 50} {
		s := settings{
			policy: batched(time.Second, fleet.FallbackFail),
			window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1000},
		}
		simulate(t, b, fmt.Sprint(nodes), s, nodes, func(w *world) {
			w.warmUp()
			var total int64
			drain := func(n *node, most int) {
				for ; most > 0; most-- {
					if d, _ := w.ask(n, "client"); !d.Allowed {
						return
					}
					total++
				}
			}
			for _, n := range w.nodes {
				drain(n, 1)
			}
			for _, n := range w.nodes {
				drain(n, 2000)
			}
			if want := 1000 + int64(50/nodes*(nodes-1)); total != want || w.inRedis("client") != total {
				w.Errorf("admitted %d, want %d; Redis counts %d", total, want, w.inRedis("client"))
			}
		})
	}
}

func TestAClientWithinItsLimitIsNeverRefusedAndSeldomWaits(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for _, c := range []struct {
		limit int64
		nodes int
		run   time.Duration
	}{{100, 3, 4 * time.Minute}, {1000, 10, 90 * time.Second}} {
		for seed, algorithm := range batchable {
			s := settings{
				seed:   uint64(seed),
				policy: batched(time.Second, fleet.FallbackFail),
				window: limiter.Window{Algorithm: algorithm, Size: time.Minute, Limit: c.limit},
				skew:   2 * time.Second,
			}
			simulate(t, b, fmt.Sprint(algorithm, "/", c.limit), s, c.nodes, func(w *world) {
				w.pace(0.9, 15*time.Second) // the warm-up, and each node's first look at the key
				warmUp := w.results()
				w.pace(0.9, c.run)
				answers := w.results()
				total, waits := int64(len(answers)), count(answers, waited)
				w.Logf("%d of %d requests waited for Redis", waits, total)
				refused := total + int64(len(warmUp)) - count(answers, admitted) - count(warmUp, admitted)
				if refused > 0 || waits*50 >= total {
					w.Errorf("%d refused and %d waited, of %d", refused, waits, total)
				}
			})
		}
	}
}

func TestABusyKeyCostsFewCallsAndRedisGetsTheExactTotal(t *testing.T) {
	t.Parallel()
	s := settings{
		policy: batched(time.Second, fleet.FallbackFail),
		window: limiter.Window{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 100_000},
	}
	simulate(t, newBackend(t), "two nodes", s, 2, func(w *world) {
		w.warmUp()
		w.load(0.6, 10*time.Second)
		total, calls := count(w.results(), admitted), w.nodes[0].link.calls.Load()+w.nodes[1].link.calls.Load()
		if got := w.inRedis("client"); got != total || calls*100 > total {
			w.Errorf("%d requests took %d calls, and Redis counts %d", total, calls, got)
		}
	})
}

func TestANodeThatCannotRenewItsLeaseTakesNoCredit(t *testing.T) {
	t.Parallel()
	s := settings{
		policy: batched(time.Second, fleet.FallbackFail),
		window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1000},
	}
	simulate(t, newBackend(t), "beside another", s, 1, func(w *world) {
		w.backend.do(func(r *redisstore.Backend) {
			_, err := r.Heartbeat(context.Background(), w.key("client").Namespace, "another", time.Hour)
			if err != nil {
				w.Error(err)
			}
		})
		credited := func() int64 {
			w.pace(36, time.Second) // ten requests
			return count(w.results(), onCredit)
		}
		if n := credited(); n != 0 {
			w.Errorf("%d admitted on credit during the warm-up", n)
		}
		time.Sleep(3 * time.Second)
		if n := credited(); n != 9 {
			w.Errorf("%d admitted on credit after the warm-up, want all but the first", n)
		}
		w.setOutage(true)
		time.Sleep(3 * time.Second)
		during := credited()
		w.setOutage(false)
		if after := credited() + credited(); during != 0 || after != 0 {
			w.Errorf("admitted on credit: %d with a lapsed lease, and %d while warming up again", during, after)
		}
	})
}

func TestANodeThatIsAloneNeedsNoWarmUp(t *testing.T) {
	t.Parallel()
	s := settings{
		policy: batched(time.Second, fleet.FallbackFail),
		window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1000},
	}
	simulate(t, newBackend(t), "one node", s, 1, func(w *world) {
		w.pace(36, time.Second) // ten requests
		if n := count(w.results(), onCredit); n != 8 {
			w.Errorf("%d admitted on credit, want all but the two that learn of the node and of its key", n)
		}
	})
}

func TestAResetReachesARefusingNodeWithinOneInterval(t *testing.T) {
	t.Parallel()
	s := settings{
		policy: batched(time.Second, fleet.FallbackFail),
		window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 100},
	}
	simulate(t, newBackend(t), "three nodes", s, 3, func(w *world) {
		w.warmUp()
		w.pace(3600, 5*time.Second)
		if answers := w.results(); count(answers[200:], waited) > 15 {
			w.Errorf("%d of 300 refusals asked Redis", count(answers[200:], waited))
		}
		key := w.key("client")
		w.backend.do(func(r *redisstore.Backend) { _, _ = r.Reset(context.Background(), key) })
		time.Sleep(time.Second)
		for i, n := range w.nodes {
			if d, err := w.ask(n, "client"); err != nil || !d.Allowed {
				w.Errorf("node %d still refuses: %v", i, err)
			}
		}
	})
}
