package counter

import (
	"time"

	"rate-limiting-go/limiter"
)

// Announce passes the events in the result of an opened check to onEvent, which may be nil.
func (s Set) Announce(onEvent func(limiter.Event), check *limiter.Check, now int64, r Result) {
	if onEvent != nil && (r.Threshold > 0 || r.BanStarted) {
		s.announce(onEvent, check, now, r)
	}
}

func (s Set) announce(onEvent func(limiter.Event), check *limiter.Check, now int64, r Result) {
	if r.Threshold > 0 {
		event := s.find(check.Windows[check.Longest()]).event(limiter.ThresholdReached, check, now)
		event.Threshold = r.Threshold
		onEvent(event)
	}
	if r.BanStarted {
		event := s.fullest(check, now).event(limiter.BanStarted, check, now)
		event.Until = time.UnixMilli(s.BannedUntil())
		onEvent(event)
	}
}

func (c *Counter) event(kind limiter.EventKind, check *limiter.Check, now int64) limiter.Event {
	window := c.Window
	window.Limit += c.read().Grant + c.read().Kept
	return limiter.Event{
		Kind:   kind,
		Key:    check.Key,
		Name:   NameOf(check),
		At:     time.UnixMilli(now),
		Window: window,
		Used:   c.Used(now),
		DryRun: check.DryRun,
	}
}
