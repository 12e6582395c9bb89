package storetest

import (
	"math/big"
	"time"

	"rate-limiting-go/limiter"
)

// A history is everything that was charged to one key. The model works each answer out from all of
// it, in exact fractions, straight from the algorithms' definitions.
type history []charge

type charge struct {
	at    time.Time
	units int64
}

func (h history) sum(from, to time.Time) *big.Rat {
	var sum int64
	for _, c := range h {
		if !c.at.Before(from) && c.at.Before(to) {
			sum += c.units
		}
	}
	return big.NewRat(sum, 1)
}

func fraction(part, whole time.Duration) *big.Rat {
	return big.NewRat(part.Milliseconds(), whole.Milliseconds())
}

func (h history) used(w limiter.Window, now time.Time) *big.Rat {
	start := time.Unix(now.Unix()-now.Unix()%int64(w.Size/sec), 0)
	later := now.Add(ms)
	switch w.Algorithm {
	case limiter.Fixed:
		return h.sum(start, later)
	case limiter.Calendar:
		year, month, _ := now.UTC().Date()
		if w.Size == limiter.Year {
			month = time.January
		}
		return h.sum(time.Date(year, month, 1, 0, 0, 0, 0, time.UTC), later)
	case limiter.Sliding:
		previous := h.sum(start.Add(-w.Size), start)
		previous.Mul(previous, fraction(w.Size-now.Sub(start), w.Size))
		previous.SetInt64(max(ceil(previous)-1, 0)) // without the request that is fading
		return previous.Add(previous, h.sum(start, later))
	case limiter.SlidingLog:
		return h.sum(later.Add(-w.Size), later)
	}

	level, last := new(big.Rat), Epoch
	for _, c := range append(h[:len(h):len(h)], charge{at: now}) {
		drained := fraction(c.at.Sub(last), w.Size)
		if level.Sub(level, drained.Mul(drained, big.NewRat(w.Limit, 1))).Sign() < 0 {
			level.SetInt64(0)
		}
		level = level.Add(level, big.NewRat(c.units, 1))
		last = c.at
	}
	return level
}

func capacity(w limiter.Window) int64 {
	if w.Algorithm == limiter.LeakyBucket {
		return w.Burst + 1
	}
	if w.Burst > 0 {
		return w.Burst
	}
	return w.Limit
}

func (h history) fits(check limiter.Check, now time.Time) bool {
	for _, w := range check.Windows {
		room := capacity(w) - check.Cost
		if w.Algorithm == limiter.LeakyBucket {
			room = w.Burst
		}
		if h.used(w, now).Cmp(big.NewRat(room, 1)) > 0 {
			return false
		}
	}
	return true
}

// delay returns how long a request waits for the leaky buckets to drain.
func (h history) delay(check limiter.Check, now time.Time) (longest time.Duration) {
	for _, w := range check.Windows {
		if w.Algorithm == limiter.LeakyBucket {
			level := h.used(w, now)
			longest = max(longest, time.Duration(ceil(level.Mul(level, big.NewRat(w.Size.Milliseconds(), w.Limit))))*ms)
		}
	}
	return longest
}

func ceil(r *big.Rat) int64 {
	whole, rest := new(big.Int).QuoRem(r.Num(), r.Denom(), new(big.Int))
	return whole.Int64() + int64(rest.Sign())
}
