// Package adaptive finds how many requests an upstream can have in flight while its p99 latency stays
// within a target.
//
// It judges latencies a window at a time. Over the target it cuts the limit in proportion, like
// Netflix's Gradient2, and by at least a tenth, like AIMD. Under it, it adds up to the limit's square
// root, and less the nearer the target is. Time is an argument, so a test can simulate it.
package adaptive

import (
	"math"
	"slices"
	"time"
)

const (
	minWindow = 200 * time.Millisecond

	// A window that has fewer than minSamples stays open, up to sparseWindows times its length.
	minSamples    = 10
	sparseWindows = 5
	maxSamples    = 4096

	deepestCut, mildestCut = 0.5, 0.9
	leastGrowth            = 0.5 // of a permit
)

// Settings are what a [Controller] aims for. They may change from one call to the next.
type Settings struct {
	Target   time.Duration
	Min, Max int // bounds of the limit, with 1 <= Min <= Max
}

// window is long enough for a change of the limit to show in it.
func (s Settings) window() time.Duration { return max(2*s.Target, minWindow) }

// A Controller holds the limit as a fraction of [Settings.Max], so that it outlasts a change of the
// settings and can scale other limits too. It is not safe for concurrent use.
type Controller struct {
	scale   float64
	changed time.Time
	cut     time.Time

	opened  time.Time // of the window
	samples []time.Duration
	slow    int // samples over the target
}

// New returns a controller that starts at the full limit.
func New() *Controller { return &Controller{scale: 1} }

// Scale returns the limit as a fraction of the most.
func (c *Controller) Scale() float64 { return c.scale }

// Limit returns how many requests may be in flight.
func (c *Controller) Limit(s Settings) int { return int(math.Round(c.limit(s))) }

func (c *Controller) limit(s Settings) float64 { return max(c.scale*float64(s.Max), float64(s.Min)) }

// Observe takes the latency of a request that has just ended.
func (c *Controller) Observe(now time.Time, latency time.Duration, s Settings) {
	if c.predatesCut(now, latency) {
		return
	}
	if len(c.samples) == 0 {
		c.opened = now
	}
	if len(c.samples) < maxSamples {
		c.samples = append(c.samples, latency)
		if latency > s.Target {
			c.slow++
		}
	}
	if c.conclusive(now.Sub(c.opened), s) {
		c.judge(now, s)
	}
}

// predatesCut reports whether a request began before the last cut, and so says nothing about the new limit.
func (c *Controller) predatesCut(now time.Time, latency time.Duration) bool {
	return now.Add(-latency).Before(c.cut)
}

func (c *Controller) conclusive(open time.Duration, s Settings) bool {
	switch n := len(c.samples); {
	case c.slow == 1 && n < 100:
		return false // it may be the one in a hundred that a p99 allows
	case n < minSamples:
		return open >= sparseWindows*s.window()
	}
	return open >= s.window()
}

func (c *Controller) judge(now time.Time, s Settings) {
	slices.Sort(c.samples)
	room := func(percentile int) float64 {
		rank := (len(c.samples)*percentile + 99) / 100
		return float64(s.Target) / float64(max(c.samples[rank-1], 1))
	}
	limit := c.limit(s)
	switch {
	case room(99) < 1:
		// A queue delays most requests and an outlier few, so the p90 says how deep to cut.
		limit *= min(max(room(90), deepestCut), mildestCut)
	case now.Sub(c.changed) >= s.window():
		// Cuts are in proportion to the limit and growth is not. So separate controllers of one upstream
		// end up with equal limits.
		limit += max(math.Sqrt(limit)*min(2*(room(99)-1), 1), leastGrowth)
	}
	c.discardSamples()
	c.Adopt(now, min(max(limit, float64(s.Min))/float64(s.Max), 1))
}

// Adopt sets the scale. When controllers that watch one upstream adopt each other's steps, together
// they move no faster than one.
func (c *Controller) Adopt(now time.Time, scale float64) {
	if scale < c.scale {
		c.cut = now
		c.discardSamples()
	}
	if scale != c.scale {
		c.scale = scale
		c.changed = now
	}
}

func (c *Controller) discardSamples() {
	c.samples = c.samples[:0]
	c.slow = 0
}
