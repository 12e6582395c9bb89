package engine

import (
	"container/list"
	"sync"
	"time"
)

// A fairQueue lends out a resource, such as parsers or memory, so that one party's flood cannot keep it
// from the others. The next turn goes to the waiting namespace that has used the least. Within a
// namespace, clients take turns.
type fairQueue struct {
	share int // the most that one namespace may hold; what is left over is always there for the others

	mu         sync.Mutex
	free       int
	namespaces map[string]*borrower // those that hold or wait for some, or are ahead of level
	level      float64              // the use of the namespace that was served last
}

// A borrower is a namespace in a fairQueue.
type borrower struct {
	held    int
	used    float64                // amount × seconds
	clients map[string]*clientLine // those that are waiting
	order   list.List              // of *clientLine; the first has the next turn
}

// A clientLine is the turns that one client waits for.
type clientLine struct {
	name  string
	turns list.List     // of *turn
	place *list.Element // in borrower.order
}

// A turn is a loan of some of the resource.
type turn struct {
	queue    *fairQueue
	borrower *borrower
	amount   int
	began    time.Time // zero while it is waited for

	line    *clientLine
	place   *list.Element // in line.turns
	granted chan struct{}
}

func newFairQueue(size, share int) *fairQueue {
	return &fairQueue{share: share, free: size, namespaces: map[string]*borrower{}}
}

// take waits for a turn with an amount of the resource, which must be within a share. The caller ends it.
func (q *fairQueue) take(namespace, client string, amount int, wait Wait) (*turn, error) {
	t := &turn{queue: q, amount: amount}
	if q.join(t, namespace, client) {
		return t, nil
	}
	err := wait.For(t.granted)
	if err != nil {
		t.end()
		return nil, err
	}
	return t, nil
}

// join begins t at once if nobody is ahead of it, and reports whether it did. Otherwise it puts t in line.
func (q *fairQueue) join(t *turn, namespace, client string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.namespaces[namespace]
	if b == nil {
		b = &borrower{}
		q.namespaces[namespace] = b
	}
	if b.order.Len() == 0 {
		b.used = max(b.used, q.level) // being idle earns no credit
	}
	t.borrower = b
	if b.order.Len() == 0 && q.next() == nil && t.amount <= min(q.free, q.share-b.held) {
		q.begin(t)
		return true
	}
	t.granted = make(chan struct{})
	b.enqueue(t, client)
	q.serve()
	return false
}

// end gives back what t holds, or its place in line.
func (t *turn) end() {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.began.IsZero() {
		t.borrower.dequeue(t)
	} else {
		lasted := time.Since(t.began)
		t.borrower.used += float64(t.amount) * lasted.Seconds()
		t.borrower.held -= t.amount
		q.free += t.amount
	}
	q.serve()
	q.forgetIdle()
}

// serve begins the turns that are due, for as long as they fit.
func (q *fairQueue) serve() {
	for t := q.next(); t != nil && t.amount <= q.free; t = q.next() {
		t.borrower.order.MoveToBack(t.line.place)
		t.borrower.dequeue(t)
		q.begin(t)
		close(t.granted)
	}
}

// next returns the turn that is due, or nil if every namespace that waits has its share already.
func (q *fairQueue) next() (due *turn) {
	for _, b := range q.namespaces {
		t := b.first()
		if t != nil && b.held+t.amount <= q.share && (due == nil || b.used < due.borrower.used) {
			due = t
		}
	}
	return due
}

func (q *fairQueue) begin(t *turn) {
	t.began = time.Now()
	t.borrower.held += t.amount
	q.free -= t.amount
	q.level = max(q.level, t.borrower.used)
}

// forgetIdle drops the namespaces whose past use no longer matters. When nobody is left, that is all of them.
func (q *fairQueue) forgetIdle() {
	busy := false
	for name, b := range q.namespaces {
		switch {
		case b.held > 0 || b.order.Len() > 0:
			busy = true
		case b.used <= q.level:
			delete(q.namespaces, name)
		}
	}
	if !busy {
		clear(q.namespaces)
		q.level = 0
	}
}

func (b *borrower) first() *turn {
	if b.order.Len() == 0 {
		return nil
	}
	line := b.order.Front().Value.(*clientLine)
	return line.turns.Front().Value.(*turn)
}

func (b *borrower) enqueue(t *turn, client string) {
	if b.clients == nil {
		b.clients = map[string]*clientLine{}
	}
	line := b.clients[client]
	if line == nil {
		line = &clientLine{name: client}
		line.place = b.order.PushBack(line)
		b.clients[client] = line
	}
	t.line = line
	t.place = line.turns.PushBack(t)
}

func (b *borrower) dequeue(t *turn) {
	t.line.turns.Remove(t.place)
	if t.line.turns.Len() == 0 {
		b.order.Remove(t.line.place)
		delete(b.clients, t.line.name)
	}
}
