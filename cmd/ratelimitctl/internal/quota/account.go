package quota

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/identity"
)

// An account is all the counters that bear on one client, as Redis has them now.
type account struct {
	*view
	query    *Query
	client   *subject
	counters []*counter

	refused  bool // by a limit that answers without counting
	bypasses bool
	trustIDs bool // the ids that a file implies are known to be Kong's

	unchecked remarks // what else may refuse the client
	unreached remarks // where it may have counters of its own that were not found
	notes     remarks
}

// A counter is a key, with the limit that applies to it.
type counter struct {
	limiter.Check // without windows if it was found by a search
	redis         *Connection
	limit         configured
	currency      string
	instances     []*gateway.Instance
	group         string

	own             bool // no other client is charged to it
	fallback        bool // it counts only those of the client's requests that lack the limit's identifier or key
	guessed         bool // its key holds an id that a file only implies
	goesByLastLimit bool // its limit depends on something that is not known

	stored limiter.Usage
	next   []limiter.Status // what the next request would be told
}

func (c *counter) isStored() bool { return len(c.stored.Windows) > 0 || !c.stored.BannedUntil.IsZero() }

// title names the counter's limit at the start of a sentence.
func (c *counter) title() string {
	if c.limit.known() {
		return c.limit.title()
	}
	return "A limit in namespace " + c.Key.Namespace
}

// usageOf returns what Redis has of one window, which may be nothing.
func (c *counter) usageOf(w limiter.Window) limiter.WindowUsage {
	for _, stored := range c.stored.Windows {
		if w.SameCounter(stored.Window) {
			return stored
		}
	}
	return limiter.WindowUsage{}
}

// inUse reports whether the counter has anything to show.
func (c *counter) inUse() bool {
	return hasCounted(&c.stored) || len(c.stored.Grants) > 0 || !c.stored.BannedUntil.IsZero() ||
		slices.ContainsFunc(c.next, func(s limiter.Status) bool { return s.Wait > 0 || s.Granted > 0 })
}

// hasCounted reports whether the plugin has charged a key, now or in a period that Redis keeps.
func hasCounted(u *limiter.Usage) bool {
	wasUsed := func(p limiter.Period) bool { return p.Used > 0 }
	return slices.ContainsFunc(u.Windows, func(w limiter.WindowUsage) bool {
		return w.Used > 0 || wasUsed(w.Previous) || slices.ContainsFunc(w.History, wasUsed)
	})
}

// isMeant reports whether an operator who names the client may mean this counter.
func (c *counter) isMeant() bool { return !c.fallback || c.isStored() }

// paysFor reports whether the counter is the client's own, or that of an organisation that it belongs to.
func (c *counter) paysFor() bool {
	sharedKey := c.Key.Kind == identity.CustomKind && c.limit.known() && c.limit.Expressions.CustomKey != nil
	return c.own || sharedKey || slices.Contains(strings.Split(c.Key.Kind, ","), "tag")
}

// A reach says which of a client's counters to find.
type reach bool

const (
	// present is those that its next requests would be charged to. Given the config, that needs no search.
	present reach = false

	// everything adds those that an earlier config, or another gateway, has left in Redis.
	everything reach = true
)

// A source gives a view. The deployment has several, which differ in how old a view they accept.
type source func(context.Context) (*view, error)

// open finds a client's counters and reads them.
func open(ctx context.Context, from source, q *Query, find reach) (*account, error) {
	_, err := resolve(ctx, noGateway, q.Client) // a mistake in the name needs no server to be told
	if err != nil {
		return nil, err
	}
	v, err := from(ctx)
	if err != nil {
		return nil, err
	}
	client, err := resolve(ctx, v.kong, q.Client)
	if err != nil {
		return nil, err
	}
	a := &account{view: v, query: q, client: client}
	a.plan()
	if !v.hasConfig || find == everything {
		err = a.search(ctx)
	} else {
		err = v.requireLimit(q)
	}
	if err != nil {
		return nil, err
	}
	err = a.read(ctx, a.counters...)
	if err != nil {
		return nil, err
	}
	currencyOf := v.lookUpCurrency(ctx)
	for _, c := range a.counters {
		c.currency, err = currencyOf(c.Key, c.limit)
		if err != nil {
			return nil, err
		}
		if c.stored.Damaged {
			a.unchecked.add("A counter in namespace %s is damaged, and cannot be read.", c.Key.Namespace)
		}
	}
	slices.SortStableFunc(a.counters, func(x, y *counter) int { return compareKeys(x.Key, y.Key) })
	return a, a.checkNames(ctx)
}

func compareKeys(a, b limiter.Key) int {
	return cmp.Or(
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Rule, b.Rule),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Value, b.Value),
	)
}

const (
	readsAtOnce   = 500 // keys in one pipeline
	parallelPeeks = 16
)

// read asks Redis about each counter. A client has one for each route that has an instance of its own.
func (a *account) read(ctx context.Context, counters ...*counter) error {
	for _, redis := range a.connections {
		held := slices.DeleteFunc(slices.Clone(counters), func(c *counter) bool { return c.redis != redis })
		for batch := range slices.Chunk(held, readsAtOnce) {
			err := redis.readStored(ctx, batch)
			if err != nil {
				return err
			}
		}
	}
	peeks, ctx := errgroup.WithContext(ctx)
	peeks.SetLimit(parallelPeeks)
	for _, c := range counters {
		peeks.Go(func() (err error) {
			c.next, err = a.nextRequest(ctx, c)
			return err
		})
	}
	return peeks.Wait()
}

func (c *Connection) readStored(ctx context.Context, counters []*counter) error {
	keys := make([]limiter.Key, len(counters))
	for i := range counters {
		keys[i] = counters[i].Key
	}
	usages, err := c.store.Usages(ctx, keys)
	for i := range usages {
		counters[i].stored = usages[i]
	}
	return c.failed(err)
}

// nextRequest returns what a counter's windows would tell the client's next request.
func (a *account) nextRequest(ctx context.Context, c *counter) ([]limiter.Status, error) {
	var byLastLimit []limiter.Status
	for _, w := range c.stored.Windows {
		if !a.dropped(c.Key, w.Window) {
			byLastLimit = append(byLastLimit, w.Status)
		}
	}
	if c.Windows == nil || c.goesByLastLimit && byLastLimit != nil {
		return byLastLimit, nil
	}

	tooSmall := func(w limiter.Window) bool { return w.Limit == 0 || w.Capacity() < c.Units() }
	if !c.isStored() && !slices.ContainsFunc(c.Windows, tooSmall) {
		var unused []limiter.Status
		for _, w := range c.Windows {
			unused = append(unused, limiter.Status{Window: w, Remaining: w.Capacity()})
		}
		return unused, nil
	}
	decision, err := c.redis.store.Peek(ctx, c.Check)
	return decision.Windows, c.redis.failed(err)
}

// cannotReach notes a limit about which nothing can be said.
func (a *account) cannotReach(l configured, predicate string) {
	a.unchecked.about(l, predicate)
	a.unreached.about(l, predicate)
}

// distinct returns the counters that pass a test, with each key once.
func (a *account) distinct(test func(*counter) bool) []*counter {
	type place struct {
		redis *Connection
		key   limiter.Key
	}
	var counters []*counter
	seen := map[place]bool{}
	for _, c := range a.counters {
		if at := (place{redis: c.redis, key: c.Key}); test(c) && !seen[at] {
			seen[at] = true
			counters = append(counters, c)
		}
	}
	return counters
}

// explainAbsence says why no counter of the client's might have been found.
func (a *account) explainAbsence() {
	for _, part := range a.client.identities {
		if part.hint != "" {
			a.notes.add("%s", part.hint)
		}
	}
	if !a.hasConfig && a.client.namesConsumer() && a.client.consumer.Assumed {
		a.unreached.add("Counters go by ids, which Kong on Postgres makes up. Pass --admin to look up %s.", a.client)
	}
	for _, c := range a.connections {
		a.notes.add("This looked under the prefix %q in database %d of %s.", c.Prefix, c.Database, c.Options)
	}
}

// notFound returns the error for a call that has nothing to act on, with all that may explain it.
func (a *account) notFound(field, problem string) error {
	a.explainAbsence()
	lines := []string{problem}
	for _, line := range slices.Concat(a.unreached.sentences(), a.unchecked.sentences(), a.notes.sentences()) {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return &NotFoundError{Field: field, Problem: strings.Join(lines, "\n")}
}
