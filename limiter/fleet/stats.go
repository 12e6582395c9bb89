package fleet

import "time"

// Stats describe a node's part in one namespace.
type Stats struct {
	Nodes    int           // live nodes at the last heartbeat; 0 without batching
	Unsynced int64         // units charged or refunded here that the backend has not acknowledged
	SyncAge  time.Duration // how long there have been some without any being acknowledged
}

// Plus returns the figures of s and other together.
func (s Stats) Plus(other Stats) Stats {
	return Stats{max(s.Nodes, other.Nodes), s.Unsynced + other.Unsynced, max(s.SyncAge, other.SyncAge)}
}

// Stats returns the figures of each namespace that is in use.
func (n *Node) Stats() map[string]Stats {
	n.keys.Lock()
	defer n.keys.Unlock()
	stats := map[string]Stats{}
	for key, g := range n.groups {
		s := Stats{Nodes: g.nodes, Unsynced: g.unsynced}
		if g.unsynced > 0 {
			s.SyncAge = n.elapsed() - g.syncedAt
		}
		stats[key.namespace] = stats[key.namespace].Plus(s)
	}
	return stats
}

// A Loss is a reason why the backend's counts lack hits that were admitted. It suits a metric's label.
type Loss string

// The losses.
const (
	// LossNoRoom hits were admitted while the backend was unreachable and the key table full.
	LossNoRoom Loss = "no_room"

	// LossUnconfirmed hits were in a call whose reply was lost, and the backend stayed away until it was
	// too late to ask, or lost its record of the call. It may have counted them.
	LossUnconfirmed Loss = "unconfirmed"

	// LossAtClose hits were unsynced when the node was closed.
	LossAtClose Loss = "shutdown"

	// LossInBackend hits were counted, but the backend has since lost them: to FLUSHALL, eviction, a failover
	// or a restart. A node that uses the key again reports how far the count is below the last that it had
	// seen. Calendar periods are put back instead: see [Options.Restored].
	LossInBackend Loss = "redis_lost"
)

// lose reports uncounted hits. A lost refund is none.
func (n *Node) lose(namespace string, reason Loss, hits int64) {
	if hits > 0 && n.uncounted != nil {
		n.uncounted(namespace, reason, hits)
	}
}
