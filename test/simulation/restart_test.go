package simulation

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisstore"
)

var restartSeeds = flag.Int("restart-seeds", 4, "how many runs with restarts to simulate in each mode")

// A keepingLink also lets its node put back what Redis has lost.
type keepingLink struct{ *link }

func (l keepingLink) Audit(_ context.Context, calls []*fleet.Call) {
	_ = l.exchange(calls, func(r *redisstore.Backend, sent []*fleet.Call) { r.Audit(context.Background(), sent) })
}

func (keepingLink) SyncJournal(_ context.Context, _ *fleet.Call, earlier fleet.Journal) (fleet.Journal, error) {
	return earlier, nil // there are no grants
}

func (keepingLink) LastLift(context.Context) (string, error) { return "", nil }
func (l keepingLink) Reconnects() int64                      { return l.backend.reconnects() }

func (w *world) command(args ...any) {
	var err error
	w.backend.do(func(*redisstore.Backend) { err = w.backend.command(args...) })
	if err != nil {
		w.Fatal(err)
	}
}

// restart takes Redis back to its snapshot. No message outlives its connection, and the nodes return one by one.
func (w *world) restart() {
	w.setOutage(true)
	time.Sleep(2 * roundTrip)
	w.strays.Wait()
	w.command("DEBUG", "RELOAD", "NOSAVE")
	w.load(1000, 200*time.Millisecond)
	time.Sleep(2 * time.Second)
	for _, i := range w.rng.Perm(len(w.nodes)) {
		w.nodes[i].link.down.Store(false)
		time.Sleep(time.Duration(w.rng.IntN(300)) * time.Millisecond)
	}
}

// Odd seeds also have late costs and refunds. Every third refuses what Redis has not answered.
func TestAPeriodIsNeverTooHighAfterARestartAndWhatItLacksIsReported(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for seed := range *restartSeeds {
			s := settings{
				seed: uint64(seed), policy: batched(syncRate, fleet.FallbackLocal), loss: 0.2, cost: 3, keeps: true,
				window: limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Day, Limit: 50_000},
				skew:   time.Minute,
			}
			if seed%3 == 2 {
				s.policy.Fallback = fleet.FallbackFail
			}
			simulate(t, b, fmt.Sprint(mode, "/seed ", seed), s, 3, func(w *world) {
				time.Sleep(s.skew)    // until every node's clock is in this day
				want := int64(20_000) // so that no refund stops at zero
				w.deliver(w.newReport(reserve+want), w.nodes[0]).Acknowledge()
				w.inRedis("client")
				for range 3 {
					w.load(1000, 200*time.Millisecond)
					w.command("SAVE")
					for range 8 {
						w.load(1000, 30*time.Millisecond)
						if seed%2 == 1 {
							r := w.newReport(reserve - 10 + w.rng.Int64N(30))
							want += r.cost - reserve
							w.deliver(r, w.nodes[w.rng.IntN(len(w.nodes))]).Acknowledge()
						}
					}
					reported := w.uncountedSoFar()
					w.restart()
					time.Sleep(5 * time.Second)

					want += s.cost * count(w.results(), admitted)
					got := w.inRedis("client")
					reported = w.uncountedSoFar() - reported
					w.Logf("%d short, %d reported", want-got, reported)
					if got > want || got+reported < want {
						w.Errorf("Redis has %d, want %d, and %d were reported uncounted", got, want, reported)
					}
					want = got
				}
			})
		}
	}
}

func (w *world) uncountedSoFar() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.uncounted
}
