// Package storetest is the conformance suite that every [limiter.Store] passes: short timelines with
// known answers, and seeded random ones that are checked against a naive model.
package storetest

import (
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
)

// A Factory returns a store that goes by the given clock. Stores may share their counters, since each
// test uses a namespace of its own.
type Factory func(t *testing.T, now func() time.Time) limiter.Store

// Run runs the suite.
func Run(t *testing.T, newStore Factory) {
	for _, tl := range timelines {
		t.Run(tl.name, func(t *testing.T) { tl.run(newSubject(t, newStore)) })
	}
	for name, test := range map[string]func(*subject){
		"a refused request uses up no check":            allOrNothing,
		"distinct keys never share a counter":           distinctKeys,
		"editing a limit keeps the count":               editedLimit,
		"a clock that steps back gives nothing back":    clockStepsBack,
		"concurrent requests admit exactly the limit":   concurrent,
		"a clock that is set far back locks nobody out": clockIsSetBack,
		"an invalid check is an error":                  invalidChecks,

		"a peek changes nothing":                    peekIsFree,
		"an adjustment is charged past the limit":   adjustmentsAreCharged,
		"a refund stays in its request's window":    adjustmentsAfterATurn,
		"an absurd adjustment ends with its window": absurdAdjustments,
		"without a reserve any room is enough":      noReserve,

		"a ban lasts from the first refusal":          bans,
		"only a check's own refusal starts its ban":   aBanIsItsOwnChecks,
		"a dry run refuses nothing":                   dryRuns,
		"each threshold is reported once in a window": thresholds,
		"a late cost's threshold is reported next":    thresholdsWithLateCosts,
		"a refused request reaches no threshold":      aRefusedRequestReachesNoThreshold,
		"a calendar turns at its own midnight":        calendars,
		"changing a calendar gives no fresh quota":    changedCalendars,
		"a week turns on Monday":                      weeks,

		"overage is served and counted":                 overage,
		"a limit of 0 serves only overage":              limitOfZero,
		"a cost above the limit never fits":             aCostThatNeverFits,
		"a partial cost takes what is left":             partialCosts,
		"only a ban refuses a free request":             freeRequests,
		"a late cost is never lost":                     lateCosts,
		"settling ends no ban":                          settlingEndsNoBan,
		"the reply that uses a limit up starts its ban": theLastReplyStartsABan,
		"thresholds follow a change of limit":           thresholdsAfterAChangeOfLimit,
		"a member's lower limit reaches no threshold":   thresholdsOfMembers,
	} {
		t.Run(name, func(t *testing.T) { test(newSubject(t, newStore)) })
	}
	for algorithm := limiter.Sliding; algorithm <= limiter.LeakyBucket; algorithm++ {
		t.Run("agrees with the model/"+algorithm.String(), func(t *testing.T) {
			agreesWithModel(t, newStore, algorithm)
		})
	}
}

// A Clock is a time that tests move by hand.
type Clock struct{ nanos atomic.Int64 }

// Epoch is where a Clock from NewClock starts: the beginning of a minute, a day, a month and a leap year.
var Epoch = time.Date(2028, time.January, 1, 0, 0, 0, 0, time.UTC)

// NewClock returns a clock at Epoch.
func NewClock() *Clock {
	c := &Clock{}
	c.Set(0)
	return c
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.Unix(0, c.nanos.Load()) }

// Set moves the clock to the given time after Epoch.
func (c *Clock) Set(d time.Duration) { c.nanos.Store(Epoch.Add(d).UnixNano()) }

// Add moves the clock on.
func (c *Clock) Add(d time.Duration) { c.nanos.Add(int64(d)) }

type subject struct {
	*testing.T
	store limiter.Store
	clock *Clock
}

func newSubject(t *testing.T, newStore Factory) *subject {
	clock := NewClock()
	return &subject{T: t, store: newStore(t, clock.Now), clock: clock}
}

func (s *subject) check(who string, windows ...limiter.Window) limiter.Check {
	return limiter.Check{Key: limiter.Key{Namespace: s.Name(), Kind: "test", Value: who}, Windows: windows}
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) take(checks ...limiter.Check) limiter.Decision {
	s.Helper()
	var d limiter.Decision
	if err := s.store.Take(s.Context(), checks, &d); err != nil {
		s.Errorf("Take: %v", err)
	}
	return d
}

func (s *subject) peek(checks ...limiter.Check) limiter.Decision {
	s.Helper()
	var d limiter.Decision
	if err := s.store.Peek(s.Context(), checks, &d); err != nil {
		s.Fatalf("Peek: %v", err)
	}
	return d
}

func (s *subject) adjust(check limiter.Check, at time.Time, units int64) {
	s.Helper()
	if err := s.store.Adjust(check, at, units); err != nil {
		s.Fatalf("Adjust: %v", err)
	}
}

// expectUsed peeks, and compares what the check's first window has used.
func (s *subject) expectUsed(check limiter.Check, want int64) {
	s.Helper()
	if d := s.peek(check); d.Windows[0].Used != want {
		s.Fatalf("got %+v, want %d used", d, want)
	}
}

// expect takes, and compares the verdict and what is left in each window.
func (s *subject) expect(checks []limiter.Check, allowed bool, remaining ...int64) {
	s.Helper()
	d := s.take(checks...)
	if d.Allowed != allowed || len(d.Windows) != len(remaining) {
		s.Fatalf("got %+v, want allowed %v with %v left", d, allowed, remaining)
	}
	for i, want := range remaining {
		if d.Windows[i].Remaining != want {
			s.Fatalf("window %d of %+v: want %d left", i, d, want)
		}
	}
}
