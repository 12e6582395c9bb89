package simulation

import (
	"context"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisstore"
)

var thousandAnHour = limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1000}

// expectOnEachNode sends the client's request to each node.
func (w *world) expectOnEachNode(allowed bool) {
	w.Helper()
	for i, n := range w.nodes {
		d, err := w.ask(n, "client")
		if err != nil || d.Allowed != allowed {
			w.Errorf("node %d: got %+v, %v", i, d, err)
		}
	}
}

func TestABanByHandReachesNodesThatHaveCredit(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		s := settings{policy: batched(syncRate, fleet.FallbackLocal), window: thousandAnHour}
		simulate(t, b, mode, s, 3, func(w *world) {
			operate := func(do func(*redisstore.Backend) error) {
				var err error
				w.backend.do(func(r *redisstore.Backend) { err = do(r) })
				if err != nil {
					w.Fatal(err)
				}
				time.Sleep(syncRate + 10*roundTrip)
			}
			w.warmUp()
			w.expectOnEachNode(true)
			operate(func(r *redisstore.Backend) error {
				_, err := r.Ban(context.Background(), w.key("client"), time.Hour)
				return err
			})
			w.expectOnEachNode(false)
			operate(func(r *redisstore.Backend) error {
				_, err := r.Unban(context.Background(), w.key("client"))
				return err
			})
			w.expectOnEachNode(true)
		})
	}
}

// Replies go on being settled after the one that uses the limit up, on nodes that may not know of the ban.
func TestAReplysBanStartsOnceAndHolds(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for _, outage := range []bool{false, true} {
			s := settings{
				policy: batched(syncRate, fleet.FallbackLocal), noReserve: true, ban: time.Hour, notifyAt: []int{100},
				window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 1000},
			}
			simulate(t, b, mode+map[bool]string{true: " in an outage"}[outage], s, 3, func(w *world) {
				w.warmUp()
				w.expectOnEachNode(true)
				w.setOutage(outage)
				for range 3 {
					_, _ = w.ask(w.nodes[0], "client") // its reply follows
				}
				start := time.Now()
				w.reply(w.nodes[0], start, 999)
				w.reply(w.nodes[0], start, 1)
				time.Sleep(2 * time.Minute)
				w.setOutage(false)
				time.Sleep(time.Second)
				for _, n := range w.nodes {
					w.reply(n, start, 5)
				}
				time.Sleep(time.Second + syncRate)
				w.expectOnEachNode(false)

				w.mu.Lock()
				defer w.mu.Unlock()
				if len(w.events) != 1 || w.events[0].Kind != limiter.BanStarted || w.events[0].Used != 1000 ||
					w.events[0].Until.Sub(start.Add(time.Hour)).Abs() > time.Second {
					w.Errorf("the events were %+v", w.events)
				}
			})
		}
	}
}

func (w *world) reply(n *node, requestAt time.Time, cost int64) {
	r := limiter.Reservation{Check: w.check("client"), At: requestAt}
	if err := r.Settle(n.Store(w.policy), cost); err != nil {
		w.Fatal(err)
	}
}
