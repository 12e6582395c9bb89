package replay

import (
	"maps"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/memory"
)

// A meter measures what a client asks for, refused or not. A window's rate is the most that the
// counter showed during it, which is the lowest limit that would have admitted everything.
type meter struct {
	counter memory.Meter
	rate    int64     // of the current window
	past    histogram // of the earlier windows that had any request
}

// newMeter measures logs and buckets by a sliding count, which does not depend on their limit.
func newMeter(check *limiter.Check, w limiter.Window) meter {
	if w.Algorithm != limiter.Fixed && w.Algorithm != limiter.Calendar {
		w.Algorithm = limiter.Sliding
	}
	return meter{counter: memory.NewMeter(check, w)}
}

func (m *meter) add(now time.Time, units int64) {
	used, first := m.counter.Add(now, units)
	if first {
		m.endWindow()
	}
	m.rate = max(m.rate, used)
}

func (m *meter) endWindow() {
	if m.rate > 0 {
		m.past.add(m.rate)
	}
	m.rate = 0
}

// A histogram counts how often each rate occurred. The zero value is empty.
type histogram map[int64]int

func (h *histogram) add(rate int64) {
	if *h == nil {
		*h = histogram{}
	}
	(*h)[rate]++
}

// percentile returns the lowest rate that at least p in 100 do not exceed.
func (h histogram) percentile(p int) int64 {
	total := 0
	for _, n := range h {
		total += n
	}
	seen := 0
	for _, rate := range slices.Sorted(maps.Keys(h)) {
		seen += h[rate]
		if seen*100 >= total*p {
			return rate
		}
	}
	return 0
}

// A client is an outlier if it is among the few busiest, and asks for several times as much as any of the rest.
const (
	maxOutliers  = 5 // and one client in five
	outlierRatio = 4
)

// ordinaryRate returns the rate that covers 99 in 100 clients, and how many outliers it has left out. A limit
// that made room for a scraper would protect nobody.
func ordinaryRate(rates []int64) (rate int64, outliers int) {
	sorted := slices.Sorted(slices.Values(rates))
	few := min(maxOutliers, len(sorted)/5)
	busiestOfTheRest := sorted[len(sorted)-1-few]
	var ordinary histogram
	for _, r := range sorted {
		if r > outlierRatio*busiestOfTheRest {
			outliers++
		} else {
			ordinary.add(r)
		}
	}
	return ordinary.percentile(99), outliers
}

// withHeadroom adds a fifth to a rate, and rounds it up to two significant digits.
func withHeadroom(rate int64) int64 {
	limit, unit := (rate*6+4)/5, int64(1)
	for limit >= 100*unit {
		unit *= 10
	}
	return (limit + unit - 1) / unit * unit
}
