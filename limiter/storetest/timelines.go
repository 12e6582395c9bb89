package storetest

import (
	"time"

	"rate-limiting-go/limiter"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	day = 24 * time.Hour
)

type timeline struct {
	name    string
	windows []limiter.Window
	penalty bool
	steps   []step
}

// A step is a request and its answer. left and reset are those of the tightest window.
type step struct {
	at    time.Duration
	cost  int64
	left  int64
	reset time.Duration
	retry time.Duration // 0: the request is allowed,
	delay time.Duration // after this long
}

func windows(a limiter.Algorithm, limit int64, size time.Duration, burst int64) []limiter.Window {
	return []limiter.Window{{Algorithm: a, Limit: limit, Size: size, Burst: burst}}
}

var timelines = []timeline{
	{
		name:    "a fixed window starts afresh at its edge",
		windows: windows(limiter.Fixed, 2, time.Minute, 0),
		steps: []step{
			{at: 20 * sec, left: 1, reset: 40 * sec},
			{at: 21 * sec, left: 0, reset: 39 * sec},
			{at: 60*sec - ms, left: 0, reset: ms, retry: ms},
			{at: 60 * sec, left: 1, reset: 60 * sec},
		},
	},
	{
		name:    "a sliding window lets the previous one fade",
		windows: windows(limiter.Sliding, 10, time.Minute, 0),
		steps: []step{
			{at: 30 * sec, cost: 10, left: 0, reset: 30 * sec},
			{at: 59 * sec, left: 0, reset: sec, retry: sec},
			{at: 60 * sec, left: 0, reset: 60 * sec},
			{at: 66*sec - ms, left: 0, reset: 54*sec + ms, retry: ms},
			{at: 66 * sec, left: 0, reset: 54 * sec},
			{at: 89 * sec, left: 2, reset: 31 * sec},
			{at: 180 * sec, left: 9, reset: 60 * sec},
		},
	},
	{
		name:    "a sliding window admits an even pace at its limit",
		windows: windows(limiter.Sliding, 1, sec, 0),
		steps: []step{
			{at: 100 * ms, left: 0, reset: 900 * ms},
			{at: 1100 * ms, left: 0, reset: 900 * ms},
			{at: 2100 * ms, left: 0, reset: 900 * ms},
		},
	},
	{
		name:    "a penalty counts refused requests",
		windows: windows(limiter.Sliding, 2, time.Minute, 0),
		penalty: true,
		steps: []step{
			{at: 0, cost: 2, left: 0, reset: 60 * sec},
			{at: 0, left: 0, reset: 80 * sec, retry: 80 * sec},
			{at: 0, left: 0, reset: 90 * sec, retry: 90 * sec},
			{at: 90 * sec, left: 0, reset: 30 * sec},
		},
	},
	{
		name:    "a penalty spares a fixed window",
		windows: windows(limiter.Fixed, 2, time.Minute, 0),
		penalty: true,
		steps: []step{
			{at: 0, left: 1, reset: 60 * sec},
			{at: 0, cost: 2, left: 1, reset: 60 * sec, retry: 60 * sec},
			{at: 0, left: 0, reset: 60 * sec},
		},
	},
	{
		name:    "the largest limit over a year does not overflow",
		windows: windows(limiter.Sliding, limiter.MaxLimit, limiter.Year, 0),
		steps: []step{
			// This year-long window ends 351 days after Epoch.
			{at: 0, cost: limiter.MaxLimit, left: 0, reset: 351 * day},
			{at: (351 + 73) * day, cost: 200_000_000_001, left: 0, reset: 292 * day},
			{at: (351 + 73) * day, left: 0, reset: 292 * day, retry: ms},
		},
	},
	{
		name:    "a calendar month has its own length",
		windows: windows(limiter.Calendar, 1, limiter.Month, 0),
		steps: []step{
			{at: 30 * day, left: 0, reset: day},
			{at: 31 * day, left: 0, reset: 29 * day},
			{at: 59 * day, left: 0, reset: day, retry: day},
			{at: 60 * day, left: 0, reset: 31 * day},
		},
	},
	{name: "a calendar year has its leap day", windows: windows(limiter.Calendar, 1, limiter.Year, 0), steps: []step{
		{at: 0, left: 0, reset: 366 * day},
		{at: 365 * day, left: 0, reset: day, retry: day},
		{at: 366 * day, left: 0, reset: 365 * day},
	}},
	{
		name:    "a log frees each admission one window later",
		windows: windows(limiter.SlidingLog, 3, time.Minute, 0),
		steps: []step{
			{at: 50 * sec, left: 2, reset: 60 * sec},
			{at: 55 * sec, cost: 2, left: 0, reset: 55 * sec},
			{at: 61 * sec, left: 0, reset: 49 * sec, retry: 49 * sec},
			{at: 61 * sec, cost: 2, left: 0, reset: 54 * sec, retry: 54 * sec},
			{at: 110 * sec, left: 0, reset: 5 * sec},
		},
	},
	{
		name:    "a token bucket refills evenly up to its burst",
		windows: windows(limiter.TokenBucket, 6, time.Minute, 3),
		steps: []step{
			{at: 0, cost: 3, left: 0, reset: 30 * sec},
			{at: 4 * sec, left: 0, reset: 26 * sec, retry: 6 * sec},
			{at: 10 * sec, left: 0, reset: 30 * sec},
			{at: time.Hour, left: 2, reset: 10 * sec},
		},
	},
	{
		name:    "a leaky bucket queues requests at an even rate",
		windows: windows(limiter.LeakyBucket, 6, time.Minute, 2),
		steps: []step{
			{at: 0, left: 2, reset: 10 * sec},
			{at: 0, left: 1, reset: 20 * sec, delay: 10 * sec},
			{at: sec, left: 0, reset: 29 * sec, delay: 19 * sec},
			{at: 2 * sec, left: 0, reset: 28 * sec, retry: 8 * sec},
			{at: 10 * sec, cost: 4, left: 0, reset: 60 * sec, delay: 20 * sec},
		},
	},
	{
		name:    "a window that refuses spares the others",
		windows: append(windows(limiter.Fixed, 1, sec, 0), windows(limiter.Fixed, 2, time.Minute, 0)...),
		steps: []step{
			{at: 0, left: 0, reset: sec},
			{at: 0, left: 0, reset: sec, retry: sec},
			{at: sec, left: 0, reset: 59 * sec}, // a tie goes to the longer
			{at: sec, left: 0, reset: 59 * sec, retry: 59 * sec},
		},
	},
}

func (tl timeline) run(s *subject) {
	check := s.check("a", tl.windows...)
	check.Penalty = tl.penalty
	for i, want := range tl.steps {
		s.clock.Set(want.at)
		check.Cost = want.cost
		d := s.take(check)
		got := step{want.at, want.cost, d.Tightest().Remaining, d.Tightest().Reset, d.RetryAfter, d.Delay}
		if got != want || d.Allowed != (want.retry == 0) {
			s.Fatalf("step %d: allowed %v\n got %+v\nwant %+v", i, d.Allowed, got, want)
		}
	}
}
