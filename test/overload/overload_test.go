package overload

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"rate-limiting-go/test/tools/plot"
)

var plotTo = flag.String("plot", "", "draw the overload, with and without the plugin, in this SVG `file`")

// The upstream of these tests serves 100 requests a second, and the overload is five times that.
const (
	workers = 10
	work    = 100 * time.Millisecond
	target  = 250 * time.Millisecond
	adapts  = "max_concurrent: 100, latency_target: 250"

	overloadFrom = 4 * time.Second
	settled      = overloadFrom + 5*time.Second
	overloadTo   = 24 * time.Second
	end          = 32 * time.Second
)

// surge is steady payments at half the capacity, and for a while nine times as much bulk traffic.
func surge(p *pool) []stream {
	return []stream{
		{"/payments", p.capacity() / 2, 0, end},
		{"/bulk", p.capacity() * 4.5, overloadFrom, overloadTo},
	}
}

func overload(t *testing.T, fields string) (all samples, goodput float64) {
	p := newPool(workers, work)
	gw := start(t, p, api(fields))
	all = offer(gw, surge(p)...)
	goodput = all.goodput(settled, overloadTo) / p.capacity()
	t.Logf(
		"settled: p99 of admitted %v, goodput %.1f%% of capacity; payments served during the whole overload %.2f%%, "+
			"afterwards %.2f%%",
		all.between(settled, overloadTo).admitted().p99(),
		100*goodput,
		100*all.between(overloadFrom, overloadTo).to("/payments").successRate(),
		100*all.between(overloadTo, end).successRate(),
	)
	return all, goodput
}

func expectProtected(t *testing.T, all samples, goodput float64) {
	t.Helper()
	if p99 := all.between(settled, overloadTo).admitted().p99(); p99 > 2*target {
		t.Errorf("the p99 of admitted requests is %v, want at most %v", p99, 2*target)
	}
	if goodput < 0.85 {
		t.Errorf("goodput is %.2f of capacity, want 0.85", goodput)
	}
}

func TestOverload(t *testing.T) {
	var with, without samples
	t.Run("without the plugin", func(t *testing.T) {
		var goodput float64
		without, goodput = overload(t, "")
		if goodput > 0.5 {
			t.Errorf("goodput is %.2f of capacity, so this is no overload", goodput)
		}
	})
	t.Run("one lane", func(t *testing.T) {
		var goodput float64
		with, goodput = overload(t, adapts)
		expectProtected(t, with, goodput)
	})
	for _, strategy := range []string{"redis", "local"} {
		t.Run("two lanes on "+strategy, func(t *testing.T) {
			all, goodput := overload(t, adapts+", lanes: [{priority: 1, routes: [payments]}], strategy: "+strategy)
			expectProtected(t, all, goodput)
			if served := all.between(overloadFrom, overloadTo).to("/payments").successRate(); served < 0.99 {
				t.Errorf("%.4f of the high lane was served, want 0.99", served)
			}
		})
	}
	if *plotTo != "" && with != nil && without != nil {
		if err := chart(with, without).Write(*plotTo); err != nil {
			t.Fatal(err)
		}
	}
}

func chart(with, without samples) plot.Chart {
	const goodput, latency = "Successes a second", "p99 of admitted requests, in ms"
	c := plot.Chart{
		Title: fmt.Sprintf(
			"Five times an upstream's capacity, from %.0f s to %.0f s",
			overloadFrom.Seconds(),
			overloadTo.Seconds(),
		),
		Kind:    plot.Lines,
		XLabel:  "seconds",
		Columns: 2,
	}
	for at := time.Duration(0); at < end; at += time.Second {
		add := func(panel, series string, y float64) {
			c.Points = append(c.Points, plot.Point{Panel: panel, Series: series, X: at.Seconds() + 0.5, Y: y})
		}
		measure := func(series string, all samples) {
			add(goodput, series, all.goodput(at, at+time.Second))
			add(latency, series, float64(all.between(at, at+time.Second).admitted().p99().Milliseconds()))
		}
		measure("without the plugin", without)
		measure("with backpressure-go", with)
		add(goodput, "capacity", workers/work.Seconds())
		add(latency, "latency_target", float64(target.Milliseconds()))
	}
	return c
}
