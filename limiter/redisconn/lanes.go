package redisconn

import "slices"

const (
	maxLaneCalls = 16384

	// turnWork is what a lane may use in each of its turns.
	turnWork = 64
)

// lanes hold the calls that wait for one server, and hand them out so that each lane gets the same share of work
// (deficit round robin). A lane with many or heavy calls thus holds up only itself.
type lanes struct {
	byName map[string]*lane
	turns  fifo[*lane] // those that have calls; it is the first one's turn
	unused []*lane
}

type lane struct {
	name    string
	waiters fifo[*waiter]
	credit  int // the work that it may still use; negative after a call that was heavier than that
}

func (ls *lanes) empty() bool { return ls.turns.len() == 0 }

func (ls *lanes) full(name string) bool {
	l := ls.byName[name]
	return l != nil && l.waiters.len() >= maxLaneCalls
}

func (ls *lanes) push(w *waiter) {
	l := ls.byName[w.call.Lane]
	if l == nil {
		l = ls.open(w.call.Lane)
	}
	l.waiters.push(w)
}

// pop returns the next call. There must be one.
func (ls *lanes) pop() *waiter {
	for ls.turns.first().credit <= 0 {
		l := ls.turns.pop()
		l.credit += turnWork
		ls.turns.push(l)
	}
	l := ls.turns.first()
	w := l.waiters.pop()
	l.credit -= w.work
	if l.waiters.len() == 0 {
		ls.close(ls.turns.pop())
	}
	return w
}

// removeIf takes out the calls for which remove reports true.
func (ls *lanes) removeIf(remove func(*waiter) bool) {
	ls.turns.removeIf(func(l *lane) bool {
		l.waiters.removeIf(remove)
		if l.waiters.len() > 0 {
			return false
		}
		ls.close(l)
		return true
	})
}

func (ls *lanes) open(name string) *lane {
	var l *lane
	if last := len(ls.unused) - 1; last >= 0 {
		l = ls.unused[last]
		ls.unused = ls.unused[:last]
	} else {
		l = new(lane)
	}
	l.name = name
	l.credit = turnWork
	if ls.byName == nil {
		ls.byName = map[string]*lane{}
	}
	ls.byName[name] = l
	ls.turns.push(l)
	return l
}

// close keeps the memory of an empty lane for another.
func (ls *lanes) close(l *lane) {
	delete(ls.byName, l.name)
	if len(ls.unused) < maxPipelineCalls {
		ls.unused = append(ls.unused, l)
	}
}

// A fifo is a first-in, first-out list that reuses its memory.
type fifo[T any] struct {
	items []T
	head  int // the items before it are gone
}

func (f *fifo[T]) len() int { return len(f.items) - f.head }
func (f *fifo[T]) first() T { return f.items[f.head] }

func (f *fifo[T]) push(item T) {
	if f.head > f.len() {
		f.compact()
	}
	f.items = append(f.items, item)
}

func (f *fifo[T]) pop() T {
	item := f.first()
	clear(f.items[f.head : f.head+1])
	f.head++
	return item
}

func (f *fifo[T]) removeIf(remove func(T) bool) {
	f.compact()
	f.items = slices.DeleteFunc(f.items, remove)
}

func (f *fifo[T]) compact() {
	f.items = slices.Delete(f.items, 0, f.head)
	f.head = 0
}
