package quota

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

// A Report is a client's counters. After a change it has those that were changed.
type Report struct {
	Client  string `json:"client"`
	Refused bool   `json:"refused" doc:"Whether the client's next request would be refused, after any change."`

	AsOf   Moment  `json:"limits_as_of" enum:"now,before_change" doc:"The moment that limits describes."`
	Limits []Limit `json:"limits"`

	// Refusals is what the nodes' samples of recent refusals hold, the latest first. Only Inspect sets it.
	Refusals []activity.Refusal `json:"refusals,omitempty"`

	// Unchecked says what the call could not find out, or could not change. Unless it is empty, the call
	// has done only a part of what was asked.
	Unchecked []string `json:"unchecked"`
	Notes     []string `json:"notes"`
}

// A Moment says when a report's limits were read.
type Moment string

// The moments. A reset and an unban report what they have removed.
const (
	Now          Moment = "now"
	BeforeChange Moment = "before_change"
)

// A Limit is the client's standing under one main limit or rule.
type Limit struct {
	Redis      string `json:"redis"`
	Namespace  string `json:"namespace"`
	Scope      string `json:"scope,omitempty"`
	Rule       string `json:"rule,omitempty"`
	Group      string `json:"group,omitempty"` // the client's entry in group_limits
	Place      string `json:"place,omitempty"` // the route, service or path that is part of the identity
	Identifier string `json:"identifier"`
	Identity   string `json:"identity"`
	SharedBy   string `json:"shared_by,omitempty"` // whose counter it is, unless it is the client's own
	Currency   string `json:"currency,omitempty"`  // if set, all amounts are millionths of it
	Cost       int64  `json:"cost"`                // of the next request
	Unused     bool   `json:"unused,omitempty" doc:"It applies to the client, but Redis has no count, grant or ban."`

	BannedUntil time.Time     `json:"banned_until,omitzero"`
	Windows     []Window      `json:"windows"`
	Grants      []GrantRecord `json:"grants,omitempty"`
}

// A Window is one counter. Times are whole seconds, rounded up.
type Window struct {
	Size      int64  `json:"window"`
	Type      string `json:"window_type"`
	Limit     int64  `json:"limit"`
	Granted   int64  `json:"granted,omitempty"` // the part of Limit that comes from grants
	Burst     int64  `json:"burst_size,omitempty"`
	Used      int64  `json:"used"`
	Overage   int64  `json:"overage,omitempty"` // the part of Used that was past Limit
	Remaining int64  `json:"remaining"`
	Reset     int64  `json:"reset"`

	RetryAfter int64 `json:"retry_after"`   // 0 if it has room for the next request, and Never if no wait helps
	Ban        int64 `json:"ban,omitempty"` // until the client's ban ends
	DryRun     bool  `json:"dry_run,omitempty"`

	// Stale marks a counter that an earlier config left behind. It refuses nothing.
	Stale bool `json:"stale,omitempty"`

	History []PastPeriod `json:"history,omitempty"` // newest first
}

// Never is the RetryAfter of a window that is too small for the next request even when it is empty.
const Never = -1

// A PastPeriod is a calendar period that has ended, and in which the client used something.
type PastPeriod struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Limit   int64     `json:"limit"`
	Used    int64     `json:"used"`
	Overage int64     `json:"overage"`
}

// A GrantRecord is a grant that Redis remembers.
type GrantRecord struct {
	ID      string    `json:"id"`
	Amount  int64     `json:"amount"`
	Left    int64     `json:"left"`
	Keep    bool      `json:"keep"`
	Revoked bool      `json:"revoked,omitempty"`
	At      time.Time `json:"at"`
}

func seconds(d time.Duration) int64 {
	if d == limiter.Never {
		return Never
	}
	return int64((d + time.Second - 1) / time.Second)
}

func windowOf(s limiter.Status, dryRun bool) Window {
	return Window{
		Size:       seconds(s.Size),
		Type:       s.Algorithm.String(),
		Limit:      s.Limit,
		Granted:    s.Granted,
		Burst:      s.Burst,
		Used:       s.Used,
		Overage:    s.Overage,
		Remaining:  s.Remaining,
		Reset:      seconds(s.Reset),
		RetryAfter: seconds(s.Wait),
		Ban:        seconds(s.Ban),
		DryRun:     dryRun,
	}
}

// report describes some of the account's counters. incomplete is what the call could not do.
func (a *account) report(counters []*counter, incomplete *remarks) *Report {
	r := &Report{Client: a.client.String(), AsOf: Now, Limits: []Limit{}}
	for _, c := range counters {
		r.Limits = append(r.Limits, a.describeCounter(c))
	}
	if len(counters) == 0 {
		a.explainAbsence()
	}
	r.Unchecked = incomplete.sentences()
	r.Notes = a.notes.sentences()
	return r
}

// reportRemoval describes counters as they were before a reset or an unban, and says whether the client is
// refused all the same.
func (a *account) reportRemoval(ctx context.Context, changed []*counter) *Report {
	after := make([]*counter, len(a.counters))
	for i, c := range a.counters {
		again := *c
		after[i] = &again
	}
	err := a.read(ctx, after...)
	if err != nil {
		a.unreached.add("Whether the client is still refused is not known: %v.", err)
		after = nil
	}
	for _, c := range a.refusing(after) {
		a.noteRefusal(c)
	}
	r := a.report(changed, &a.unreached)
	r.AsOf = BeforeChange
	r.Refused = a.isRefused(after)
	return r
}

// noteRefusal says why a counter refuses the client after a change.
func (a *account) noteRefusal(c *counter) {
	var cause string
	switch {
	case !c.own:
		cause = "still refuses the client, which shares the counter of " + a.describe(split(c.Key))
	case !c.stored.BannedUntil.IsZero():
		cause = "still bans the client"
	case slices.ContainsFunc(c.next, func(s limiter.Status) bool { return s.Wait == limiter.Never }):
		cause = "is too low for any request, so the client is still refused"
	case c.Ban > 0:
		cause = "is still used up, so the next request starts a new ban. 'ratelimitctl reset' clears the count"
	default:
		cause = "is still used up, so the client is still refused. 'ratelimitctl reset' clears the count"
	}
	if c.limit.known() {
		a.notes.about(c.limit, cause)
	} else {
		a.notes.add("%s %s.", c.title(), cause)
	}
}

func (a *account) describeCounter(c *counter) Limit {
	l := Limit{
		Redis:       c.redis.String(),
		Namespace:   c.Key.Namespace,
		Scope:       a.scopes(c),
		Rule:        c.Key.Rule,
		Group:       c.group,
		Identifier:  c.Key.Kind,
		Identity:    c.Key.Value,
		Currency:    c.currency,
		Cost:        c.Units(),
		BannedUntil: c.stored.BannedUntil.UTC(),
		Windows:     []Window{},
	}
	if !c.own {
		l.SharedBy = a.describe(split(c.Key))
	} else if places, ok := a.client.within(c.Key); ok {
		l.Place = a.describe(places)
	}
	for _, status := range c.next {
		w := windowOf(status, c.DryRun)
		w.History = c.history(status.Window)
		l.Windows = append(l.Windows, w)
	}
	for _, stored := range c.stored.Windows {
		if a.dropped(c.Key, stored.Window) {
			w := windowOf(stored.Status, false)
			w.Stale = true
			w.RetryAfter = 0
			l.Windows = append(l.Windows, w)
		}
	}
	for _, g := range c.stored.Grants {
		l.Grants = append(l.Grants, GrantRecord{
			ID: g.ID, Amount: g.Units, Left: g.Left, Keep: g.Keep, Revoked: g.Revoked, At: g.At.UTC(),
		})
	}
	return l
}

func (c *counter) history(w limiter.Window) []PastPeriod {
	var history []PastPeriod
	for _, p := range c.usageOf(w).History {
		history = append(history,
			PastPeriod{Start: p.Start, End: p.End, Limit: p.Limit, Used: p.Used, Overage: p.Overage})
	}
	return history
}

// maxScopes is how many of the instances that share a counter are named.
const maxScopes = 3

// scopes says where a counter's instances are attached. The Admin API gives only the id of a consumer.
func (a *account) scopes(c *counter) string {
	var scopes []string
	for _, in := range c.instances[:min(len(c.instances), maxScopes)] {
		scope := scopeOf(in)
		if a.client.listed {
			scope = strings.Replace(scope, a.client.consumer.ID, a.client.consumer.Label(), 1)
		}
		scopes = append(scopes, scope)
	}
	if more := len(c.instances) - maxScopes; more > 0 {
		scopes = append(scopes, fmt.Sprint(more, " more"))
	}
	return strings.Join(scopes, "; ")
}
