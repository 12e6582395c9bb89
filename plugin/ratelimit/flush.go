package ratelimit

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

// flushPatience is how long a flush goes on without getting nearer to its end.
const flushPatience = 1500 * time.Millisecond

var errNoProgress = errors.New("no progress for 1.5 s")

// Flush implements [rate-limiting-go/plugin/server.Flusher].
func (rt *runtime) Flush(ctx context.Context) error {
	var flushes errgroup.Group
	for _, n := range rt.nodes.All() {
		flushes.Go(func() error { return n.flushWhileItHelps(ctx) })
	}
	return flushes.Wait()
}

// flushWhileItHelps flushes until nothing is left, or until what is left has stopped shrinking.
func (n node) flushWhileItHelps(ctx context.Context) error {
	for {
		before := n.unsynced()
		round, cancel := context.WithTimeoutCause(ctx, flushPatience, errNoProgress)
		err := n.Flush(round)
		cancel()
		if err == nil || ctx.Err() != nil || n.unsynced() >= before {
			return err
		}
	}
}

// unsynced returns the hits that the node has counted and Redis has not.
func (n node) unsynced() (hits int64) {
	for _, stats := range n.Stats() {
		hits += stats.Unsynced
	}
	return hits
}
