package activity

import (
	"crypto/rand"
	"strings"
	"time"

	"rate-limiting-go/limiter"
)

// An EventType says what an [Event] reports.
type EventType string

// The types. Limits cause the first two, and operators the others.
const (
	ThresholdReached EventType = "threshold.reached"
	BanStarted       EventType = "ban.started" // also by hand, and then it has an Actor
	BanLifted        EventType = "ban.lifted"
	GrantAdded       EventType = "grant.added"
	GrantRevoked     EventType = "grant.revoked"
	CountersReset    EventType = "counters.reset"
)

// An Event is something that has happened to one client's counters. It holds nothing of a request.
type Event struct {
	ID   string    `json:"id" doc:"The same each time that the event is delivered."`
	Type EventType `json:"type" doc:"Such as threshold.reached, ban.started or grant.added."`
	Time time.Time `json:"time"`
	Client
	Name  string `json:"client" doc:"The identity, with a name in place of an id."`
	Rule  string `json:"rule"`
	Actor string `json:"actor,omitempty" doc:"Who asked for the change. Empty if a limit made it."`

	Window int64 `json:"window,omitempty" doc:"In seconds."`
	Limit  int64 `json:"limit,omitempty"`
	Used   int64 `json:"used,omitempty" doc:"In a reset, what was cleared."`
	DryRun bool  `json:"dry_run,omitempty"`

	Threshold int       `json:"threshold,omitempty" doc:"The percentage of notify_at that was reached."`
	Until     time.Time `json:"until,omitzero" doc:"When the ban ends."`
	GrantID   string    `json:"grant_id,omitempty"`
	Amount    int64     `json:"amount,omitempty" doc:"What was granted, or taken back."`
	Currency  string    `json:"currency,omitempty" doc:"If set, limit, used and amount are millionths of it."`
}

// NewEvent returns an event about a key that happens now.
func NewEvent(kind EventType, key limiter.Key) Event {
	return Event{
		ID:     "evt_" + strings.ToLower(rand.Text()),
		Type:   kind,
		Time:   time.Now().UTC(),
		Client: ClientOf(key).clone(),
		Rule:   strings.Clone(key.Rule),
	}
}

func eventOf(happened limiter.Event) Event {
	kind := ThresholdReached
	if happened.Kind == limiter.BanStarted {
		kind = BanStarted
	}
	e := NewEvent(kind, happened.Key)
	e.Time = happened.At.UTC()
	e.Name = strings.Clone(happened.Name)
	e.Window = int64(happened.Window.Size / time.Second)
	e.Limit = happened.Window.Limit
	e.Used = happened.Used
	e.DryRun = happened.DryRun
	e.Threshold = happened.Threshold
	e.Until = happened.Until.UTC()
	return e
}

// A Stream is a list of events in Redis, in the order of their arrival.
type Stream string

// Anybody can cause bans, by the thousand. They have a stream of their own, where they push nothing else out.
const (
	mainStream Stream = "events"
	banStream  Stream = "bans"
)

// Streams lists them all.
var Streams = []Stream{mainStream, banStream}

func (e *Event) stream() Stream {
	if e.Type == BanStarted && e.Actor == "" {
		return banStream
	}
	return mainStream
}
