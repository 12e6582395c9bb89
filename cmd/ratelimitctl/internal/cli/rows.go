package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"

	"rate-limiting-go/cmd/ratelimitctl/internal/plaintext"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

// A rowWriter prints the rows of a usage list as they come, and holds none.
type rowWriter interface {
	Write(*quota.Row) error
	end(quota.Missing) error
}

// textRows have columns of a fixed width, since aligning them would mean holding every row.
type textRows struct {
	out   *bufio.Writer
	begun bool
}

func (t *textRows) Write(r *quota.Row) error {
	const columns = "%-36s  %-10s  %-16s  %-10s  %-7s  %-16s  %12s  %12s  %12s\n"
	if !t.begun {
		t.begun = true
		fmt.Fprintf(t.out, columns,
			"CLIENT", "BY", "NAMESPACE", "RULE", "WINDOW", "SINCE (UTC)", "LIMIT", "USED", "OVERAGE")
	}
	since := "-"
	if !r.Start.IsZero() {
		since = r.Start.Format("2006-01-02 15:04")
	}
	text := func(cell string) string { return plaintext.Escape(cmp.Or(cell, "-"), "") }
	amount := amountsIn(r.Currency)
	_, err := fmt.Fprintf(t.out, columns, text(r.Client), text(r.Identifier), text(r.Namespace), text(r.Rule),
		quota.WindowName(r.Window), since, amount(r.Limit), amount(r.Used), amount(r.Overage))
	return err
}

func (*textRows) end(quota.Missing) error { return nil }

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
