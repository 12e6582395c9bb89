package bridge

import (
	"time"

	"rate-limiting-go/plugin/engine"
)

// claimTime is ample for Lua, which keeps trying to connect to a server that it has given up on.
const claimTime = 2 * luaPatience

// close ends the connection's work, and takes back its tickets.
func (c *conn) close() {
	_ = c.socket.Close() // ends a write that is stuck
	close(c.closed)
	if c.counted {
		c.workers.Add(-1)
	}
	c.mu.Lock()
	for _, x := range c.waiting {
		x.abandon()
	}
	c.mu.Unlock()
	c.dismissHelpers()
	if c.wasSilent {
		c.awaitClaims()
	}
	c.recallTickets()
}

// awaitClaims gives a worker that has taken the server for frozen the time to connect again, and claim its tickets.
func (c *conn) awaitClaims() {
	select {
	case <-time.After(claimTime):
	case <-c.host.Draining.Done():
	}
}

// recallTickets finishes the requests whose tickets nobody will bring back, as they have died with their
// worker or never reached it. In a shutdown there are none: Lua takes them to the next server.
func (c *conn) recallTickets() {
	recalled := c.tickets.recall(c)
	if c.host.Draining.Err() != nil {
		return
	}
	for _, what := range recalled {
		if what.instance != nil {
			what.instance.Abandon(what.ticket)
		}
	}
	c.host.Lose(len(recalled), engine.WorkerGone)
}

func (c *conn) dismissHelpers() {
	done := make(chan struct{})
	go func() {
		c.helpers.Wait()
		close(done)
	}()
	for {
		select {
		case c.idle <- nil:
		case <-done:
			return
		}
	}
}
