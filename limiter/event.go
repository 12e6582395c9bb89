package limiter

import "time"

// An EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of events.
const (
	ThresholdReached EventKind = iota + 1 // a percentage of [Check.NotifyAt]
	BanStarted                            // by [Check.Ban], not by hand
)

// An Event is something that happened to a key, and that someone may want to hear of. Stores pass events to
// the OnEvent function of their options, once over all nodes. In an outage, each node that bans a key says so.
type Event struct {
	Kind   EventKind
	Key    Key
	Name   string // the check's
	At     time.Time
	Window Window // the one that filled up; its Limit includes grants
	Used   int64
	DryRun bool

	Threshold int       // for ThresholdReached: the percentage
	Until     time.Time // for BanStarted: when the ban ends
}
