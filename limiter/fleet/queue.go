package fleet

// A queue holds entries that wait for a flush. It is a ring through their pending state, so an entry
// is in one queue at most, and can leave it at once.
type queue struct{ root link }

type link struct {
	prev, next *link // nil outside a queue
	entry      *entry
}

func (l *link) queued() bool { return l.next != nil }

func (l *link) leave() {
	if l.queued() {
		l.prev.next = l.next
		l.next.prev = l.prev
		l.prev = nil
		l.next = nil
	}
}

// first returns the entry that has waited longest, or nil.
func (q *queue) first() *entry {
	if q.root.next == nil {
		return nil
	}
	return q.root.next.entry
}

// push moves an entry to the end of q.
func (q *queue) push(e *entry) {
	e.pending.leave()
	q.append(&e.pending.link, &e.pending.link)
}

// moveTo moves all of q to the end of other.
func (q *queue) moveTo(other *queue) {
	if q.first() != nil {
		other.append(q.root.next, q.root.prev)
		q.root = link{}
	}
}

func (q *queue) append(first, last *link) {
	if q.root.next == nil {
		q.root.prev = &q.root
		q.root.next = &q.root
	}
	first.prev = q.root.prev
	last.next = &q.root
	q.root.prev.next = first
	q.root.prev = last
}

// A freeList keeps values for reuse, so that a request allocates none.
type freeList[T any] []*T

const maxFree = 2048

func (f *freeList[T]) get() *T {
	last := len(*f) - 1
	if last < 0 {
		return new(T)
	}
	v := (*f)[last]
	(*f)[last] = nil
	*f = (*f)[:last]
	return v
}

func (f *freeList[T]) put(v *T) {
	if len(*f) < maxFree {
		*f = append(*f, v)
	}
}
