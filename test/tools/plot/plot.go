// Package plot describes the charts in the docs. The program in ./draw turns them into SVG. It is a
// module of its own, which keeps the drawing library out of the product's go.mod.
package plot

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"rate-limiting-go/test/harness"
)

// A Kind is the way in which a chart draws its series.
type Kind string

// The kinds of chart.
const (
	Lines Kind = "lines"
	Steps Kind = "steps" // each value holds until the next point
	Bars  Kind = "bars"  // a group of bars for each Label, with one scale for all panels
)

// A Chart is a grid of panels under one title and one legend.
type Chart struct {
	Title   string
	Kind    Kind
	XLabel  string
	Columns int // panels in a row
	Points  []Point
}

// A Point is one measurement. Panels, series and labels are drawn in the order of their first
// points. The first series is the baseline, in orange, and the second is blue.
type Point struct {
	Panel, Series string
	Label         string // stands for X in a chart of Bars
	X, Y          float64
}

// Write saves the chart as an SVG file.
func (c Chart) Write(path string) error {
	root, err := harness.Root()
	if err != nil {
		return err
	}
	var rows [][]string
	for _, p := range c.Points {
		rows = append(rows, []string{p.Panel, p.Series, p.Label, fmt.Sprint(p.X), fmt.Sprint(p.Y)})
	}
	var points bytes.Buffer
	if err := csv.NewWriter(&points).WriteAll(rows); err != nil {
		return err
	}
	cmd := exec.Command("go", "run", ".", "-title", c.Title, "-kind", string(c.Kind), "-x", c.XLabel, "-columns",
		fmt.Sprint(c.Columns))
	cmd.Dir = filepath.Join(root, "test", "tools", "plot", "draw")
	cmd.Stdin = &points
	cmd.Stderr = os.Stderr
	svg, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("drawing %s: %w", path, err)
	}
	return os.WriteFile(path, svg, 0o644)
}
