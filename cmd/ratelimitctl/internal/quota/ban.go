package quota

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/activity"
)

// Ban has each limit that counts the client by itself refuse it, on every node. It replaces a ban that is
// running. If Redis fails half way, the report comes with the error, and has where the client is banned.
func (d *Deployment) Ban(ctx context.Context, q Query, length time.Duration) (*Report, error) {
	if length < time.Second || length > limiter.Year {
		return nil, invalid("duration", "a ban lasts from a second to a year")
	}
	a, err := open(ctx, d.current, &q, present)
	if err != nil {
		return nil, err
	}
	counters := a.distinct(func(c *counter) bool { return c.own && c.isMeant() && !c.DryRun })
	err = a.checkBan(counters)
	if err != nil {
		return nil, err
	}
	banned, err := a.change(ctx, counters, activity.BanStarted, func(c *counter, e *activity.Event) (err error) {
		e.Until, err = c.redis.store.Ban(ctx, c.Key, length)
		c.stored.BannedUntil = e.Until // in case it cannot be read back
		return err
	})
	err = cmp.Or(err, a.read(ctx, banned...))
	r := a.report(banned, &a.unreached)
	r.Refused = len(banned) > 0
	return r, err
}

// checkBan refuses a ban that would hold nowhere, and notes where it will not hold.
func (a *account) checkBan(counters []*counter) error {
	if len(counters) == 0 {
		for _, c := range a.counters {
			if c.DryRun {
				a.notes.about(c.limit, "is a dry run, which refuses nobody")
			} else if c.paysFor() && !c.own {
				a.notes.add("It counts with %s. To ban all who do, name that alone.", a.describe(split(c.Key)))
			}
		}
		return a.notFound("client", fmt.Sprintf("no limit counts %s by itself, so nobody was banned", a.client))
	}
	if !a.trustIDs && slices.ContainsFunc(counters, func(c *counter) bool { return c.guessed }) {
		return &ConflictError{Field: "client", Problem: "nobody was banned. " + a.aboutGuessedIDs()}
	}
	if a.bypasses {
		a.unreached.add("A ban does not hold where the client bypasses the limits.")
	}
	if !a.hasConfig {
		a.unreached.add("The ban holds only in the limits that the client has used: pass --admin or --file.")
	}
	return nil
}

// Unban lifts the bans of the client's own counters, and reports them as they were. The counts stay.
func (d *Deployment) Unban(ctx context.Context, q Query) (*Report, error) {
	a, err := open(ctx, d.current, &q, everything)
	if err != nil {
		return nil, err
	}
	isBanned := func(c *counter) bool { return !c.stored.BannedUntil.IsZero() }
	for _, c := range a.counters {
		if isBanned(c) && !c.own {
			a.unreached.add("It shares the ban of %s. To lift that, name it alone.", a.describe(split(c.Key)))
		}
	}
	counters := a.distinct(func(c *counter) bool { return c.own && isBanned(c) })
	if len(counters) == 0 {
		return nil, a.notFound("client", fmt.Sprintf("found no ban of %s", a.client))
	}
	lifted, err := a.change(ctx, counters, activity.BanLifted, func(c *counter, _ *activity.Event) error {
		_, err := c.redis.store.Unban(ctx, c.Key)
		return err
	})
	return a.reportRemoval(ctx, lifted), err
}

// A Ban is a client that one limit refuses for a time.
type Ban struct {
	Client     string    `json:"client"` // Identity, with the names that are known in place of ids
	Identifier string    `json:"identifier"`
	Identity   string    `json:"identity"`
	Namespace  string    `json:"namespace"`
	Rule       string    `json:"rule"`
	Until      time.Time `json:"until"`
	DryRun     bool      `json:"dry_run,omitempty"` // the limit only reports the ban
}

// A BanList is bans that are running, in no set order.
type BanList struct {
	Bans    []Ban   `json:"bans"`
	Missing Missing `json:"missing"`
	Next    string  `json:"next,omitempty"` // the cursor of the next page; empty after the last
}

// AllBans scans Redis for the bans that are running.
func (d *Deployment) AllBans(ctx context.Context, q Query) (*BanList, error) {
	l, err := list(ctx, d.current, &q)
	if err != nil {
		return nil, err
	}
	bans := &BanList{Bans: []Ban{}}
	consumers := &allConsumers{directory: l.kong}
	nameOf := func(id string) string { return consumers.name(ctx, id) }
	err = l.all(ctx, redisstore.ScanOptions{Banned: true}, l.addingBans(bans, nameOf))
	if err != nil {
		return nil, err
	}
	bans.Missing = l.missingBans()
	if len(bans.Bans) == 0 {
		return bans, l.requireLimit(&q)
	}
	return bans, kongFailed(consumers.err)
}

// Bans is [Deployment.AllBans] a page at a time.
func (d *Deployment) Bans(ctx context.Context, q Query, page Page) (*BanList, error) {
	l, err := list(ctx, d.lastKnown, &q)
	if err != nil {
		return nil, err
	}
	bans := &BanList{Bans: []Ban{}}
	bans.Next, err = l.page(ctx, redisstore.ScanOptions{Banned: true}, page, l.addingBans(bans, l.lookUpConsumer(ctx)))
	if err != nil {
		return nil, err
	}
	bans.Missing = l.missingBans()
	return bans, nil
}

func (l *listing) missingBans() Missing {
	for _, limit := range l.limits() {
		if limit.Ban > 0 && l.countsIn[limit.instance] == nil {
			l.missing.about(limit, inMemory)
		}
	}
	return l.missing.sentences()
}

func (l *listing) addingBans(bans *BanList, consumerName func(id string) string) func(*limiter.Usage) error {
	return func(u *limiter.Usage) error {
		if !u.BannedUntil.IsZero() {
			bans.Bans = append(bans.Bans, Ban{
				Client:     l.name(u.Key, u.Name, consumerName),
				Identifier: u.Key.Kind,
				Identity:   u.Key.Value,
				Namespace:  u.Key.Namespace,
				Rule:       u.Key.Rule,
				Until:      u.BannedUntil.UTC(),
				DryRun:     l.limitOf(u.Key).isDryRun(),
			})
		}
		return nil
	}
}
