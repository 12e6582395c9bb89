package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/tools/plot"
)

const (
	pageFile    = "docs/performance.md"
	chartFile   = "img/performance.svg" // relative to the page
	startMarker = "<!-- results: written by go run ./test/tools/bench -write -->"
	endMarker   = "<!-- end of results -->"
)

// publish replaces the results on the performance page, and its chart.
func (r report) publish() error {
	root, err := harness.Root()
	if err != nil {
		return err
	}
	path := filepath.Join(root, pageFile)
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	results := r.page()
	if chart := r.chart(); chart.Points != nil {
		results = fmt.Sprintf("![Requests a second with each limiter](%s)\n\n%s", chartFile, results)
		if err := chart.Write(filepath.Join(filepath.Dir(path), chartFile)); err != nil {
			return err
		}
	}
	text, err := splice(string(page), results)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// splice returns page with results between its markers.
func splice(page, results string) (string, error) {
	before, rest, _ := strings.Cut(page, startMarker)
	_, after, ok := strings.Cut(rest, endMarker)
	if !ok {
		return "", fmt.Errorf("%s needs %s and then %s", pageFile, startMarker, endMarker)
	}
	return before + startMarker + "\n\n" + results + "\n" + endMarker + after, nil
}

// chart shows the throughput of each limiter in the three main scenarios.
func (r report) chart() plot.Chart {
	chart := plot.Chart{Title: "Thousands of requests a second through one Kong worker", Kind: plot.Bars, Columns: 3}
	for _, race := range r.races {
		if !slices.Contains([]string{"hot", "refused", "many"}, race.scenario.name) {
			continue
		}
		for _, l := range []limiter{bundled, bridge} {
			for _, m := range modes {
				if c := l.in(m); race.samples[c] != nil {
					thousands := race.spread(c, sample.throughput).median / 1000
					point := plot.Point{Panel: race.scenario.title, Series: legend[l], Label: string(m), Y: thousands}
					chart.Points = append(chart.Points, point)
				}
			}
		}
	}
	return chart
}

var legend = map[limiter]string{bundled: "Kong's bundled rate-limiting", bridge: "rate-limiting-go"}
