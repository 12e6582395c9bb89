package fleet

import (
	"context"
	"maps"
	"slices"
)

// A node also watches each key that it has seen banned, until the ban ends. If an operator lifts the ban, the
// node keeps that in its place, so that neither an old snapshot nor another node brings the ban back. It must
// hear of a lift before the backend can lose that, so it asks about lifts each second.

// watchBan remembers what the newest answer about a key says of its ban.
func (n *Node) watchBan(c *call) {
	e := c.entry
	if n.keeper == nil || n.closed || !e.Cached() {
		return
	}
	if c.FoundBan != (BanSighting{}) {
		n.watches.bans[n.watchOf(c)] = c.FoundBan
		return
	}
	if c.SeenBan == (BanSighting{}) || !e.watched {
		return
	}
	w := n.watches.byEntry[e]
	if c.SeenBan != n.watches.bans[w] { // the call is older than the sighting, and could not put it back
		return
	}
	delete(n.watches.bans, w)
	if len(w.seen) == 0 {
		n.watches.remove(e)
	}
}

// noticeLifts has the banned keys audited if any ban has been lifted.
func (n *Node) noticeLifts(ctx context.Context) {
	n.keys.Lock()
	hasBans := len(n.watches.bans) > 0
	n.keys.Unlock()
	if !hasBans {
		return
	}
	lastLift, err := n.keeper.LastLift(ctx)

	n.keys.Lock()
	defer n.keys.Unlock()
	if err == nil && lastLift != n.watches.lastLift {
		n.watches.lastLift = lastLift
		n.watches.suspects = slices.Collect(maps.Keys(n.watches.bans))
	}
}
