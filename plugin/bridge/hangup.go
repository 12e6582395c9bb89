package bridge

import (
	"slices"
	"strconv"
	"strings"

	"rate-limiting-go/plugin/engine"
)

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

	// The first round frees what the helpers may be waiting for. The second takes what they issued meanwhile.
	c.recallTickets()
	c.dismissHelpers()
	c.recallTickets()
}

func (c *conn) noteGoodbye(ids string) {
	c.unanswered = map[string]bool{}
	for id := range strings.FieldsSeq(ids) {
		c.unanswered[id] = true
	}
}

// recallTickets finishes the requests whose tickets nobody will bring back. Without a goodbye that is all of
// them, as they have died with their worker. In a shutdown it is none: Lua takes them to the next server.
func (c *conn) recallTickets() {
	recalled := c.tickets.recall(c)
	if c.host.Draining.Err() != nil {
		return
	}
	if c.unanswered != nil {
		isKept := func(what issued) bool { return !c.unanswered[strconv.FormatInt(what.call, 10)] }
		recalled = slices.DeleteFunc(recalled, isKept)
	}
	for _, what := range recalled {
		what.instance.Abandon(what.ticket)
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
