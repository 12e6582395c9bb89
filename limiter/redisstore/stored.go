package redisstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/internal/zones"
)

// A storedKey is all that Redis holds for one key.
type storedKey struct {
	key         limiter.Key
	counters    counter.Set // shortest first
	bannedUntil int64
	journalText string
	damaged     bool // something could not be read, and is left out
}

// A hash is the fields and values of a key, in turn.
type hash []string

// get returns the value of the field that is made of a mark and a counter's field.
func (h hash) get(mark byte, field string) string {
	for i := 0; i+1 < len(h); i += 2 {
		if len(h[i]) == len(field)+1 && h[i][0] == mark && h[i][1:] == field {
			return h[i+1]
		}
	}
	return ""
}

// decode reads a key's hash as it was last written. A log gets only its window.
func (k *storedKey) decode(h hash, wanted span) {
	for i := 0; i+1 < len(h); i += 2 {
		field, value := h[i], h[i+1]
		switch {
		case field == banField:
			k.bannedUntil = (&reader{rest: value}).number()
		case field == journalField:
			k.journalText = value
		case field != "" && field[0] >= 'a': // not a mark
			k.decodeCounter(h, field, value, wanted)
		}
	}
	k.counters.Sort()
}

func (k *storedKey) decodeCounter(h hash, field, value string, wanted span) {
	w, isCounter := parseField(field)
	if !isCounter {
		return
	}
	r := reader{rest: value}
	state := counter.State{At: r.number(), Count: r.number(), Previous: r.number()}
	w.Limit = r.number()
	w.Burst = r.number()
	var overage int64
	if w.Algorithm.CanGrant() { // which has no burst
		overage = w.Burst
		w.Burst = 0
	}
	if r.end() != nil || w.Validate() != nil || min(state.At, state.Count, state.Previous) < 0 {
		k.damaged = true
		return
	}

	c := counter.Counter{Window: w}
	c.SetOverage(overage)
	var details counter.Details
	if text := h.get(termsMark, field); text != "" && w.Algorithm.CanGrant() {
		state, details = decodeExtras(&c, state, text)
	}
	if w.Algorithm != limiter.SlidingLog {
		c.Restore(state, details, 0, 0)
	}
	if c.Algorithm == limiter.Calendar {
		ledger, ok := decodeLedger(h.get(ledgerMark, field), h.get(historyMark, field), wanted)
		if !ok {
			k.damaged = true
			ledger = storedLedger{}
		}
		c.ResumeLedger(&ledger.Ledger, ledger.start, ledger.covered, ledger.kept)
	}
	k.counters = append(k.counters, c)
}

// decodeExtras reads what the field after termsMark adds to a window's state, and gives c its calendar.
func decodeExtras(c *counter.Counter, s counter.State, text string) (counter.State, counter.Details) {
	r := reader{rest: text}
	writtenAt := r.number()
	start := r.number()
	end := r.number()
	previous := r.number()
	d := counter.Details{
		Grant:            max(r.number(), 0),
		PreviousGrant:    max(r.number(), 0),
		LastThreshold:    r.number(),
		ThresholdExpires: r.number(),
	}
	if r.rest != "" && (c.Algorithm == limiter.Calendar || c.Algorithm == limiter.Fixed && c.Size == limiter.Day) {
		c.Algorithm = limiter.Calendar
		c.SetCalendar(parseCalendar(r.rest))
	}

	// The state is the newer if release 0.1.0 wrote it last, which turned every window by UTC.
	switch turned := s.At > writtenAt; {
	case turned && s.At >= end:
		d.Grant, d.PreviousGrant = 0, d.Grant
		if s.At-end >= c.Size.Milliseconds()/2 {
			d.PreviousGrant = 0
		}
	case turned:
		s = counter.State{At: start, Count: s.Count + s.Previous, Previous: previous}
		d.End = end
	default:
		s.At = start
		d.End = end
	}
	return s, d
}

// advance lets time pass until now.
func (k *storedKey) advance(now int64) {
	k.counters.Advance(now)
	if k.bannedUntil > now {
		k.counters.Ban(now, k.bannedUntil)
	}
}

var errJournal = errors.New("the key's record of grants is damaged")

func (k *storedKey) journal() (j counter.Journal, err error) {
	if k.journalText == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(k.journalText), &j); err != nil {
		return nil, fmt.Errorf("%w: %w", errJournal, err)
	}
	return j, nil
}

// usage describes the advanced key in u, without its grants.
func (k *storedKey) usage(u *limiter.Usage, now int64) {
	k.counters.Usage(u, k.key, k.bannedUntil, now)
	u.Damaged = k.damaged
}

// appendCalendar appends a calendar's name, such as "17 Europe/Berlin".
func appendCalendar(text []byte, cal counter.Calendar) []byte {
	text = append(strconv.AppendInt(text, int64(cal.BillingDay), 10), ' ')
	return append(text, strings.ReplaceAll(cal.Zone.String(), "\x00", "")...)
}

// parseCalendar is the inverse of appendCalendar. It takes a zone that this program does not know for UTC.
func parseCalendar(text string) (cal counter.Calendar) {
	day, name, _ := strings.Cut(text, " ")
	if n, _ := strconv.Atoi(day); n >= 1 && n <= 31 {
		cal.BillingDay = n
	}
	if zone, _ := zones.Load(name); zone != time.UTC {
		cal.Zone = zone
	}
	return cal
}
