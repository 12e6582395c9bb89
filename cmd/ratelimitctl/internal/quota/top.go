package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
)

// A Ranking is the clients that are nearest their limits, nearest first.
type Ranking struct {
	Clients []Standing `json:"clients"`
	Missing Missing    `json:"missing"`
}

// A Standing is a client's fullest window under one limit.
type Standing struct {
	Client     string  `json:"client"`
	Identifier string  `json:"identifier"`
	Identity   string  `json:"identity"`
	Namespace  string  `json:"namespace"`
	Rule       string  `json:"rule"`
	Currency   string  `json:"currency,omitempty"`
	Percent    float64 `json:"percent"` // of what the window holds; over 100 with overage or after a late cost

	// Configured says that the config has the limit. Otherwise nobody knows whether it refuses anything.
	Configured bool `json:"configured"`

	// Current says that the window has the limit that the config gives the client now. Otherwise it has the
	// one last applied, which a change of plan may have replaced.
	Current bool `json:"current"`

	Window
}

func (s *Standing) key() limiter.Key {
	return limiter.Key{Namespace: s.Namespace, Rule: s.Rule, Kind: s.Identifier, Value: s.Identity}
}

// nearer orders standings: the banned first, then the fullest, and then the busiest.
func nearer(a, b Standing) int {
	order := cmp.Or(trueFirst(a.Ban > 0, b.Ban > 0), cmp.Compare(b.Percent, a.Percent), cmp.Compare(b.Used, a.Used))
	if order != 0 {
		return order
	}
	return compareKeys(a.key(), b.key())
}

// Top scans Redis for the count clients that are nearest their limits. It holds no more than twice that
// many at a time.
func (d *Deployment) Top(ctx context.Context, q Query, count int) (*Ranking, error) {
	if count < 1 {
		return nil, invalid("count", "the count must be at least 1")
	}
	l, err := list(ctx, d.recent, &q)
	if err != nil {
		return nil, err
	}
	top := []Standing{}
	trim := func() {
		slices.SortFunc(top, nearer)
		top = top[:min(len(top), count)]
	}
	err = l.all(ctx, redisstore.ScanOptions{}, func(u *limiter.Usage) error {
		if fullest, found := l.fullest(u); found {
			top = append(top, fullest)
		}
		if len(top)/2 >= count {
			trim()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	trim()

	consumerName := l.lookUpConsumer(ctx)
	currencyOf := l.lookUpCurrency(ctx)
	for i := range top {
		s := &top[i]
		limit := l.limitOf(s.key())
		s.Client = l.name(s.key(), s.Client, consumerName)
		s.Currency, err = currencyOf(s.key(), limit)
		if err != nil {
			return nil, err
		}
		s.Configured = limit.known()
		s.DryRun = limit.isDryRun()
	}
	l.updateAll(ctx, top)
	slices.SortFunc(top, nearer)
	for _, limit := range l.limits() {
		if l.countsIn[limit.instance] == nil {
			l.missing.about(limit, inMemory)
		}
	}
	if len(top) == 0 {
		err = l.requireLimit(&q)
	}
	return &Ranking{Clients: top, Missing: l.missing.sentences()}, err
}

// fullest returns a key's standing, with the name that Redis has as its Client.
func (l *listing) fullest(u *limiter.Usage) (fullest Standing, found bool) {
	for i := range u.Windows {
		w := &u.Windows[i]
		if w.Used == 0 && w.Ban == 0 || !l.query.coversWindow(w.Size) || l.dropped(u.Key, w.Window) {
			continue
		}
		s := Standing{
			Client:     u.Name,
			Identifier: u.Key.Kind,
			Identity:   u.Key.Value,
			Namespace:  u.Key.Namespace,
			Rule:       u.Key.Rule,
			Percent:    percentUsed(w.Status),
			Window:     windowOf(w.Status, false),
		}
		if !found || nearer(s, fullest) < 0 {
			fullest = s
			found = true
		}
	}
	return fullest, found
}

func percentUsed(s limiter.Status) float64 {
	return 100 * float64(s.Used) / float64(max(s.Capacity(), 1))
}

// Each standing that is brought up to date takes a few calls to Kong and Redis, so these bound the work.
const (
	maxUpdates = 200
	updateTime = 10 * time.Second
)

// updateAll gives the first standings the limits that the config has for their clients now. After a failure
// the rest stay as Redis has them.
func (l *listing) updateAll(ctx context.Context, top []Standing) {
	ctx, cancel := context.WithTimeout(ctx, updateTime)
	defer cancel()
	for i := range top[:min(len(top), maxUpdates)] {
		if !top[i].Configured {
			continue
		}
		counters, err := l.plannedAt(ctx, top[i].key())
		if _, failed := errors.AsType[*UnavailableError](err); failed || ctx.Err() != nil {
			return
		}
		top[i].update(counters, l.query)
	}
}

// plannedAt returns a key's counter under each set of limits that the config is known to hold it to.
func (l *listing) plannedAt(ctx context.Context, key limiter.Key) ([]*counter, error) {
	a := l.account
	if a == nil {
		client, err := resolve(ctx, l.kong, Client{{By: ByIdentity, Text: key.Kind + "=" + key.Value}})
		if err != nil {
			return nil, err
		}
		a = &account{view: l.view, query: &Query{Namespace: key.Namespace, Rules: []string{key.Rule}}, client: client}
		a.plan()
	}
	counters := slices.DeleteFunc(slices.Clone(a.counters), func(c *counter) bool {
		return c.Key != key || c.Windows == nil || c.goesByLastLimit
	})
	err := a.read(ctx, counters...)
	if err != nil {
		return nil, err
	}
	return counters, nil
}

// update replaces the window by the fullest that the counters have.
func (s *Standing) update(counters []*counter, q *Query) {
	for _, c := range counters {
		for _, status := range c.next {
			now := *s
			now.Current = true
			now.Percent = percentUsed(status)
			now.Window = windowOf(status, c.DryRun)
			if q.coversWindow(status.Size) && (!s.Current || nearer(now, *s) < 0) {
				*s = now
			}
		}
	}
}
