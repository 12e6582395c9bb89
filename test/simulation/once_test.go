package simulation

import (
	"slices"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
)

func TestOneRequestOverAllNodesIsToldOfEachThreshold(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		s := settings{
			policy: batched(syncRate, fleet.FallbackFail), notifyAt: []int{50, 80, 100},
			window: limiter.Window{Algorithm: limiter.Fixed, Size: 10 * time.Second, Limit: 300},
		}
		simulate(t, b, mode, s, 3, func(w *world) {
			w.warmUp()
			w.pace(1.5, 18*time.Second)
			answers := w.results()
			var told []int
			for _, a := range answers {
				if percent := a.status.Threshold; percent > 0 {
					told = append(told, percent)
					if a.status.Used < int64(3*percent) || a.status.Used > int64(3*percent+15) {
						w.Errorf("told of %d%% at %d of 300", percent, a.status.Used)
					}
				}
			}
			if !slices.Equal(told, []int{50, 80, 100, 50, 80, 100}) ||
				(count(answers, onCredit) > 400) != (syncRate > 0) {
				w.Errorf("told of %v in two windows, with %d admitted on credit", told, count(answers, onCredit))
			}
		})
	}
}

func TestABanHoldsOnAllNodesEvenIfItStartedInAnOutage(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for start, down := range map[string]bool{"in Redis": false, "in an outage": true} {
			s := settings{
				policy: batched(syncRate, fleet.FallbackLocal), ban: time.Minute,
				window: limiter.Window{Algorithm: limiter.Fixed, Size: 5 * time.Second, Limit: 100},
			}
			simulate(t, b, mode+"/"+start, s, 3, func(w *world) {
				w.warmUp()
				for _, n := range w.nodes {
					_, _ = w.ask(n, "client")
				}
				w.setOutage(down)
				for d := (limiter.Decision{Allowed: true}); d.Allowed; {
					d, _ = w.ask(w.nodes[0], "client")
				}
				w.setOutage(false)
				time.Sleep(200 * time.Millisecond)

				w.pace(0.2, 59*time.Second)
				answers := w.results()
				if again := count(answers, func(a answer) bool { return a.allowed || a.status.BanStarted }); again > 0 {
					w.Errorf("%d of %d requests during the ban passed or started another", again, len(answers))
				}
				time.Sleep(time.Second)
				w.pace(0.2, 2*time.Second)
				if answers := w.results(); count(answers, admitted) != int64(len(answers)) {
					w.Errorf("%d of %d requests after the ban passed", count(answers, admitted), len(answers))
				}
			})
		}
	}
}
