package adaptive_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"rate-limiting-go/limiter/concurrency/adaptive"
)

const ms = time.Millisecond

// A world is one or more nodes in front of a fixed pool of workers with an unbounded queue, on simulated time.
type world struct {
	settings adaptive.Settings
	nodes    []*node
	random   *rand.Rand
	now      time.Time

	work     time.Duration // on average; it varies evenly by half either way
	outliers float64       // the share of answers that are late by ten times the target, whatever the load
	freeAt   []time.Time   // for each worker
	inFlight []request     // by when they end
}

type node struct {
	*adaptive.Controller
	inFlight, admitted int
}

type request struct {
	node        *node
	began, ends time.Time
}

func newWorld(seed uint64, workers int, work time.Duration, s adaptive.Settings) *world {
	return &world{
		settings: s,
		nodes:    []*node{{Controller: adaptive.New()}},
		random:   rand.New(rand.NewPCG(seed, 0)),
		now:      time.Unix(0, 0),
		work:     work,
		freeAt:   make([]time.Time, workers),
	}
}

// A period is what happened in one run.
type period struct {
	p99     time.Duration
	goodput float64 // as a share of the capacity
	shed    float64 // as a share of the arrivals
	limits  []int   // the first node's, each in turn
}

// run offers a multiple of the pool's capacity, in random arrivals.
func (w *world) run(d time.Duration, load float64) period {
	capacity := float64(len(w.freeAt)) / w.work.Seconds()
	var latencies []time.Duration
	var arrivals, shed float64
	limits := []int{w.nodes[0].Limit(w.settings)}
	for end := w.now.Add(d); w.now.Before(end); arrivals++ {
		w.now = w.now.Add(time.Duration(w.random.ExpFloat64() / (load * capacity) * float64(time.Second)))
		for ; len(w.inFlight) > 0 && w.inFlight[0].ends.Before(w.now); w.inFlight = w.inFlight[1:] {
			r := w.inFlight[0]
			latencies = append(latencies, r.ends.Sub(r.began))
			r.node.inFlight--
			r.node.Observe(r.ends, r.ends.Sub(r.began), w.settings)
			limits = append(limits, w.nodes[0].Limit(w.settings))
		}
		if n := w.nodes[w.random.IntN(len(w.nodes))]; n.inFlight < n.Limit(w.settings) {
			w.admit(n)
		} else {
			shed++
		}
	}
	slices.Sort(latencies)
	return period{
		latencies[len(latencies)*99/100],
		float64(len(latencies)) / d.Seconds() / capacity,
		shed / arrivals,
		slices.Compact(limits),
	}
}

func (w *world) admit(n *node) {
	n.inFlight++
	n.admitted++
	worker := slices.Index(w.freeAt, slices.MinFunc(w.freeAt, time.Time.Compare))
	r := request{
		n,
		w.now,
		w.now.Add(max(w.freeAt[worker].Sub(w.now), 0) + time.Duration(float64(w.work)*(0.5+w.random.Float64()))),
	}
	w.freeAt[worker] = r.ends
	if w.random.Float64() < w.outliers {
		r.ends = r.ends.Add(10 * w.settings.Target)
	}
	place, _ := slices.BinarySearchFunc(w.inFlight, r, func(a, b request) int { return a.ends.Compare(b.ends) })
	w.inFlight = slices.Insert(w.inFlight, place, r)
}

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

func expectProtected(t *testing.T, p period, target time.Duration) {
	t.Helper()
	if p.p99 > 2*target || p.goodput < 0.85 {
		t.Errorf("p99 %v and goodput %.2f of capacity, want at most %v and at least 0.85; limits %v",
			p.p99, p.goodput, 2*target, p.limits)
	}
}

var usual = adaptive.Settings{Target: 250 * ms, Min: 3, Max: 100}

func TestFiveTimesTheCapacitySettlesNearTheTarget(t *testing.T) {
	for name, c := range map[string]struct {
		workers      int
		work, target time.Duration
		most         int
	}{
		"a small pool":               {10, 100 * ms, 250 * ms, 100},
		"a large pool":               {60, 500 * ms, 1000 * ms, 600},
		"two workers":                {2, 50 * ms, 200 * ms, 50},
		"a quick upstream":           {4, 5 * ms, 20 * ms, 200},
		"a slow upstream":            {8, 2000 * ms, 6000 * ms, 100},
		"a target with little room":  {20, 100 * ms, 170 * ms, 100},
		"a limit 50 times too large": {10, 100 * ms, 250 * ms, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, func(t *testing.T, seed uint64) {
				w := newWorld(seed, c.workers, c.work, adaptive.Settings{Target: c.target, Min: 3, Max: c.most})
				w.run(150*c.target, 5)
				expectProtected(t, w.run(50*c.target, 5), c.target)
			})
		})
	}
}

func TestTheLimitFollowsAnUpstreamThatSlowsAndRecovers(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(seed, 20, 40*ms, usual)
		if p := w.run(10*time.Second, 0.6); p.shed > 0 || !slices.Equal(p.limits, []int{100}) {
			t.Fatalf("a healthy upstream had %.3f shed, and the limits %v", p.shed, p.limits)
		}

		w.work = 140 * ms
		w.run(5*time.Second, 2.1)
		expectProtected(t, w.run(20*time.Second, 2.1), usual.Target)

		w.work = 40 * ms
		limits := w.run(10*time.Second, 0.6).limits
		for i, limit := range limits[1:] {
			if before := limits[i]; float64(limit-before) > math.Sqrt(float64(before))+1 {
				t.Errorf("the limit jumped from %d to %d", before, limit)
			}
		}
		if limits[0] > 50 || limits[len(limits)-1] != 100 {
			t.Errorf("the limits were %v, want them to grow back to 100", limits)
		}
	})
}

func TestNodesThatDoNotConferShareTheUpstreamFairly(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(seed, 10, 100*ms, usual)
		w.run(10*time.Second, 5)
		late := &node{Controller: adaptive.New()}
		late.Adopt(w.now, 0.03)
		w.nodes = append(w.nodes, late)
		w.run(30*time.Second, 5)

		w.nodes[0].admitted = 0
		late.admitted = 0
		expectProtected(t, w.run(30*time.Second, 5), usual.Target)
		if a, b := w.nodes[0].admitted, late.admitted; max(a, b) > 2*min(a, b) {
			t.Errorf("the nodes admitted %d and %d", a, b)
		}
	})
}

func TestOutliersThatAP99AllowsShedNothing(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(seed, 20, 100*ms, usual)
		w.outliers = 0.005
		if p := w.run(2*time.Minute, 0.7); p.shed > 0 {
			t.Errorf("%.4f was shed, by the limits %v", p.shed, p.limits)
		}
	})
}

func TestATargetOutOfReachStopsAtTheMinimum(t *testing.T) {
	w := newWorld(1, 10, time.Second, usual)
	if limits := w.run(2*time.Minute, 5).limits; !slices.Equal(limits, []int{100, 50, 25, 13, 6, 3}) {
		t.Errorf("the limits were %v, want them to halve down to 3", limits)
	}
	w.work = 50 * ms
	if limits := w.run(20*time.Second, 0.5).limits; limits[len(limits)-1] != 100 {
		t.Errorf("the limits were %v, want them to grow back to 100", limits)
	}
}

func TestAnAdoptedCutIsNotMadeAgain(t *testing.T) {
	c, cut := adaptive.New(), time.Unix(100, 0)
	c.Adopt(cut, 0.5)
	for after := time.Duration(0); after < 3*time.Second; after += 10 * ms {
		c.Observe(cut.Add(after), 3*time.Second, usual) // admitted before the cut
	}
	if limit := c.Limit(usual); limit != 50 {
		t.Errorf("the limit is %d, want 50", limit)
	}
	if limit := c.Limit(adaptive.Settings{Target: usual.Target, Min: 3, Max: 40}); limit != 20 {
		t.Errorf("with a most of 40 the limit is %d, want 20", limit)
	}
}
