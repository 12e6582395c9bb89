package quota

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

// A currencyLookup returns the currency of a key's limit, by the config or else by what the servers have posted.
// That is "" if the limit counts no money.
type currencyLookup func(limiter.Key, configured) (string, error)

// lookUpCurrency returns a lookup for one call. It reads Redis at most once.
func (v *view) lookUpCurrency(ctx context.Context) currencyLookup {
	read := sync.OnceValues(func() (activity.Currencies, error) { return v.readCurrencies(ctx) })
	return func(key limiter.Key, l configured) (string, error) {
		if l.known() {
			return l.OnReply.Currency(), nil
		}
		posted, err := read()
		return posted[activity.LimitOf(key)], err
	}
}

func (v *view) readCurrencies(ctx context.Context) (activity.Currencies, error) {
	all := activity.Currencies{}
	for _, c := range v.connections {
		posted, err := c.Board.Currencies(ctx)
		if err != nil {
			return nil, c.failed(fmt.Errorf("reading which limits count money: %w", err))
		}
		maps.Copy(all, posted)
	}
	return all, nil
}

// postCurrency does what a node would, since a grant may make a counter before any node has used its limit.
func (c *counter) postCurrency(ctx context.Context) error {
	if c.currency == "" {
		return nil
	}
	err := c.redis.Board.PostCurrencies(ctx, activity.Currencies{activity.LimitOf(c.Key): c.currency})
	return c.redis.failed(err)
}
