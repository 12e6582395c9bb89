package main

import (
	"fmt"
	"net/http"
	"slices"
)

const burstSize = 1000

// burst sends ten times the limit under a new key, and counts what was admitted.
func (r *rig) burst(c contestant) (sample, error) {
	tally := r.flood(c, fmt.Sprint("burst", r.runs), burstSize)
	if tally[http.StatusOK]+tally[http.StatusTooManyRequests] != burstSize {
		return sample{}, fmt.Errorf("expected only 200 and 429, got %v", tally)
	}
	return sample{admitted: float64(tally[http.StatusOK])}, nil
}

// overshootMarkdown shows the most that each contestant admitted of one burst.
func (r race) overshootMarkdown() string {
	var rows [][]string
	for _, l := range limiters {
		rows = appendRow(rows, limiterTitles[l], func(m mode) string {
			if admitted := values(r.samples[l.in(m)], func(s sample) float64 { return s.admitted }); admitted != nil {
				return number(slices.Max(admitted), 0)
			}
			return ""
		})
	}
	text := fmt.Sprintf(
		"The most that was admitted in any of %d bursts of %s requests, with a limit of %d and %d Kong workers.",
		r.rounds(),
		number(burstSize, 0),
		r.scenario.limit,
		r.scenario.workers,
	)
	return section(r.scenario.title, text, table(modeHeader, rows))
}
