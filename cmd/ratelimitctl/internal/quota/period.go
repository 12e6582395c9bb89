package quota

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
)

// A Period says which of each window's periods to list. The zero value is the present one.
type Period struct {
	previous bool

	// A day, a month or a year stands for the periods that start in it, by each client's own calendar.
	// These are its first day and the day after its last, as dates in UTC.
	from, until time.Time
	size        time.Duration
}

// Previous is the period before the present one.
var Previous = Period{previous: true}

var dateForms = []struct {
	layout string
	size   time.Duration
}{
	{layout: "2006", size: limiter.Year},
	{layout: "2006-01", size: limiter.Month},
	{layout: time.DateOnly, size: limiter.Day},
}

// ParsePeriod reads "" for the present period, "previous", or a date such as 2026, 2026-11 or 2026-11-03.
func ParsePeriod(text string) (Period, error) {
	switch text {
	case "":
		return Period{}, nil
	case "previous":
		return Previous, nil
	}
	for _, form := range dateForms {
		if from, err := time.Parse(form.layout, text); err == nil && from.Year() >= 1970 {
			return Period{from: from, until: addPeriods(from, form.size, 1), size: form.size}, nil
		}
	}
	return Period{}, invalid("period", "a period is a month such as 2026-11, a day, a year, or previous")
}

// String names the period for a sentence.
func (p Period) String() string {
	for _, form := range dateForms {
		if form.size == p.size {
			return p.from.Format(form.layout)
		}
	}
	if p.previous {
		return "the previous period"
	}
	return "the present period"
}

func (p Period) isPresent() bool { return p == Period{} }

func (p Period) isDate() bool { return p.size != 0 }

// in returns when the date begins and ends in a time zone.
func (p Period) in(zone *time.Location) (from, until time.Time) {
	midnight := func(t time.Time) time.Time { return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, zone) }
	return midnight(p.from), midnight(p.until)
}

// holds reports whether a period starts within the date. Its start is in the client's time zone.
func (p Period) holds(period limiter.Period) bool {
	year, month, day := period.Start.Date()
	start := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	return !start.Before(p.from) && start.Before(p.until)
}

// addPeriods moves a time by some calendar days, weeks, months or years.
func addPeriods(t time.Time, size time.Duration, count int) time.Time {
	switch size {
	case limiter.Year:
		return t.AddDate(count, 0, 0)
	case limiter.Month:
		return t.AddDate(0, count, 0)
	}
	return t.AddDate(0, 0, count*int(size/limiter.Day))
}

var windowNames = map[time.Duration]string{
	time.Second: "second", time.Minute: "minute", time.Hour: "hour",
	limiter.Day: "day", limiter.Week: "week", limiter.Month: "month", limiter.Year: "year",
}

// WindowName returns "minute" for 60 seconds, and "90s" for a size that has no name.
func WindowName(seconds int64) string {
	if name, ok := windowNames[time.Duration(seconds)*time.Second]; ok {
		return name
	}
	return fmt.Sprint(seconds, "s")
}

// ParseWindow reads what [WindowName] returns, or a number of seconds.
func ParseWindow(text string) (time.Duration, error) {
	for size, name := range windowNames {
		if name == text {
			return size, nil
		}
	}
	seconds, err := strconv.ParseInt(strings.TrimSuffix(text, "s"), 10, 64)
	if err != nil || seconds < 1 || seconds > int64(limiter.Year/time.Second) {
		return 0, invalid("window", "give a window_size, such as 3600, or a name, such as month")
	}
	return time.Duration(seconds) * time.Second, nil
}
