package quota

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
)

// search adds the client's counters that Redis has and the config has not named.
func (a *account) search(ctx context.Context) error {
	if !a.hasConfig {
		a.unchecked.add("Redis does not know the costs of requests, the limits that clients share, " +
			"or a plan that has just changed: pass --admin or --file.")
	}
	for _, c := range a.connections {
		keys, err := a.keysIn(ctx, c)
		if err != nil {
			return err
		}
		seen := map[limiter.Key]bool{}
		for _, planned := range a.counters {
			seen[planned.Key] = seen[planned.Key] || planned.redis == c
		}
		for _, key := range keys {
			if !seen[key] {
				seen[key] = true
				a.addFound(c, key)
			}
		}
	}
	return nil
}

func (a *account) addFound(redis *Connection, key limiter.Key) {
	if a.client.isNamedBy(key) {
		c := &counter{redis: redis, limit: a.limitOf(key), instances: a.kong.CountingIn(key.Namespace), own: true}
		c.Key = key
		c.DryRun = c.limit.isDryRun()
		a.counters = append(a.counters, c)
	} else if _, partly := a.client.within(key); partly && !a.hasConfig {
		a.unchecked.add("Counters by %s may be other clients': give a flag for each part.", key.Kind)
	}
}

// keysIn returns keys that may be the client's. It searches by one part, since each of those holds all.
func (a *account) keysIn(ctx context.Context, c *Connection) ([]limiter.Key, error) {
	parts := a.client.identities
	rarest := parts[max(0, slices.IndexFunc(parts, func(n named) bool { return isSender(n.spellings[0]) }))]
	var keys []limiter.Key
	for _, spelling := range rarest.spellings {
		found, err := c.store.Search(ctx, spelling.Value)
		if refusesScan(err) {
			return a.keysWithoutSearch(c, err)
		}
		if err != nil {
			return nil, c.failed(err)
		}
		keys = append(keys, found...)
	}
	return slices.DeleteFunc(keys, func(key limiter.Key) bool { return !a.query.covers(key.Namespace, key.Rule) }), nil
}

func refusesScan(err error) bool {
	return errors.Is(err, redisstore.ErrNoScan) || redis.HasErrorPrefix(err, "NOPERM")
}

// keysWithoutSearch spells out the keys of the main limit and the rules that the query names.
func (a *account) keysWithoutSearch(c *Connection, cause error) ([]limiter.Key, error) {
	if !a.hasConfig && a.query.Namespace == "" {
		return nil, invalid("namespace", "Redis at %s cannot be searched, so pass --namespace and any --rule: %v",
			c.Options, cause)
	}
	a.notes.add(
		"Redis cannot be searched, so this covers only the limits that the config, --namespace and --rule name.",
	)
	if a.hasConfig {
		return nil, nil
	}
	var keys []limiter.Key
	for _, rule := range append([]string{""}, a.query.Rules...) {
		for _, who := range a.client.spellings() {
			keys = append(keys, limiter.Key{Namespace: a.query.Namespace, Rule: rule, Kind: who.Kind, Value: who.Value})
		}
	}
	return keys, nil
}
