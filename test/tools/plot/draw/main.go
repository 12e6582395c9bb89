// Draw reads CSV rows of panel, series, label, x and y, and writes their chart as SVG. Package plot
// runs it, and says what the columns and flags mean.
package main

import (
	"encoding/csv"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"slices"
	"strconv"
)

type chart struct {
	title, kind, xLabel string
	columns             int
	points              points
}

type point struct {
	panel, series, label string
	x, y                 float64
}

type points []point

func main() {
	var c chart
	flag.StringVar(&c.title, "title", "", "the chart's title")
	flag.StringVar(&c.kind, "kind", "lines", "lines, steps or bars")
	flag.StringVar(&c.xLabel, "x", "", "the label of the x axis")
	flag.IntVar(&c.columns, "columns", 1, "panels in a row")
	flag.Parse()
	var err error
	c.points, err = read(os.Stdin)
	if err == nil {
		err = c.write(os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func read(in io.Reader) (all points, err error) {
	reader := csv.NewReader(in)
	reader.FieldsPerRecord = 5
	rows, err := reader.ReadAll()
	for _, row := range rows {
		x, errX := strconv.ParseFloat(row[3], 64)
		y, errY := strconv.ParseFloat(row[4], 64)
		all = append(all, point{row[0], row[1], row[2], x, y})
		err = errors.Join(err, errX, errY)
	}
	if err == nil && all == nil {
		err = errors.New("there are no points to draw")
	}
	return all, err
}

// A column is one of the names that a point has.
type column func(point) string

func byPanel(p point) string  { return p.panel }
func bySeries(p point) string { return p.series }
func byLabel(p point) string  { return p.label }

// names returns a column's values in the order of their first appearance.
func (all points) names(of column) (names []string) {
	for _, p := range all {
		if !slices.Contains(names, of(p)) {
			names = append(names, of(p))
		}
	}
	return names
}

func (all points) where(of column, name string) points {
	return slices.DeleteFunc(slices.Clone(all), func(p point) bool { return of(p) != name })
}

func (all points) highest() (y float64) {
	for _, p := range all {
		y = max(y, p.y)
	}
	return y
}

// Len and XY make points a plotter.XYer.
func (all points) Len() int                { return len(all) }
func (all points) XY(i int) (x, y float64) { return all[i].x, all[i].y }
