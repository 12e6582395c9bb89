package redisstore

import (
	"context"
	"errors"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
)

// A Config says where a [Store] counts, and how.
type Config struct {
	Redis  redisconn.Options
	Prefix string       // see [Options]
	Policy fleet.Policy // by default exact, and per process while Redis is unreachable
}

// A Store is a [limiter.Store] that shares its counters with every other on the same Redis and prefix.
type Store struct {
	limiter.Store
	limiter.OnceAdjuster
	node   *fleet.Node
	client *redisconn.Client
}

// Open returns a store, which connects on first use. The caller closes it.
func Open(c Config) *Store {
	client := redisconn.New(c.Redis, nil)
	node := fleet.NewNode(New(client, Options{Prefix: c.Prefix}), fleet.Options{})
	store := node.Store(c.Policy)
	return &Store{Store: store, OnceAdjuster: store.(limiter.OnceAdjuster), node: node, client: client}
}

// Close sends Redis the counts that it lacks, as [fleet.Node.Close] does, and disconnects.
func (s *Store) Close(ctx context.Context) error {
	return errors.Join(s.node.Close(ctx), s.client.Close())
}
