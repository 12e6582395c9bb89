package main

import (
	"slices"
	"testing"
)

func TestACellJudgesTheMedianOfTheRoundsRatios(t *testing.T) {
	runs := func(rates ...float64) (samples []sample) {
		for _, rate := range rates {
			samples = append(samples, sample{Requests: rate, Micros: 1e6, P99: rate})
		}
		return samples
	}
	// The ratios are 3, 1 and 2.1, although the ratio of the medians is 1.5.
	r := race{scenario: hot, samples: map[contestant][]sample{
		bridge.in(synchronous): runs(300, 200, 840), bundled.in(synchronous): runs(100, 200, 400),
		bridge.in(local): runs(300, 200, 840), bundled.in(local): runs(100, 200, 400),
	}}
	r.samples[none.in(local)] = runs(1000, 1000, 1000)
	r.samples[release.in(local)] = runs(340, 250, 800)
	share := comparisons[0]
	speed := comparisons[1]
	p99 := comparisons[2]
	points := comparisons[5]
	var total score
	for _, tc := range []struct{ got, want string }{
		{speed.cell(r, synchronous, &total), "2.10 (1.00 to 3.00), meets 2"},
		{speed.cell(r, local, &total), "2.10 (1.00 to 3.00)"},
		{share.cell(r, local, &total), "0.30 (0.20 to 0.84), **misses 0.85**"},
		{points.cell(r, local, &total), "-4.0 (-5.0 to 4.0), **misses -3**"},
		{speed.cell(r, batched, &total), ""},
		{p99.cell(r, local, &total), "2.10 (1.00 to 3.00), **misses 1**"},
	} {
		if tc.got != tc.want {
			t.Errorf("got %q, want %q", tc.got, tc.want)
		}
	}
	if want := (score{met: 1, judged: 4}); total != want {
		t.Errorf("the score is %+v, want %+v", total, want)
	}
}

func TestEveryTargetIsMeasured(t *testing.T) {
	for _, c := range comparisons {
		for name, bounds := range c.targets {
			i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
			if i < 0 {
				t.Fatalf("%s: there is no scenario %q", c.title, name)
			}
			list := contestantsOf(scenarios[i], limiters, modes)
			for m := range bounds {
				if !slices.Contains(list, c.of.in(m)) || !slices.Contains(list, c.to.in(m)) {
					t.Errorf("%s: %s does not run both sides in %s mode", c.title, name, m)
				}
			}
		}
	}
}
