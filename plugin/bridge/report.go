package bridge

import (
	"strconv"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
)

// The facts that reports.lua adds to a "finish" message.
const (
	answeredReports facts.Fact = "answered"   // the serial numbers of earlier ones, whose answers have come
	firstSent       facts.Fact = "first_sent" // in Unix milliseconds, if this one has been sent before
)

// A report is the [engine.Report] in a "finish" message. No more of its facts can be fetched.
type report struct {
	*source
	receipt *limiter.Receipt
}

// readReport takes a report's acknowledgements, and gives it its receipt.
func (t *tickets) readReport(serial uint64, s *source) report {
	t.acknowledge(s.Get(answeredReports))
	receipt := &limiter.Receipt{ID: serial}
	if text := s.Get(firstSent); text != "" {
		millis, _ := strconv.ParseInt(text, 10, 64) // what is no number counts as long ago
		receipt.FirstSent = time.UnixMilli(millis)
	}
	return report{source: s, receipt: receipt}
}

// Err implements [facts.Source].
func (report) Err() error { return nil }

// Receipt implements [engine.Report].
func (r report) Receipt() *limiter.Receipt { return r.receipt }
