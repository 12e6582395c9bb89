package redisconn

import (
	"maps"
	"slices"
)

// Queues returns the addresses of the Cluster primaries that the client has a queue for.
func (c *Client) Queues() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.shards))
}

// Waiting returns how many calls are queued for a single server.
func (c *Client) Waiting() (calls int) {
	c.main.mu.Lock()
	defer c.main.mu.Unlock()
	for _, l := range c.main.waiting.byName {
		calls += l.waiters.len()
	}
	return calls
}
