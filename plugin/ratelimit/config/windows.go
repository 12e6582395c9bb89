package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/schema"
)

// writtenWindows are the window fields of a limit or a group as they are written, which may break an
// invariant.
type writtenWindows struct {
	limits, sizes, bursts []int64
	algorithm             limiter.Algorithm
	calendar              bool
	overage               int64
	hasZone               bool // the config or the group has a timezone
}

// windowsOf reads the window fields of the main limit or a rule.
func windowsOf(limit schema.Values) writtenWindows {
	w := writtenWindows{hasZone: limit.Root().Has("timezone")}
	limit.Fill(&w)
	return w
}

// groupWindowsOf reads those of an entry of group_limits, which takes from its limit what it does not say.
func groupWindowsOf(group schema.Values) writtenWindows {
	w := windowsOf(group.Parent())
	w.bursts = nil
	w.hasZone = w.hasZone || group.Has("timezone")
	group.Fill(&w)
	return w
}

var (
	windowTypes = schema.OneOf("sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket")

	intoAlgorithm = schema.Bind(func(w *writtenWindows, name string) { w.algorithm, _ = limiter.ParseAlgorithm(name) })
)

var limitField = schema.Field{
	Name: "limit", Type: schema.Array, Required: true, Must: must{schema.Length(1, MaxWindows)},
	Elements: &schema.Field{Type: schema.Integer, Must: must{schema.Between(0, limiter.MaxLimit)}},
	Doc:      "How many requests each window allows. With 0, only grants and `overage` are served.",
	Into:     schema.Bind(func(w *writtenWindows, limits []int64) { w.limits = limits }),
}

var windowSizeField = schema.Field{
	Name: "window_size", Type: schema.Array, IfUnset: "`period`", Must: must{schema.Length(1, MaxWindows)},
	Elements:   &schema.Field{Type: schema.Integer, Must: must{schema.Between(1, limiter.Year.Seconds())}},
	Doc:        "The length of each window in seconds, no two the same. A window of 3600 starts on the hour, in UTC.",
	Invariants: []schema.Invariant{sizesDiffer},
	Into:       schema.Bind(func(w *writtenWindows, sizes []int64) { w.sizes = sizes }),
}

var burstSizeField = schema.Field{
	Name: "burst_size", Type: schema.Array, Must: must{schema.Length(1, MaxWindows)},
	Elements: &schema.Field{Type: schema.Integer, Must: must{schema.Between(0, limiter.MaxLimit)}},
	Doc: "One number for each window. For `token_bucket`, it is how many requests may come at once; 0 or unset " +
		"means the limit. For `leaky_bucket`, it is how many requests may wait; by default none may.",
	Into: schema.Bind(func(w *writtenWindows, bursts []int64) { w.bursts = bursts }),
}

// Periods are the sizes of the windows that follow the calendar, by their names.
var Periods = map[string]time.Duration{
	"day": limiter.Day, "week": limiter.Week, "month": limiter.Month, "year": limiter.Year,
}

// periodField comes after the three fields that it stands for, so that it replaces their defaults.
var periodField = schema.Field{
	Name: "period", Type: schema.String, Must: must{schema.OneOf("day", "week", "month", "year")},
	Doc: "Counts in calendar periods, in place of `window_size`. They turn at midnight in `timezone`, and a week " +
		"starts on Monday.",
	Into: schema.Bind(func(w *writtenWindows, name string) {
		w.sizes = []int64{int64(Periods[name] / time.Second)}
		w.algorithm = limiter.Fixed
		w.calendar = true
	}),
}

var overageField = schema.Field{
	Name: "overage", Type: schema.Integer, IfUnset: "none",
	Must: must{schema.Between(limiter.AnyOverage, limiter.MaxLimit)},
	Doc:  "How many more are served and counted past the limit of the longest window. -1 means any number.",
	Into: schema.Bind(func(w *writtenWindows, units int64) { w.overage = units }),
}

var windowFields = []schema.Field{
	limitField,
	windowSizeField,
	{
		Name: "window_type", Type: schema.String, Default: "sliding", Must: must{windowTypes},
		Doc: "The algorithm. `fixed` starts each window from zero, and `sliding` also counts part of the previous " +
			"one. `sliding_log` is exact, for limits up to 10000. `token_bucket` refills at an even rate, and " +
			"`leaky_bucket` delays requests to that rate.",
		Into: intoAlgorithm,
	},
	burstSizeField,
	{
		Name: "calendar", Type: schema.Boolean, Default: false,
		Doc: "Makes `fixed` windows of 86400, 604800, 2592000 and 31536000 seconds count as `period` does. " +
			"It is for a limit with several windows.",
		Into: schema.Bind(func(w *writtenWindows, on bool) { w.calendar = on }),
	},
	periodField,
	overageField,
}

const overageNeedsPeriods = "overage needs a period, or window_type fixed or sliding"

var logTooLong = fmt.Sprintf(
	"with window_type sliding_log a limit is at most %d: use sliding or token_bucket above that", limiter.MaxLogLimit)

// windowChecks ties the window fields together. windowType is what more burst_size asks of window_type:
// to be set, except in a group, which may take its limit's.
func windowChecks(windowType ...schema.Constraint) []schema.Check {
	sameLength := func(field string) []schema.Check {
		return schema.SameLength("limit", field, MaxWindows, "limit and "+field+" must have the same number of entries")
	}
	return slices.Concat(sameLength("window_size"), sameLength("burst_size"), []schema.Check{
		{
			If:   "burst_size",
			Then: "window_type", Must: append(must{schema.OneOf("token_bucket", "leaky_bucket")}, windowType...),
			Refusal: "burst_size needs window_type token_bucket or leaky_bucket",
		},
		{
			If: "window_type", Is: must{schema.OneOf("sliding_log")},
			Then: "limit", Must: must{schema.Each(schema.Integer, schema.Between(0, limiter.MaxLogLimit))},
			Refusal: logTooLong,
		},
		{
			If: "period", Then: "window_size", Must: must{schema.Unset},
			Refusal: "period takes the place of window_size: remove one of them",
		},
		{
			If: "period", Then: "limit", Must: must{schema.Length(1, 1), schema.Each(schema.Number)},
			Refusal: "with period, limit has one entry: add a rule for each other window",
		},
		{ // Kong cannot tell the default, sliding, from a choice
			If: "period", Then: "window_type", Must: must{schema.OneOf("sliding", "fixed")},
			Refusal: "period counts in fixed windows: remove window_type",
		},
		{
			If: "overage", Is: must{schema.Not(0)}, Then: "window_type", Must: must{schema.OneOf("sliding", "fixed")},
			Refusal: overageNeedsPeriods,
		},
	})
}

func (w writtenWindows) isBucket() bool {
	return w.algorithm == limiter.TokenBucket || w.algorithm == limiter.LeakyBucket
}

// list returns a window for each entry of limit.
func (w writtenWindows) list() []limiter.Window {
	windows := make([]limiter.Window, min(len(w.limits), len(w.sizes)))
	for i := range windows {
		window := limiter.Window{
			Algorithm: w.algorithm,
			Size:      time.Duration(w.sizes[i]) * time.Second,
			Limit:     w.limits[i],
		}
		if i < len(w.bursts) && w.isBucket() {
			window.Burst = w.bursts[i]
		}
		if w.algorithm == limiter.Fixed && w.followsCalendar(window.Size) {
			window.Algorithm = limiter.Calendar
		}
		windows[i] = window
	}
	return windows
}

// followsCalendar reports whether a fixed window follows the calendar. In UTC a fixed day does so by
// itself, and so it goes on doing in the config's time zone.
func (w writtenWindows) followsCalendar(size time.Duration) bool {
	if size == limiter.Day {
		return w.calendar || w.hasZone
	}
	return w.calendar && (size == limiter.Week || size == limiter.Month || size == limiter.Year)
}

// usableOverage is the overage, unless the algorithm has no windows that end.
func (w writtenWindows) usableOverage() int64 {
	if !w.algorithm.CanGrant() {
		return 0
	}
	return w.overage
}

// indexOf returns the position at which a window's size is first written.
func (w writtenWindows) indexOf(size time.Duration) int {
	return slices.Index(w.sizes, int64(size/time.Second))
}

// overflows reports whether so many units could never pass at once. A limit of 0 is meant to admit nothing
// by itself, and overage may make room.
func (w writtenWindows) overflows(units int64) bool {
	return w.overage == 0 && slices.ContainsFunc(w.list(), func(window limiter.Window) bool {
		return window.Limit > 0 && units > window.Capacity()
	})
}

// resolve returns the windows, each of them valid and of a size of its own.
func (w writtenWindows) resolve() []limiter.Window {
	var windows []limiter.Window
	for _, window := range w.list() {
		window = withLimit(window, window.Limit)
		i := slices.IndexFunc(windows, func(kept limiter.Window) bool { return kept.Size == window.Size })
		if i < 0 {
			windows = append(windows, window)
		} else if isTighter(window, windows[i]) {
			windows[i] = window
		}
	}
	return windows
}

func isTighter(w, other limiter.Window) bool {
	return cmp.Or(cmp.Compare(w.Limit, other.Limit), cmp.Compare(w.Capacity(), other.Capacity())) < 0
}

// withLimit returns w with another limit. A sliding log that cannot hold so many entries becomes a
// sliding window.
func withLimit(w limiter.Window, limit int64) limiter.Window {
	w.Limit = limit
	if w.Algorithm == limiter.SlidingLog && limit > limiter.MaxLogLimit {
		w.Algorithm = limiter.Sliding
	}
	return w
}

// widen makes room in each window for one request of the given cost. A bucket keeps its rate.
func widen(windows []limiter.Window, cost int64) {
	for i, w := range windows {
		switch {
		case w.Limit == 0, cost <= w.Capacity():
		case w.Algorithm == limiter.TokenBucket:
			windows[i].Burst = cost
		case w.Algorithm == limiter.LeakyBucket:
			windows[i].Burst = cost - 1
		default:
			windows[i] = withLimit(w, cost)
		}
	}
}
