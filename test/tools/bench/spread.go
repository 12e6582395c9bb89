package main

import (
	"math"
	"slices"
)

// A spread is a median with the quartiles around it. Of three values, those are the other two.
type spread struct{ low, median, high float64 }

func spreadOf(values []float64) spread {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	quartile := int(math.Ceil(float64(n)/4)) - 1
	return spread{low: sorted[quartile], median: (sorted[(n-1)/2] + sorted[n/2]) / 2, high: sorted[n-1-quartile]}
}

// A figure is one thing that a sample tells.
type figure func(sample) float64

func values(samples []sample, f figure) (list []float64) {
	for _, s := range samples {
		list = append(list, f(s))
	}
	return list
}

func (r race) spread(c contestant, f figure) spread { return spreadOf(values(r.samples[c], f)) }

// rounds returns the most that a contestant has run.
func (r race) rounds() (most int) {
	for _, samples := range r.samples {
		most = max(most, len(samples))
	}
	return most
}
