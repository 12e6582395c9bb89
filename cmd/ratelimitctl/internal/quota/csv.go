package quota

import (
	"encoding/csv"
	"io"
	"strconv"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/plaintext"
)

var csvColumns = []string{
	"client", "identifier", "identity", "namespace", "rule", "window", "window_type", "start", "end",
	"limit", "used", "overage", "currency",
}

// A CSV writes rows that a spreadsheet shows as text, whatever the clients are called.
type CSV struct {
	out   *csv.Writer
	cells []string
	times map[int64]string // most rows share theirs
}

// maxTimes bounds the times that a CSV remembers.
const maxTimes = 4096

// NewCSV returns a writer that begins with the names of the columns.
func NewCSV(out io.Writer) *CSV {
	c := &CSV{out: csv.NewWriter(out), times: map[int64]string{}}
	_ = c.out.Write(csvColumns) // a later Write, or Flush, meets the same error
	return c
}

// Write adds a row.
func (c *CSV) Write(r *Row) error {
	c.cells = append(c.cells[:0],
		plaintext.Cell(r.Client), plaintext.Cell(r.Identifier), plaintext.Cell(r.Identity),
		plaintext.Cell(r.Namespace), plaintext.Cell(r.Rule),
		strconv.FormatInt(r.Window, 10), r.Type, c.time(r.Start), c.time(r.End),
		strconv.FormatInt(r.Limit, 10), strconv.FormatInt(r.Used, 10), strconv.FormatInt(r.Overage, 10),
		plaintext.Cell(r.Currency),
	)
	return c.out.Write(c.cells)
}

func (c *CSV) time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	text, known := c.times[t.Unix()]
	if !known {
		if len(c.times) >= maxTimes {
			clear(c.times)
		}
		text = t.Format(time.RFC3339)
		c.times[t.Unix()] = text
	}
	return text
}

// Flush writes what is buffered.
func (c *CSV) Flush() error {
	c.out.Flush()
	return c.out.Error()
}
