package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"rate-limiting-go/cmd/ratelimitctl/internal/plaintext"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

// A rowWriter prints the rows of a usage list as they come, and holds few.
type rowWriter interface {
	Write(*quota.Row) error
	end(quota.Missing) error
}

// textRows are aligned a batch at a time, since aligning them all would mean holding every row. A column
// never gets narrower.
type textRows struct {
	out    *bufio.Writer
	batch  []textRow
	widths [len(textHeadings)]int
	begun  bool
}

// A textRow has the columns of textHeadings. Those from firstAmount on are aligned to the right.
type textRow [9]string

var textHeadings = textRow{
	"CLIENT", "BY", "NAMESPACE", "RULE", "WINDOW", "SINCE (UTC)", "LAST LIMIT", "USED", "OVERAGE",
}

const (
	firstAmount = 6
	batchOfRows = 1000
)

func (t *textRows) Write(r *quota.Row) error {
	if !t.begun {
		t.begun = true
		t.hold(textHeadings)
	}
	since := "-"
	if !r.Start.IsZero() {
		since = r.Start.Format("2006-01-02 15:04")
	}
	text := func(cell string) string { return plaintext.Escape(cmp.Or(cell, "-"), "") }
	amount := amountsIn(r.Currency)
	t.hold(textRow{
		text(r.Client), text(r.Identifier), text(r.Namespace), text(r.Rule),
		quota.WindowName(r.Window), since, amount(r.Limit), amount(r.Used), amount(r.Overage),
	})
	if len(t.batch) < batchOfRows {
		return nil
	}
	return t.printBatch()
}

func (t *textRows) hold(row textRow) {
	t.batch = append(t.batch, row)
	for i, cell := range row {
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
	}
}

func (t *textRows) printBatch() error {
	for _, row := range t.batch {
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell))
			if i < firstAmount {
				row[i] = cell + padding
			} else {
				row[i] = padding + cell
			}
		}
		_, err := t.out.WriteString(strings.Join(row[:], "  ") + "\n")
		if err != nil {
			return err
		}
	}
	t.batch = t.batch[:0]
	return nil
}

func (t *textRows) end(quota.Missing) error { return t.printBatch() }

// jsonRows are one object, with a row on each line.
type jsonRows struct {
	out   *bufio.Writer
	begun bool
}

func (j *jsonRows) Write(r *quota.Row) error {
	before := ",\n  "
	if !j.begun {
		before = "{\"usage\": [\n  "
		j.begun = true
	}
	return j.print(before, r, "")
}

func (j *jsonRows) end(missing quota.Missing) error {
	before := "\n], \"missing\": "
	if !j.begun {
		before = "{\"usage\": [], \"missing\": "
	}
	return j.print(before, missing, "}\n")
}

func (j *jsonRows) print(before string, value any, after string) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = j.out.WriteString(before + plaintext.Escape(string(encoded), "") + after)
	return err
}

type csvRows struct{ *quota.CSV }

func (c csvRows) end(quota.Missing) error { return c.Flush() }
