package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
)

var _ fleet.Keeper = (*Backend)(nil)

// Audit implements [fleet.Keeper].
func (b *Backend) Audit(ctx context.Context, calls []*fleet.Call) {
	_ = b.askEach(ctx, calls) // each call says whether it was answered
}

var noticeScript = redisconn.NewScript("notice", `return redis.call('HMGET', KEYS[1], 'at')[1] or ''`)

// LastLift implements [fleet.Keeper].
func (b *Backend) LastLift(ctx context.Context) (string, error) {
	call := &redisconn.Call{Script: noticeScript, Keys: []string{b.liftsKey()}}
	b.client.Do(ctx, call)
	return call.Reply, call.Err
}

// SyncJournal implements [fleet.Keeper].
func (b *Backend) SyncJournal(ctx context.Context, c *fleet.Call, earlier counter.Journal) (counter.Journal, error) {
	var synced counter.Journal
	_, err := b.edit(ctx, c.Key, func(stored *storedKey, journal counter.Journal, _ int64) (*edit, error) {
		lost := journal.Missing(earlier)
		synced = slices.Concat(journal, lost)
		if len(lost) == 0 {
			return nil, nil
		}
		slices.SortStableFunc(synced, func(a, b counter.Entry) int { return cmp.Compare(a.At, b.At) })

		e := &edit{intent: amend, counters: stored.counters, journal: synced}
		for i := range stored.counters {
			e.amounts = append(e.amounts, repeat(lost, earlier, &stored.counters[i], c))
		}
		return e, nil
	})
	if errors.Is(err, errJournal) { // which asking again would not mend
		return earlier, nil
	}
	return synced, err
}

// repeat returns what the lost entries of an earlier journal add to an advanced counter. The call has the
// sightings that go with that journal.
func repeat(lost, earlier counter.Journal, c *counter.Counter, call *fleet.Call) (sum amounts) {
	if !c.Algorithm.CanGrant() {
		return sum
	}
	previousStart, _ := c.Calendar().Bounds(c.Window, c.At-1)
	longAgo := false
	for _, e := range lost {
		change := e.ChangeTo(c.Window)
		switch {
		case e.At >= c.At:
			sum.grant += change.Grant
			sum.kept += change.Kept
		case c.Algorithm != limiter.Calendar:
		case e.At >= previousStart:
			sum.previousGrant += change.Grant
			sum.previousKept += change.Kept
		default:
			longAgo = longAgo || change.Kept != 0
		}
	}

	// What was spent of a kept grant long ago is lost with it, so only the node's sighting tells what was left.
	i := slices.IndexFunc(call.Counters, func(seen fleet.Counter) bool { return seen.SameCounter(c.Window) })
	if longAgo && i >= 0 {
		sum.previousKept = keptBefore(c, &call.Counters[i].Seen, earlier) - c.PreviousKept()
	}
	return sum
}

// keptBefore returns the kept grants that the period before c's had on hand, by a sighting and its journal.
func keptBefore(c *counter.Counter, seen *counter.Sighting, journal counter.Journal) int64 {
	switch {
	case seen.Start < c.At:
		return seen.Kept
	case seen.PreviousLimit >= 0:
		return seen.PreviousKept
	}
	kept := seen.Kept // that period spent nothing
	for _, e := range journal {
		if e.At >= c.At {
			kept -= e.ChangeTo(c.Window).Kept
		}
	}
	return kept
}
