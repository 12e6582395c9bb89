package simulation

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
)

// serve runs clients that each send requests one after another to random nodes. An admitted request takes
// up to 30 ms and then costs from least to most. It returns what they cost in all, and the thresholds reported.
func (w *world) serve(clients, requests int, least, most int64) (total int64, reported []int) {
	var spent atomic.Int64
	var wg sync.WaitGroup
	check, random := w.check("client"), w.nodes[0].link.random
	for range clients {
		wg.Go(func() {
			for range requests {
				n := w.nodes[int(random()*float64(len(w.nodes)))]
				d, err := w.ask(n, "client")
				time.Sleep(time.Duration(random() * float64(30*time.Millisecond)))
				if err == nil && d.Windows[0].Threshold > 0 {
					w.mu.Lock()
					reported = append(reported, d.Windows[0].Threshold)
					w.mu.Unlock()
				}
				if err == nil && d.Allowed {
					cost := least + int64(random()*float64(most-least+1))
					spent.Add(cost)
					if err := n.Store(w.policy).Adjust(check, d.Now, cost-check.Units()); err != nil {
						w.Error(err)
					}
					time.Sleep(3 * time.Millisecond) // the request is in flight until its cost has reached Redis
				}
			}
		})
	}
	wg.Wait()
	slices.Sort(reported)
	return spent.Load(), reported
}

func TestLateCostsStayWithinTheirBound(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	const limit, inFlight, nodes, most = 4000, 8, 3, 60
	for mode, syncRate := range modes {
		for seed, reserve := range []int64{0, 1, 30, most} {
			s := settings{
				seed: uint64(
					seed,
				),
				policy:    batched(syncRate, fleet.FallbackFail),
				cost:      reserve,
				noReserve: reserve == 0,
				window:    limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: limit},
			}
			simulate(t, b, fmt.Sprint(mode, "/", reserve), s, nodes, func(w *world) {
				w.warmUp()
				total, _ := w.serve(inFlight, 25, most/2, most)
				bound := limit + inFlight*(most-reserve)
				if syncRate > 0 {
					bound += limit/20 + nodes*(most-reserve)
				}
				w.Logf("%d were spent, of at most %d", total, bound)
				if got := w.inRedis("client"); total > bound || total < limit-inFlight*most || got != total {
					w.Errorf("%d were spent, of at most %d, and Redis counts %d", total, bound, got)
				}
			})
		}
	}
}

// Every fifth message is lost, late or repeated, and there is an outage too.
func TestABadNetworkLosesAndRepeatsNoLateCostOrThreshold(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for seed := range uint64(4) {
			s := settings{
				seed:      seed,
				policy:    batched(syncRate, fleet.FallbackLocal),
				cost:      10,
				noReserve: seed%2 == 0,
				loss:      0.2,
				window: limiter.Window{
					Algorithm: limiter.Fixed,
					Size:      time.Hour,
					Limit:     3000,
				},
				notifyAt: []int{10, 100},
			}
			simulate(t, b, fmt.Sprint(mode, "/", seed), s, 3, func(w *world) {
				w.warmUp()
				var total int64
				var reported []int
				for _, down := range []bool{false, true, false, false} {
					w.setOutage(down)
					spent, percents := w.serve(4, 20, 2, 30)
					total += spent
					reported = append(reported, percents...)
					time.Sleep(time.Second)
				}
				if got := w.inRedis("client"); got != total || !slices.Equal(reported, []int{10, 100}) {
					w.Errorf("%d were spent, and Redis counts %d; the thresholds were %v", total, got, reported)
				}
			})
		}
	}
}

func TestAnAdjustmentRidesWithTheNextCallOrGoesWithinMilliseconds(t *testing.T) {
	t.Parallel()
	s := settings{window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1000}, noReserve: true}
	simulate(t, newBackend(t), "two nodes", s, 2, func(w *world) {
		first, start := w.nodes[0], time.Now()
		adjust := func() { _ = first.Store(w.policy).Adjust(w.check("client"), time.Now(), 5) }
		adjust()
		if time.Since(start) > 0 {
			w.Error("Adjust waited")
		}
		if d, _ := w.ask(first, "client"); d.Windows[0].Used != 5 {
			w.Errorf("the same node's next request got %+v", d)
		}
		time.Sleep(time.Second)
		if calls := first.link.calls.Load(); calls != 1 {
			w.Errorf("an adjustment and a request took %d calls", calls)
		}
		adjust()
		time.Sleep(2 * time.Millisecond)
		if d, _ := w.ask(w.nodes[1], "client"); d.Windows[0].Used != 10 {
			w.Errorf("2 ms later another node got %+v", d)
		}
	})
}
