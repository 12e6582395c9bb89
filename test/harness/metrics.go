package harness

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one or more scrapes, in Prometheus's text format.
type Metrics string

// Metrics scrapes the server.
func (s *Server) Metrics() (Metrics, error) {
	r := Request{Path: "/metrics"}.send(oneShot, "http://"+s.MetricsAddr)
	if r.Status != http.StatusOK {
		return "", fmt.Errorf("scraping %s: %v", s.Name, r)
	}
	if salt := s.node.stack.salt; salt != "" {
		r.Body = strings.ReplaceAll(r.Body, salt, "")
	}
	return Metrics(r.Body), nil
}

// Sum adds up the series called name that have all the labels, each given as "label=value".
// It is 0 if there are none, and NaN if their lines are malformed.
func (m Metrics) Sum(name string, labels ...string) float64 {
	// The parser gets no HELP or TYPE lines, since several scrapes repeat them. It then takes each
	// series by itself, so a histogram's _count can be asked for by that name.
	var lines strings.Builder
	for line := range strings.Lines(string(m)) {
		if strings.HasPrefix(line, name) {
			lines.WriteString(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(lines.String()))
	if err != nil {
		return math.NaN()
	}
	var sum float64
	for _, series := range families[name].GetMetric() {
		lacking := slices.Clone(labels)
		for _, pair := range series.GetLabel() {
			lacking = slices.DeleteFunc(lacking, func(label string) bool {
				return label == pair.GetName()+"="+pair.GetValue()
			})
		}
		if len(lacking) == 0 {
			sum += series.GetUntyped().GetValue()
		}
	}
	return sum
}
