package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// A report is all that one run of the program measured.
type report struct {
	setting string // the command, the machine and the versions
	races   []race
}

// summary returns the ratios, and how many of their targets were met.
func (r report) summary() string {
	var tables strings.Builder
	var total score
	for _, c := range comparisons {
		tables.WriteString(c.markdown(r.races, &total))
	}
	return fmt.Sprintf("%s\nIt met %d of %d targets.\n\n%s", r.setting, total.met, total.judged, &tables)
}

// page returns the summary, with the figures of the plainest scenario and the overshoot.
func (r report) page() string {
	text := r.summary()
	for _, race := range r.races {
		if race.scenario.name == hot.name || !race.scenario.isTimed() {
			text += race.markdown()
		}
	}
	return strings.TrimSuffix(text, "\n")
}

// markdown returns the race's figures.
func (r race) markdown() string {
	if !r.scenario.isTimed() {
		return r.overshootMarkdown()
	}
	var rows [][]string
	for _, c := range r.contestants {
		median := func(applies bool, f figure, decimals int) string {
			if !applies {
				return ""
			}
			return number(r.spread(c, f).median, decimals)
		}
		rows = append(rows, []string{
			c.title(),
			r.spread(c, sample.throughput).format(0),
			median(true, sample.p50, 2),
			median(true, sample.p99, 2),
			median(true, sample.kongCPU, 0),
			median(c.limiter.hasServer(), sample.serverCPU, 0),
			median(c.usesRedis(), sample.redisCPU, 0),
			median(c.usesRedis(), sample.scripts, 3),
		})
	}
	header := []string{
		"Contestant",
		"Requests a second",
		"p50 ms",
		"p99 ms",
		"Kong µs",
		"Server µs",
		"Redis µs",
		"Redis scripts",
	}
	const text = "Medians of the rounds. The last four columns are CPU time and script calls for each request."
	return section(r.scenario.title, text, table(header, rows))
}

func section(title, text, table string) string {
	return fmt.Sprintf("### %s\n\n%s\n\n%s\n", title, text, table)
}

var modeHeader = []string{"", "Synchronous", "Local", "Batched"}

// appendRow adds a row with a cell for each mode, unless all of them are empty.
func appendRow(rows [][]string, title string, cell func(mode) string) [][]string {
	row := []string{title}
	for _, m := range modes {
		row = append(row, cell(m))
	}
	if strings.Join(row, "") == title {
		return rows
	}
	return append(rows, row)
}

// format leaves out quartiles that read the same as the median.
func (s spread) format(decimals int) string {
	low := number(s.low, decimals)
	median := number(s.median, decimals)
	high := number(s.high, decimals)
	if low == median && high == median {
		return median
	}
	return fmt.Sprintf("%s (%s to %s)", median, low, high)
}

func number(value float64, decimals int) string {
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", decimals), value)
}

// table returns a Markdown table whose columns line up in a terminal too.
func table(header []string, rows [][]string) string {
	rule := make([]string, len(header))
	rows = slices.Concat([][]string{header, rule}, rows)
	for i := range rule {
		width := 0
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[i]))
		}
		rule[i] = strings.Repeat("-", width)
	}
	var b strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(&b, "| %-*s ", len(rule[i]), cell)
		}
		b.WriteString("|\n")
	}
	return b.String()
}
