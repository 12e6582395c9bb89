package simulation

import (
	"fmt"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
)

// A report tells a node what a request of the client has cost beyond a reserve of 100.
type report struct {
	id        uint64
	at        time.Time
	cost      int64
	firstSent time.Time
}

const reserve = 100

func (w *world) newReport(cost int64) *report {
	return &report{id: w.rng.Uint64(), at: time.Now(), cost: cost}
}

func (w *world) deliver(r *report, n *node) *limiter.Receipt {
	receipt := &limiter.Receipt{ID: r.id, FirstSent: r.firstSent}
	if r.firstSent.IsZero() {
		r.firstSent = time.Now()
	}
	reservation := limiter.Reservation{Check: w.check("client"), At: r.at}
	reservation.Check.Cost = reserve
	reservation.Check.NoReserve = false
	if err := reservation.SettleOnce(n.Store(w.policy), r.cost, receipt); err != nil {
		w.Fatal(err)
	}
	return receipt
}

func TestAReportIsChargedOnceWhicheverNodesGetItAndInAnyOrder(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for _, algorithm := range []limiter.Algorithm{limiter.Sliding, limiter.Calendar, limiter.TokenBucket} {
			s := settings{
				seed: uint64(algorithm), policy: batched(syncRate, fleet.FallbackLocal), loss: 0.1, noReserve: true,
				window: limiter.Window{Algorithm: algorithm, Size: limiter.Year, Limit: 1e5},
			}
			simulate(t, b, fmt.Sprint(mode, "/", algorithm), s, 3, func(w *world) {
				want := int64(20_000) // so that no refund stops at zero
				w.deliver(w.newReport(reserve+want), w.nodes[0]).Acknowledge()
				w.inRedis("client")

				// Each round, the first node may be cut off, so that its calls arrive after the repeats.
				for range 12 {
					w.nodes[0].link.down.Store(w.rng.IntN(2) == 0)
					var unanswered []*report
					for range 12 {
						r := w.newReport(w.rng.Int64N(3 * reserve))
						want += r.cost - reserve
						receipt := w.deliver(r, w.nodes[0])
						time.Sleep(time.Duration(w.rng.IntN(3)) * time.Millisecond)
						if w.rng.IntN(2) == 0 {
							receipt.Acknowledge()
						} else {
							unanswered = append(unanswered, r)
						}
						w.send()
					}
					for _, r := range unanswered {
						for _, next := range w.nodes[1 : 2+w.rng.IntN(2)] {
							w.deliver(r, next)
							w.send()
						}
					}
					time.Sleep(time.Second)
					w.setOutage(false)
					time.Sleep(time.Second)
				}
				if got := w.inRedis("client"); got != want || w.uncounted != 0 {
					w.Errorf("Redis has %d, want %d, and %d were reported uncounted", got, want, w.uncounted)
				}
			})
		}
	}
}

func TestAReportThatIsRepeatedTooLateToBeRecognisedIsReportedUncounted(t *testing.T) {
	t.Parallel()
	s := settings{window: limiter.Window{Algorithm: limiter.Fixed, Size: limiter.Year, Limit: 1e5}}
	simulate(t, newBackend(t), "after an hour", s, 2, func(w *world) {
		r := w.newReport(reserve + 7)
		r.firstSent = time.Now().Add(-time.Hour)
		w.deliver(r, w.nodes[1])
		w.deliver(w.newReport(reserve+30), w.nodes[1])
		if got := w.inRedis("client"); got != 30 || w.uncounted != 7 {
			w.Errorf("Redis has %d, and %d were reported uncounted", got, w.uncounted)
		}
	})
}
