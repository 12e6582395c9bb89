package main

import "fmt"

// A comparison is one table: a row for each scenario, and a column for each mode.
type comparison struct {
	title, text string
	of, to      limiter
	figure      figure
	inPoints    bool              // a cell is of − to, in hundredths of no limiter's figure, and not of ÷ to
	targets     map[string]bounds // by the scenario's name
	atMost      bool              // the bounds are upper ones
}

// bounds are one scenario's targets. A mode that is left out is reported and not judged.
type bounds map[mode]float64

func inEveryMode(bound float64) bounds {
	return bounds{synchronous: bound, local: bound, batched: bound}
}

var comparisons = []comparison{
	{
		title: "Bridge ÷ no limiter", text: "Requests a second. Higher is better.",
		of: bridge, to: none, figure: sample.throughput,
		targets: map[string]bounds{
			"hot":         {local: 0.85, batched: 0.85},
			"refused":     {local: 1, batched: 1},
			"many":        {local: 0.85},
			"tokens":      inEveryMode(0.85),
			"long-prompt": inEveryMode(0.7),
		},
	},
	{
		title: "Bridge ÷ bundled plugin", text: "Requests a second. Higher is better.",
		of: bridge, to: bundled, figure: sample.throughput,
		targets: map[string]bounds{
			"hot":         {synchronous: 2},
			"refused":     {synchronous: 1.2},
			"many":        {synchronous: 2.2, batched: 1},
			"cost-header": {synchronous: 2},
			"plans":       {synchronous: 1.5},
		},
	},
	{
		title: "Bridge ÷ bundled plugin, p99",
		text:  "The time within which 99% of requests are answered. Lower is better.",
		of:    bridge, to: bundled, figure: sample.p99, atMost: true,
		targets: map[string]bounds{"hot": inEveryMode(1), "refused": inEveryMode(1), "many": inEveryMode(1)},
	},
	{
		title: "Bridge − a plugin that only sets its headers",
		text:  "Requests a second, in percentage points of no limiter's.",
		of:    bridge, to: headers, figure: sample.throughput, inPoints: true,
		targets: map[string]bounds{"hot": {local: -3}},
	},
	{
		title: "Three expressions ÷ a plain limit", text: "Requests a second by the bridge.",
		of: expressions, to: bridge, figure: sample.throughput,
		targets: map[string]bounds{"hot": inEveryMode(0.95)},
	},
	{
		title: "Bridge − earlier release", text: "Requests a second, in percentage points of no limiter's.",
		of: bridge, to: release, figure: sample.throughput, inPoints: true,
		targets: map[string]bounds{
			"hot":            inEveryMode(-3),
			"refused":        inEveryMode(-3),
			"many":           inEveryMode(-3),
			"one-connection": inEveryMode(-3),
			"two-workers":    inEveryMode(-3),
			"cost-header":    {synchronous: -3},
			"tokens":         inEveryMode(-3),
		},
	},
	{
		title: "go-pdk ÷ bundled plugin", text: "Requests a second.",
		of: pdk, to: bundled, figure: sample.throughput,
	},
}

// A score counts the targets that were judged, and those of them that were met.
type score struct{ met, judged int }

// markdown returns the comparison's table, or "" if no race had both of its limiters.
func (c comparison) markdown(races []race, total *score) string {
	var rows [][]string
	for _, r := range races {
		if r.scenario.isTimed() {
			rows = appendRow(rows, r.scenario.title, func(m mode) string { return c.cell(r, m, total) })
		}
	}
	if rows == nil {
		return ""
	}
	return section(c.title, c.text, table(modeHeader, rows))
}

func (c comparison) cell(r race, m mode, total *score) string {
	rounds := c.rounds(r, m)
	if rounds == nil {
		return ""
	}
	result := spreadOf(rounds)
	text := result.format(2)
	if c.inPoints {
		text = result.format(1)
	}
	bound, judged := c.targets[r.scenario.name][m]
	if !judged {
		return text
	}
	total.judged++
	if c.atMost && result.median > bound || !c.atMost && result.median < bound {
		return fmt.Sprintf("%s, **misses %g**", text, bound)
	}
	total.met++
	return fmt.Sprintf("%s, meets %g", text, bound)
}

// rounds compares the two limiters within each round. It returns nil unless all that it needs took part.
func (c comparison) rounds(r race, m mode) (results []float64) {
	of := values(r.samples[c.of.in(m)], c.figure)
	to := values(r.samples[c.to.in(m)], c.figure)
	unlimited := values(r.samples[none.in(m)], c.figure)
	if to == nil || c.inPoints && unlimited == nil {
		return nil
	}
	for round := range min(len(of), len(to)) {
		if c.inPoints {
			results = append(results, 100*(of[round]-to[round])/unlimited[round])
		} else {
			results = append(results, of[round]/to[round])
		}
	}
	return results
}
