package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

// Overview adds up what the nodes have reported to each Redis. While Kong is down, it goes by the servers
// that were last known.
func (d *Deployment) Overview(ctx context.Context) (*activity.Overview, error) {
	v, err := d.lastKnown(ctx)
	if err != nil {
		return nil, err
	}
	return v.overview(ctx)
}

func (v *view) overview(ctx context.Context) (*activity.Overview, error) {
	all := &activity.Overview{}
	for _, c := range v.connections {
		overview, err := c.Board.Overview(ctx)
		if err != nil {
			return nil, c.failed(err)
		}
		all.Add(overview)
	}
	return all, nil
}

// A Leader is one of the last minute's top clients.
type Leader struct {
	activity.Rank
	Currency string `json:"currency,omitempty"` // by fullness, if the count and the limit are millionths of it
}

var errNoReports = errors.New("no running node reports there, so nothing is known of the last minute")

// Leaders returns the count clients that lead the nodes' reports of the last minute. It needs no scan.
func (d *Deployment) Leaders(ctx context.Context, q Query, by activity.Order, count int) ([]Leader, error) {
	switch {
	case !slices.Contains(activity.Orders, by):
		return nil, invalid("by", "clients are ranked by rate, refusals or fullness")
	case count < 1:
		return nil, invalid("count", "the count must be at least 1")
	case len(q.Client) > 0:
		return nil, invalid("client", "a ranking is of all clients; inspect shows one")
	case by != activity.ByFullness && (len(q.Rules) > 0 || q.Window != 0):
		return nil, invalid("by", "only the ranking by fullness tells rules and windows apart")
	}
	v, err := d.lastKnown(ctx)
	if err != nil {
		return nil, err
	}
	overview, err := v.overview(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(overview.Nodes(), isRunning) {
		return nil, v.connections[0].failed(errNoReports)
	}

	leaders := []Leader{}
	consumerName := v.lookUpConsumer(ctx)
	currencyOf := v.lookUpCurrency(ctx)
	for _, rank := range overview.Top(by) {
		window := time.Duration(rank.Window) * time.Second
		if len(leaders) == count || !q.covers(rank.Namespace, rank.Rule) || !q.coversWindow(window) {
			continue
		}
		leader := Leader{Rank: rank}
		leader.Name = v.name(rank.Key(rank.Rule), rank.Name, consumerName)
		if by == activity.ByFullness {
			key := rank.Key(rank.Rule)
			leader.Currency, err = currencyOf(key, v.limitOf(key))
			if err != nil {
				return nil, err
			}
		}
		leaders = append(leaders, leader)
	}
	return leaders, nil
}

func isRunning(node activity.NodeStatus) bool {
	return node.State == activity.Up || node.State == activity.Degraded
}

// recentRefusals returns what the nodes' samples hold about the client's counters.
func (a *account) recentRefusals(ctx context.Context) []activity.Refusal {
	overview, err := a.overview(ctx)
	if err != nil {
		a.notes.add("Recent refusals cannot be read: %v.", err)
		return nil
	}
	keys := map[limiter.Key]bool{}
	for _, c := range a.counters {
		keys[c.Key] = true
	}
	return overview.Refusals(func(r activity.Refusal) bool {
		return keys[r.Key(r.Rule)] || a.query.covers(r.Namespace, r.Rule) && a.client.isNamedBy(r.Key(r.Rule))
	})
}

// Complete gives events their client's name and their limit's currency, if the server that posted them left
// those out.
func (d *Deployment) Complete(ctx context.Context, events []activity.Event) error {
	v, err := d.lastKnown(ctx)
	if err != nil {
		return err
	}
	consumerName := v.lookUpConsumer(ctx)
	currencyOf := v.lookUpCurrency(ctx)
	for i := range events {
		e := &events[i]
		key := e.Key(e.Rule)
		if e.Name == "" {
			e.Name = v.name(key, "", consumerName)
		}
		if e.Currency == "" {
			e.Currency, err = currencyOf(key, v.limitOf(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// event returns an event of the caller's about one of the client's counters.
func (a *account) event(kind activity.EventType, c *counter) activity.Event {
	e := activity.NewEvent(kind, c.Key)
	e.Actor = cmp.Or(a.query.Actor, "unknown")
	e.Currency = c.currency
	e.Name = a.name(c.Key, "", func(id string) string {
		if a.client.listed && a.client.consumer.ID == id {
			return a.client.consumer.Label()
		}
		return c.stored.Name
	})
	return e
}

// post records a change that has been made. The change stands even if Redis takes no event, and the event
// is posted even if the caller has left.
func (a *account) post(ctx context.Context, c *counter, e activity.Event) {
	err := c.redis.Board.Post(context.WithoutCancel(ctx), e)
	if err != nil {
		a.notes.add("The change was made, but is not among the events: %v.", err)
	}
}

// change makes a write to each counter, and posts the event that the write fills in. It returns the
// counters that it has changed, even with an error.
func (a *account) change(
	ctx context.Context, counters []*counter, kind activity.EventType, write func(*counter, *activity.Event) error,
) ([]*counter, error) {
	for i, c := range counters {
		e := a.event(kind, c)
		err := write(c, &e)
		if err != nil {
			return counters[:i], c.redis.failed(err)
		}
		a.post(ctx, c, e)
	}
	return counters, nil
}
