package importer

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/limiter"
)

// The bundled plugins keep one Redis string for each client and period:
//
//	ratelimit:ROUTE:SERVICE:IDENTIFIER:START:PERIOD
//	response-ratelimit:ROUTE:SERVICE:IDENTIFIER:START:NAME:PERIOD
//
// ROUTE and SERVICE are the ids that the instance is attached to, or noEntity. START is in Unix
// milliseconds. Nothing is escaped, so IDENTIFIER and NAME may hold colons.
const (
	requestPrefix  = "ratelimit:"
	responsePrefix = "response-ratelimit:"
	keyPattern     = "r*atelimit:*"
	noEntity       = "00000000-0000-0000-0000-000000000000"
)

// An origin is a limit of a bundled plugin, as its keys name it.
type origin struct {
	route, service string // ids, or empty
	entry          string // the NAME of response-ratelimiting; empty for rate-limiting
}

// A key is a parsed Redis key of a bundled plugin.
type key struct {
	origin
	identifier string
	window     time.Duration
}

// parseKey reads a key. It reports false for any other key, and for one whose period is not running.
func parseKey(name string, now time.Time) (k key, ok bool) {
	rest, isResponse := strings.CutPrefix(name, responsePrefix)
	if !isResponse {
		rest, ok = strings.CutPrefix(name, requestPrefix)
		if !ok {
			return k, false
		}
	}
	k.route, rest, _ = strings.Cut(rest, ":")
	k.service, rest, _ = strings.Cut(rest, ":")
	i := slices.IndexFunc(migrate.Periods, func(p migrate.Period) bool { return strings.HasSuffix(rest, ":"+p.Name) })
	if i < 0 || len(k.route) != len(noEntity) || len(k.service) != len(noEntity) {
		return k, false
	}
	k.route = strings.TrimPrefix(k.route, noEntity)
	k.service = strings.TrimPrefix(k.service, noEntity)
	k.window = migrate.Periods[i].Size

	rest = strings.TrimSuffix(rest, migrate.Periods[i].Name)
	start := ":" + strconv.FormatInt(periodStart(now, k.window).UnixMilli(), 10) + ":"
	at := strings.LastIndex(rest, start)
	if at < 0 {
		return k, false
	}
	k.identifier = rest[:at]
	k.entry = strings.TrimSuffix(rest[at+len(start):], ":")
	return k, isResponse == (k.entry != "")
}

// periodStart returns when a bundled plugin's running period began. Its calendar is UTC.
func periodStart(now time.Time, size time.Duration) time.Time {
	now = now.UTC()
	switch size {
	case limiter.Year:
		return time.Date(now.Year(), time.January, 1, 0, 0, 0, 0, time.UTC)
	case limiter.Month:
		return time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	}
	return now.Truncate(size)
}
