package harness

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Metrics is a scrape, in Prometheus's text format.
type Metrics string

// Metrics scrapes the server.
func (s *Server) Metrics() (Metrics, error) {
	r := Request{Path: "/metrics"}.send(oneShot, "http://"+s.MetricsAddr)
	if r.Status != http.StatusOK {
		return "", fmt.Errorf("scraping %s: %v", s.Name, r)
	}
	if salt := s.stack.salt; salt != "" {
		r.Body = strings.ReplaceAll(r.Body, salt, "")
	}
	return Metrics(r.Body), nil
}

// Sum adds up the series called name that have all the labels, each given as "label=value".
// It is 0 if there are none.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for line := range strings.Lines(string(m)) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), name)
		if !ok || !strings.HasPrefix(rest, "{") && !strings.HasPrefix(rest, " ") {
			continue
		}
		lacks := func(label string) bool {
			key, value, _ := strings.Cut(label, "=")
			pair := key + "=" + strconv.Quote(value)
			return !strings.Contains(rest, "{"+pair) && !strings.Contains(rest, ","+pair)
		}
		value, err := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64)
		if err == nil && !slices.ContainsFunc(labels, lacks) {
			sum += value
		}
	}
	return sum
}
