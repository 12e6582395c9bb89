package fleet

import (
	"slices"
	"strings"
	"time"
	"unsafe"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// A backend may come back from a restart or a failover with less than it had. Calendar periods are billed, so
// a node watches each key that has one: it keeps the backend's last word on it, and sends that with every
// call. The backend tells from it whether it has lost something, and puts that back once over all nodes.
//
// A client may send nothing more. So the node also audits its keys, by calls that ask for nothing: a few each
// second, and all of them once there is a sign of a restart.
const (
	auditInterval = time.Second
	auditSample   = 4 // keys in turn, beside the one that was written last
)

// A watch is what a node remembers of a key with Calendar windows or a ban.
type watch struct {
	entry    *entry
	position int // in watchList.all
	key      limiter.Key
	name     string
	seen     []sighting

	journal counter.Journal
	before  []sighting // set while the journal waits to be synced: seen, when it last agreed
}

type sighting struct {
	window limiter.Window
	counter.Sighting
}

// A watchList holds a node's watches.
type watchList struct {
	byEntry map[*entry]*watch
	all     []*watch
	latest  *watch   // whose count moved last
	away    *watch   // one whose server did not answer
	next    int      // the position of the next to audit
	due     int      // how many to audit without a pause
	stale   []*watch // whose journals wait to be synced

	bans     map[*watch]BanSighting
	lastLift string   // as the backend last reported
	suspects []*watch // whose bans may have been lifted, to audit without a pause

	wake chan struct{} // a journal has become stale

	reconnects    int64         // as the backend last reported
	reconnectedAt time.Duration // when that changed
}

func (l *watchList) add(e *entry, key limiter.Key) *watch {
	key.Value = strings.Clone(key.Value) // the caller's string may be part of something much larger
	w := &watch{entry: e, position: len(l.all), key: key}
	l.byEntry[e] = w
	l.all = append(l.all, w)
	e.watched = true
	return w
}

func (l *watchList) remove(e *entry) {
	w, last := l.byEntry[e], l.all[len(l.all)-1]
	last.position = w.position
	l.all[w.position] = last
	l.all[len(l.all)-1] = nil
	l.all = l.all[:len(l.all)-1]
	delete(l.byEntry, e)
	delete(l.bans, w)
	e.watched = false
}

// auditAll has every key audited as soon as may be.
func (l *watchList) auditAll() { l.due = len(l.all) }

// bytes returns the memory that an entry's watch takes.
func (l *watchList) bytes(e *entry) int {
	const inList, inBans = 48, 80
	w := l.byEntry[e]
	bytes := int(unsafe.Sizeof(*w)) + inList + len(w.key.Value) + len(w.name) +
		cap(w.seen)*int(unsafe.Sizeof(sighting{})) + w.journal.Bytes()
	if _, hasBan := l.bans[w]; hasBan {
		bytes += inBans
	}
	return bytes
}

func sightingOf(seen []sighting, window limiter.Window) *counter.Sighting {
	for i := range seen {
		if seen[i].window.SameCounter(window) {
			return &seen[i].Sighting
		}
	}
	return nil
}

// attach gives a call's counters their sightings.
func attach(c *Call, seen []sighting) {
	for i := range c.Counters {
		if s := sightingOf(seen, c.Counters[i].Window); s != nil && c.Counters[i].Algorithm == limiter.Calendar {
			c.Counters[i].Seen = *s
		}
	}
}

// brief gives a call the latest sightings of its key. One that is sent again needs them anew, since its answer will
// replace them.
func (l *watchList) brief(c *call) {
	if w := l.byEntry[c.entry]; w != nil {
		c.SeenBan = l.bans[w]
		attach(&c.Call, w.seen)
	}
}

// watch remembers what the newest answer about a key says of its Calendar counters.
func (n *Node) watch(c *call) {
	e := c.entry
	if n.keeper == nil || n.closed {
		return
	}
	for i := range c.Counters {
		answer := &c.Counters[i]
		if answer.Seen.Stamp == 0 || !e.Cached() {
			continue
		}
		w := n.watchOf(c)
		if c.Name != "" && c.Name != w.name {
			w.name = strings.Clone(c.Name)
		}
		n.watches.note(w, answer)
		if answer.Seen.Limit != answer.Limit { // another node has applied another, so the next request must ask
			e.known = false
		}
	}
}

// watchOf returns the watch of a call's key, which it starts if need be.
func (n *Node) watchOf(c *call) *watch {
	w := n.watches.byEntry[c.entry]
	if w == nil {
		w = n.watches.add(c.entry, c.Key)
		n.watching.Do(func() { n.workers.Go(n.keepWatch) })
	}
	return w
}

func (l *watchList) note(w *watch, answer *Counter) {
	seen := sightingOf(w.seen, answer.Window)
	if seen == nil {
		w.seen = append(w.seen, sighting{window: answer.Window})
		seen = &w.seen[len(w.seen)-1].Sighting
	}
	if answer.Seen.Revised != seen.Revised {
		l.markStale(w)
	}
	if answer.Seen.Stamp != seen.Stamp {
		l.latest = w
	}
	*seen = answer.Seen
}

func (l *watchList) markStale(w *watch) {
	if w.before == nil {
		w.before = slices.Clone(w.seen)
		l.stale = append(l.stale, w)
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

// renames reports whether a check gives a watched key another name than the backend has been sent.
func (n *Node) renames(e *entry, check *limiter.Check) bool {
	if !e.watched || check.Name == "" {
		return false
	}
	w := n.watches.byEntry[e]
	return len(w.seen) > 0 && counter.NameOf(check) != w.name
}

// noticeRestored reports what the backend has put back in answer to a call. Other keys will lack counts too.
func (n *Node) noticeRestored(c *call) {
	if c.BanRestored && n.watches.due == 0 {
		n.watches.auditAll()
	}
	for i := range c.Counters {
		units := c.Counters[i].Restored
		if units != 0 && n.watches.due == 0 {
			n.watches.auditAll()
		}
		if units > 0 && n.restored != nil {
			n.restored(c.Key.Namespace, units)
		}
	}
}

// noticeReconnect has all keys audited if the backend may have been restarted.
func (n *Node) noticeReconnect(elapsed time.Duration) {
	if n.keeper == nil {
		return
	}
	if reconnects := n.keeper.Reconnects(); reconnects != n.watches.reconnects {
		n.watches.reconnects = reconnects
		n.watches.reconnectedAt = elapsed
		n.watches.auditAll()
	}
}
