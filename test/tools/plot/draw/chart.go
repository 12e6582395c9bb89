package main

import (
	"fmt"
	"image/color"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	width       vg.Length = 680
	panelHeight vg.Length = 170
	headHeight  vg.Length = 52 // for the title and the legend
	margin      vg.Length = 10
	barWidth    vg.Length = 17
)

// These colours stay distinct under the common kinds of colour blindness.
var palette = []color.Color{
	color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x00, 0x72, 0xb2, 0xff},
	color.RGBA{0x56, 0xb4, 0xe9, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
}

func init() {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
}

func (c chart) write(out io.Writer) error {
	var panels []*plot.Plot
	for _, name := range c.points.names(byPanel) {
		p, err := c.panel(name)
		if err != nil {
			return err
		}
		panels = append(panels, p)
	}
	columns := min(max(c.columns, 1), len(panels))
	tiles := draw.Tiles{
		Cols: columns, Rows: (len(panels) + columns - 1) / columns,
		PadTop: headHeight, PadBottom: margin, PadLeft: margin, PadRight: margin, PadX: margin, PadY: margin,
	}
	svg := vgsvg.New(width, headHeight+vg.Length(tiles.Rows)*panelHeight)
	canvas := draw.New(svg)
	c.drawHead(canvas)
	for i, p := range panels {
		p.Draw(tiles.At(canvas, i%columns, i/columns))
	}
	var text strings.Builder
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// Few readers have the font that the layout was measured in. Arial's letters are as wide.
	_, err := io.WriteString(out,
		strings.ReplaceAll(text.String(), "Liberation Sans", "Arial,Liberation Sans,sans-serif"))
	return err
}

// drawHead draws the background, the title and a legend of one line.
func (c chart) drawHead(canvas draw.Canvas) {
	head := plot.New()
	head.Title.Text = c.title
	head.Title.TextStyle.Font.Size = 13
	head.Title.TextStyle.YAlign = -1.4 // leaves room above
	head.HideAxes()
	head.Draw(canvas)

	series := c.points.names(bySeries)
	places := draw.Tiles{Cols: len(series), Rows: 1, PadTop: headHeight / 2, PadLeft: 6 * margin}
	for i, name := range series {
		legend := plot.NewLegend()
		legend.Top = true
		legend.Left = true
		legend.TextStyle.Font.Size = 10
		legend.Add(" "+name, &plotter.Line{LineStyle: draw.LineStyle{Color: c.colorOf(name), Width: 6}})
		legend.Draw(places.At(canvas, i, 0))
	}
}

func (c chart) colorOf(series string) color.Color {
	return palette[slices.Index(c.points.names(bySeries), series)%len(palette)]
}

func (c chart) panel(name string) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text = name
	p.Title.TextStyle.Font.Size = 11
	p.X.Label.Text = c.xLabel
	p.X.Label.TextStyle.Font.Size = 10
	p.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: color.Gray{Y: 0xe0}, Width: 0.5}})
	own := c.points.where(byPanel, name)
	add, highest := c.addLine, own.highest()
	if c.kind == "bars" {
		add = c.addBars
		highest = c.points.highest()
	}
	for _, series := range own.names(bySeries) {
		if err := add(p, own.where(bySeries, series)); err != nil {
			return nil, err
		}
	}
	p.Y.Min = 0
	p.Y.Max = 1.1 * highest
	return p, nil
}

func (c chart) addLine(p *plot.Plot, series points) error {
	line, err := plotter.NewLine(series)
	if err != nil {
		return err
	}
	line.Color = c.colorOf(series[0].series)
	line.Width = 1.5
	if c.kind == "steps" {
		line.StepStyle = plotter.PostStep
	}
	p.Add(line)
	return nil
}

// addBars adds a bar to each label's group, with its value above it.
func (c chart) addBars(p *plot.Plot, series points) error {
	labels, names := c.points.names(byLabel), c.points.names(bySeries)
	offset := barWidth * (vg.Length(slices.Index(names, series[0].series)) - vg.Length(len(names)-1)/2)
	for _, at := range series {
		x := float64(slices.Index(labels, at.label))
		bar, err := plotter.NewBarChart(plotter.Values{at.y}, barWidth)
		if err != nil {
			return err
		}
		bar.XMin = x
		bar.Offset = offset
		bar.Color = c.colorOf(at.series)
		bar.LineStyle.Width = 0
		value, err := plotter.NewLabels(
			plotter.XYLabels{XYs: plotter.XYs{{X: x, Y: at.y}}, Labels: []string{fmt.Sprintf("%.1f", at.y)}},
		)
		if err != nil {
			return err
		}
		value.Offset = vg.Point{X: offset, Y: 2}
		value.TextStyle[0].XAlign = draw.XCenter
		value.TextStyle[0].Font.Size = 8
		p.Add(bar, value)
	}
	p.NominalX(labels...)
	p.HideY()
	p.X.Min = -0.5
	p.X.Max = float64(len(labels)) - 0.5
	p.Y.Padding = 0
	return nil
}
