// Command algorithms measures each algorithm, and writes the chart and the table of
// docs/algorithms.md. Run it from the module's root.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/test/tools/plot"
)

//go:generate go run -C ../../../.. ./test/tools/plot/algorithms

const (
	pageFile  = "docs/algorithms.md"
	chartFile = "docs/img/algorithms.svg"

	limit   = 120
	seconds = 150 // the length of the chart
)

var windows = []limiter.Window{
	perMinute(limiter.Sliding, 0), perMinute(limiter.Fixed, 0),
	perMinute(limiter.SlidingLog, 0), perMinute(limiter.TokenBucket, 0),
	perMinute(limiter.TokenBucket, 20), perMinute(limiter.LeakyBucket, 20),
}

func perMinute(a limiter.Algorithm, burst int64) limiter.Window {
	return limiter.Window{Algorithm: a, Size: time.Minute, Limit: limit, Burst: burst}
}

func main() {
	page, err := os.ReadFile(pageFile)
	if err == nil {
		err = errors.Join(os.WriteFile(pageFile, withTable(page), 0o644), chart().Write(chartFile))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func name(w limiter.Window) string {
	if w.Burst > 0 {
		return fmt.Sprintf("%v, burst %d", w.Algorithm, w.Burst)
	}
	return w.Algorithm.String()
}

// burst is one request a second, and ten a second from 45 s to 90 s.
func burst() (sent []time.Duration) {
	for at := time.Duration(0); at < seconds*time.Second; {
		sent = append(sent, at)
		if at >= 45*time.Second && at < 90*time.Second {
			at += time.Second / 10
		} else {
			at += time.Second
		}
	}
	return sent
}

func chart() plot.Chart {
	c := plot.Chart{
		Title: fmt.Sprintf("Requests a second during one burst, with a limit of %d a minute", limit),
		Kind:  plot.Steps, XLabel: "seconds", Columns: 2,
	}
	add := func(panel, series string, times []time.Duration) {
		for second, count := range countPer(time.Second, seconds, times) {
			c.Points = append(c.Points, plot.Point{Panel: panel, Series: series, X: float64(second), Y: float64(count)})
		}
	}
	sent := burst()
	for _, w := range windows {
		served := respond(w, sent)
		panel := fmt.Sprintf("%s: %d of %d served", name(w), len(served), len(sent))
		add(panel, "sent", sent)
		add(panel, "served", served)
	}
	return c
}

const tableHead = "| Algorithm | Most in any second | Most in any 60 seconds | A minute, under constant overload " +
	"|\n|---|--:|--:|--:|\n"

var table = regexp.MustCompile(regexp.QuoteMeta(tableHead) + `(\|.*\n)*`)

// withTable returns the page with new figures below the table's head.
func withTable(page []byte) []byte {
	var rows strings.Builder
	for _, w := range windows {
		fmt.Fprintf(&rows, "| %s | %d | %d | %g |\n",
			name(w), worstCase(w, time.Second), worstCase(w, w.Size), sustained(w))
	}
	return table.ReplaceAllLiteral(page, []byte(tableHead+rows.String()))
}
