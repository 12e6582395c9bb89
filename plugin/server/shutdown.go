package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Requests end within the sum of these once a shutdown has begun, even with Redis stalled.
const (
	acceptTime = 20 * time.Millisecond  // for connections that Kong has already made
	finishTime = 500 * time.Millisecond // for requests to finish by themselves
	abortTime  = 250 * time.Millisecond // for them to finish once their context has ended
)

// handoverTime is the part of finishTime in which Kong's connections move to a server that has taken
// over the socket.
const handoverTime = 250 * time.Millisecond

// stopAccepting is the first step of a shutdown.
func (s *server) stopAccepting(socket *listener) {
	if socket.superseded() {
		time.AfterFunc(handoverTime, s.part)
	} else {
		s.part() // requests are failing or waiting until the next server is up, so there is no time to lose
	}
	socket.stop()
}

// finish lets the requests in hand end, and sends the last counts to Redis.
func (s *server) finish(ctx context.Context) {
	time.AfterFunc(finishTime, s.abort)
	s.connections.waitAtMost(finishTime + abortTime)
	err := s.runtime.Close(ctx)
	if err != nil {
		s.Log.Warn("stopped before everything was flushed", "error", err)
	}
}

// stuckFlushTime is the longest that a stuck server waits for its last flush, which may be stuck too.
const stuckFlushTime = 2 * time.Second

// finishStuck is finish for a server whose engine is stuck. Its error makes whatever runs it start another.
func (s *server) finishStuck(ctx context.Context) error {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		s.finish(ctx)
	}()
	select {
	case <-finished:
	case <-time.After(stuckFlushTime):
	}
	return errors.New("a request was stuck")
}

// connections counts the connections that are being served. Unlike a [sync.WaitGroup], it may be waited
// for while more arrive.
type connections struct{ open atomic.Int64 }

// Go serves a connection in the background.
func (c *connections) Go(serve func()) {
	c.open.Add(1)
	go func() {
		defer c.open.Add(-1)
		serve()
	}()
}

// waitAtMost returns when no connection is left, or after d.
func (c *connections) waitAtMost(d time.Duration) {
	deadline := time.Now().Add(d)
	for c.open.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}
