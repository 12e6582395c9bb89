package redisstore

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// decodeHash returns the counters in a key's hash as they were last written, shortest first. A log
// has only its window. It leaves out a field that is damaged.
func decodeHash(fields map[string]string, counters counter.Set) counter.Set {
	bannedUntil := (&reader{rest: fields[banField]}).number()
	for field, value := range fields {
		if w, ok := parseField(field); ok {
			if c, ok := decodeCounter(w, value, fields[string(termsMark)+field], bannedUntil); ok {
				counters = append(counters, c)
			}
		}
	}
	slices.SortFunc(counters, func(a, b counter.Counter) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Algorithm, b.Algorithm))
	})
	return counters
}

// decodeCounter reads a counter's state and terms, as load in lua/terms.lua does.
func decodeCounter(w limiter.Window, state, terms string, bannedUntil int64) (c counter.Counter, ok bool) {
	r := reader{rest: state}
	s := counter.State{At: r.number(), Count: r.number(), Previous: r.number()}
	w.Limit, w.Burst = r.number(), r.number()
	if r.end() != nil || w.Validate() != nil || min(s.At, s.Count, s.Previous) < 0 {
		return c, false
	}
	c.Window = w
	if w.Algorithm == limiter.SlidingLog {
		return c, true
	}

	t := counter.Details{BannedUntil: bannedUntil}
	if terms != "" && w.Algorithm.CanGrant() {
		r = reader{rest: terms}
		writtenAt, start, end, previous := r.number(), r.number(), r.number(), r.number()
		t.Grant, t.PreviousGrant, t.LastThreshold, t.ThresholdExpires = max(r.number(), 0), max(r.number(), 0), r.number(), r.number()
		switch turned := s.At > writtenAt; { // by a node of release 0.1.0
		case turned && s.At >= end:
			if t.Grant, t.PreviousGrant = 0, t.Grant; s.At-end >= w.Size.Milliseconds()/2 {
				t.PreviousGrant = 0
			}
		case turned:
			s, t.End = counter.State{At: start, Count: s.Count + s.Previous, Previous: previous}, end
		default:
			s.At, t.End = start, end
		}
		if r.rest != "" && (w.Algorithm == limiter.Calendar || w.Algorithm == limiter.Fixed && w.Size == limiter.Day) {
			c.Algorithm = limiter.Calendar
			c.SetCalendar(parseCalendar(r.rest))
		}
	}
	c.Restore(s, t, 0, 0)
	return c, true
}

// appendCalendar appends a calendar's name, such as "17 Europe/Berlin".
func appendCalendar(text []byte, cal counter.Calendar) []byte {
	text = append(strconv.AppendInt(text, int64(cal.BillingDay), 10), ' ')
	return append(text, strings.ReplaceAll(cal.Zone.String(), "\x00", "")...)
}

var zones sync.Map // of *time.Location, by name

// parseCalendar is the inverse of appendCalendar. It takes a zone that this program does not know for UTC.
func parseCalendar(text string) (cal counter.Calendar) {
	day, name, _ := strings.Cut(text, " ")
	if n, _ := strconv.Atoi(day); n >= 1 && n <= 31 {
		cal.BillingDay = n
	}
	zone, ok := zones.Load(name)
	if !ok {
		loaded, _ := time.LoadLocation(name)
		zone, _ = zones.LoadOrStore(strings.Clone(name), loaded)
	}
	if zone != time.UTC {
		cal.Zone = zone.(*time.Location)
	}
	return cal
}
