package ratelimit

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/ratelimit/config"
)

var periodNames = map[time.Duration]string{
	time.Second: "Second", time.Minute: "Minute", time.Hour: "Hour",
	24 * time.Hour: "Day", limiter.Month: "Month", limiter.Year: "Year",
}

// A headerWriter describes decisions to clients, in one config's styles.
type headerWriter struct {
	styles config.HeaderStyles
	hidden bool
	dryRun bool
	sizes  map[time.Duration]*sizeNames
}

// sizeNames are the names that go with one window size, made once.
type sizeNames struct {
	kongLimit, kongRemaining string
	epoch                    epochNames
	ietfPolicy               string
}

type epochNames struct{ limit, remaining, reset string }

func newEpochNames(suffix string) epochNames {
	return epochNames{
		limit:     "X-RateLimit-Limit" + suffix,
		remaining: "X-RateLimit-Remaining" + suffix,
		reset:     "X-RateLimit-Reset" + suffix,
	}
}

var unsuffixed = newEpochNames("")

func newHeaderWriter(cfg *config.Config) *headerWriter {
	w := &headerWriter{
		styles: cfg.HeaderStyles,
		hidden: cfg.HideClientHeaders,
		dryRun: cfg.DryRun,
		sizes:  map[time.Duration]*sizeNames{},
	}
	for _, window := range cfg.AllWindows() {
		number := strconv.FormatInt(seconds(window.Size), 10)
		period, ok := periodNames[window.Size]
		if !ok {
			period = number
		}
		w.sizes[window.Size] = &sizeNames{
			kongLimit:     "X-RateLimit-Limit-" + period,
			kongRemaining: "X-RateLimit-Remaining-" + period,
			epoch:         newEpochNames("-" + number),
			ietfPolicy:    strings.ToLower(period),
		}
	}
	return w
}

// write adds the headers for d. Where several limits have a window of one size, that size's headers
// describe the tightest.
func (w *headerWriter) write(h *engine.Fields, d *limiter.Decision) {
	tightest := d.Tightest()
	if w.hidden || tightest == nil { // only dry runs may apply
		return
	}
	if w.styles.Kong {
		h.Number("RateLimit-Limit", tightest.Limit)
		h.Number("RateLimit-Remaining", tightest.Remaining)
		h.Number("RateLimit-Reset", seconds(tightest.Reset))
	}
	if w.styles.Epoch || !d.Allowed && !w.dryRun {
		unsuffixed.write(h, tightest, d.Now)
	}

	var policies, states []string
	for i := range d.Windows {
		s := &d.Windows[i]
		if d.TightestOf(s.Size) != s {
			continue
		}
		names := w.sizes[s.Size]
		if w.styles.Kong {
			h.Number(names.kongLimit, s.Limit)
			h.Number(names.kongRemaining, s.Remaining)
		}
		if w.styles.Epoch {
			names.epoch.write(h, s, d.Now)
		}
		if w.styles.IETF {
			policy := fmt.Sprintf("%q;q=%d;w=%d", names.ietfPolicy, s.Limit, seconds(s.Size))
			policies = append(policies, policy)
			// t is when there is room again. In a refusal, Retry-After must not be earlier.
			untilRoom := cmp.Or(seconds(s.Wait), seconds(s.Reset))
			states = append(states, fmt.Sprintf("%q;r=%d;t=%d", names.ietfPolicy, s.Remaining, untilRoom))
		}
	}
	if w.styles.IETF {
		h.Text("RateLimit-Policy", strings.Join(policies, ", "))
		h.Text("RateLimit", strings.Join(states, ", "))
	}
}

func (n epochNames) write(h *engine.Fields, s *limiter.Status, now time.Time) {
	h.Number(n.limit, s.Limit)
	h.Number(n.remaining, s.Remaining)
	h.Number(n.reset, resetTime(s, now))
}

// resetTime returns when the window resets, in Unix seconds, rounded up.
func resetTime(s *limiter.Status, now time.Time) int64 {
	return now.Add(s.Reset + time.Second - 1).Unix()
}
