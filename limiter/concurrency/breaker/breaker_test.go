package breaker_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"rate-limiting-go/limiter/concurrency/breaker"
)

const ms = time.Millisecond

var settings = breaker.Settings{Failures: 10, ProbeInterval: time.Second, Ramp: 5 * time.Second}

func at(d time.Duration) time.Time { return time.Unix(0, 0).Add(d) }

func fail(b *breaker.Breaker, now time.Duration, times int) {
	for range times {
		b.Failed(at(now), at(now), settings)
	}
}

// opened returns a breaker that opened at one second.
func opened() *breaker.Breaker {
	b := &breaker.Breaker{}
	fail(b, time.Second, settings.Failures)
	return b
}

func expectState(t *testing.T, b *breaker.Breaker, now time.Duration, want breaker.State) {
	t.Helper()
	if got := b.State(at(now), settings); got != want {
		t.Fatalf("at %v the state is %d, want %d", now, got, want)
	}
}

func expectAdmits(t *testing.T, b *breaker.Breaker, now time.Duration, want bool) {
	t.Helper()
	if got := b.Admit(at(now), 0, settings); got != want {
		t.Fatalf("at %v admitted is %v, want %v", now, got, want)
	}
}

func TestOnlyFailuresInARowOpenIt(t *testing.T) {
	b := &breaker.Breaker{}
	fail(b, 0, 9)
	b.Succeeded(at(0), at(0))
	fail(b, 0, 9)
	b.Unused(at(0)) // which is neither
	expectState(t, b, 0, breaker.Closed)
	fail(b, 0, 1)
	expectState(t, b, 0, breaker.Open)
}

func TestAnOpenBreakerAdmitsOneProbeAnInterval(t *testing.T) {
	b := opened()
	expectAdmits(t, b, 1999*ms, false)
	expectAdmits(t, b, 2000*ms, true)
	expectAdmits(t, b, 2001*ms, false)
	fail(b, 2000*ms, 1)
	expectAdmits(t, b, 2999*ms, false)
	expectAdmits(t, b, 3000*ms, true) // and never heard of again
	expectAdmits(t, b, 4000*ms, true)

	b.Unused(at(4000 * ms))
	expectAdmits(t, b, 4001*ms, true)
	b.Succeeded(at(4100*ms), at(4001*ms))
	expectState(t, b, 9099*ms, breaker.Ramping)
	expectState(t, b, 9100*ms, breaker.Closed)
}

func TestStragglersChangeNothing(t *testing.T) {
	b := opened()
	early := at(500 * ms)
	if !b.OpenedSince(early) || b.OpenedSince(at(2*time.Second)) {
		t.Error("OpenedSince does not tell a request from before the opening from a probe")
	}
	b.Succeeded(at(1500*ms), early)
	b.Unused(early)
	expectAdmits(t, b, 1500*ms, false)

	b.Succeeded(at(2100*ms), at(2000*ms))
	for range 100 {
		b.Failed(at(2200*ms), early, settings)
	}
	expectState(t, b, 2200*ms, breaker.Ramping)
	fail(b, 2300*ms, settings.Failures)
	expectState(t, b, 2300*ms, breaker.Open)
}

func TestARampOfZeroClosesAtOnce(t *testing.T) {
	b := opened()
	b.Succeeded(at(2*time.Second), at(2*time.Second))
	if !b.Admit(at(2*time.Second), 0, breaker.Settings{Failures: 10, ProbeInterval: time.Second}) {
		t.Error("a request was refused")
	}
}

func TestARampShedsTheLowestLaneFirst(t *testing.T) {
	b, random := opened(), rand.New(rand.NewPCG(1, 1))
	b.Succeeded(at(2*time.Second), at(2*time.Second))
	var offered, admitted [2]float64
	for now := 2 * time.Second; now < 7*time.Second; now += ms {
		priority := 0
		if random.Float64() < 0.1 {
			priority = 1
		}
		offered[priority]++
		if b.Admit(at(now), priority, settings) {
			admitted[priority]++
		}
	}
	if high := admitted[1] / offered[1]; high < 0.99 {
		t.Errorf("%.3f of the high lane was admitted, want 0.99", high)
	}
	if all := (admitted[0] + admitted[1]) / (offered[0] + offered[1]); math.Abs(all-0.55) > 0.01 {
		t.Errorf("%.3f of all requests were admitted, want the ramp's mean of 0.55", all)
	}
}

func TestAnOutageOnSimulatedTime(t *testing.T) {
	const (
		rate, latency      = 200, 100 * ms
		breaks, mends, end = 3, 13, 25 // seconds
	)
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var (
				b                 breaker.Breaker
				inFlight          []time.Duration // when each was admitted
				offered, admitted [end]float64
			)
			random := rand.New(rand.NewPCG(seed, 0))
			for now := time.Duration(0); now < end*time.Second; now += time.Duration(random.ExpFloat64() / rate * 1e9) {
				for ; len(inFlight) > 0 && inFlight[0]+latency <= now; inFlight = inFlight[1:] {
					if began := inFlight[0]; breaks*time.Second <= began && began < mends*time.Second {
						b.Failed(at(began+latency), at(began), settings)
					} else {
						b.Succeeded(at(began+latency), at(began))
					}
				}
				offered[now/time.Second]++
				if b.Admit(at(now), 0, settings) {
					admitted[now/time.Second]++
					inFlight = append(inFlight, now)
				}
			}
			for second := range end {
				share := admitted[second] / offered[second]
				switch {
				case second < breaks || second >= mends+7:
					if share != 1 {
						t.Errorf("second %d: %.3f was admitted, want all", second, share)
					}
				case second > breaks && second < mends:
					if admitted[second] > 1 {
						t.Errorf("second %d: %v were admitted, want one probe", second, admitted[second])
					}
				case second > mends:
					if grew := share - admitted[second-1]/offered[second-1]; grew < 0 || grew > 0.25 {
						t.Errorf("second %d: the admitted share grew by %.2f", second, grew)
					}
				}
			}
		})
	}
}
