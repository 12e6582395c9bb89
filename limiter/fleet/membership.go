package fleet

import (
	"strings"
	"time"
)

const (
	// leaseTicks is for how many sync intervals a heartbeat holds. A node that joins others waits that
	// long before it takes credit: by then each of them has either counted it, or lost its own lease.
	leaseTicks = 3

	// A group stops its heartbeats once no view is trusted any more, and not before quietAfter without
	// a request. So an idle group costs the backend nothing, and its credit goes to the busy nodes.
	quietAfter = 2 * time.Second

	// forgetAfter this long without a request, a group leaves the node's Stats.
	forgetAfter = 5 * time.Minute
)

// A group is the keys of one namespace that a node syncs at one rate, and the node's membership there.
type group struct {
	groupKey
	usedAt  time.Duration
	ticking bool

	nodes    int
	joined   time.Duration // as the backend reported it
	warmAt   time.Duration
	leaseEnd time.Duration

	lastBan   int64         // as the backend reported it
	lastBanAt time.Duration // when that changed: older views may lack a ban

	dirty       queue         // entries to flush at the next tick
	stalled     queue         // entries whose flush failed
	unconfirmed []*call       // oldest first
	retryAt     time.Duration // not before

	pendingKeys int
	unsynced    int64
	syncedAt    time.Duration
}

type groupKey struct {
	namespace string
	syncRate  time.Duration
}

// group returns the group that a request belongs to, which it starts if need be.
func (n *Node) group(namespace string, syncRate, elapsed time.Duration) *group {
	g := n.groups[groupKey{namespace: namespace, syncRate: syncRate}]
	if g == nil {
		g = &group{groupKey: groupKey{namespace: strings.Clone(namespace), syncRate: syncRate}}
		n.groups[g.groupKey] = g
	}
	g.usedAt = elapsed
	if syncRate > 0 && !g.ticking && !n.closed {
		n.startTicking(g)
	}
	return g
}

func (n *Node) startTicking(g *group) {
	g.ticking = true
	n.every(g.syncRate, func() bool { return n.tick(g) })
}

// sharedBy returns among how many nodes the credit is shared, or 0 if this node may take none.
func (g *group) sharedBy(elapsed time.Duration) int32 {
	if elapsed < g.warmAt || elapsed >= g.leaseEnd {
		return 0
	}
	return int32(g.nodes)
}

// tick flushes the group's keys and renews its lease. It reports false once the group is idle.
func (n *Node) tick(g *group) bool {
	n.keys.Lock()
	g.dirty.moveTo(&n.due)
	sentAt := n.elapsed()
	busy := sentAt-g.usedAt <= max(quietAfter, trustFor*g.syncRate)
	g.ticking = busy
	n.keys.Unlock()
	n.wakeFlusher()
	if !busy {
		return false
	}

	lease := leaseTicks * g.syncRate
	m, err := n.backend.Heartbeat(n.ctx, g.namespace, n.id, lease)
	if err != nil {
		return true // the lease runs out by itself
	}

	n.keys.Lock()
	defer n.keys.Unlock()
	if m.Joined != g.joined {
		g.joined = m.Joined
		g.warmAt = n.elapsed()
		if m.Nodes > 1 {
			g.warmAt += min(max(m.Joined+lease-m.Now, 0), lease)
		}
	}
	if m.LastBan != g.lastBan {
		g.lastBan = m.LastBan
		g.lastBanAt = n.elapsed()
	}
	g.nodes = m.Nodes
	g.leaseEnd = sentAt + lease
	return true
}

// Nodes that use FallbackShare count each other under one name, whatever their namespaces. So the cost
// does not grow with those, and a namespace whose first request comes in an outage has a count too.
const (
	sharersName     = "*share"
	sharersInterval = 250 * time.Millisecond
	sharersLease    = 5 * time.Second
)

// countSharers starts the heartbeats that FallbackShare needs.
func (n *Node) countSharers() {
	n.keys.Lock()
	defer n.keys.Unlock()
	if n.closed {
		return
	}
	n.every(sharersInterval, func() bool {
		m, err := n.backend.Heartbeat(n.ctx, sharersName, n.id, sharersLease)
		n.keys.Lock()
		defer n.keys.Unlock()
		// Just after an outage, the other nodes may not be back yet.
		if err == nil && (m.Nodes > n.sharers || m.Now-m.Joined >= sharersLease) {
			n.sharers = m.Nodes
		}
		return true
	})
}

// every calls f in the background, now and at each interval, until it reports false or the node is closed.
func (n *Node) every(interval time.Duration, f func() bool) {
	n.workers.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for f() {
			select {
			case <-n.ctx.Done():
				return
			case <-ticker.C:
			}
		}
	})
}
