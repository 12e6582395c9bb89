package fleet

// A mark says which queues an entry is in.
type mark uint8

const (
	inDirty mark = 1 << iota
	inDue
	inStalled
)

// A queue holds entries that wait for a flush, each at most once.
type queue struct {
	mark    mark
	entries []*entry
	head    int
}

func (q *queue) len() int { return len(q.entries) - q.head }

func (q *queue) push(e *entry) {
	if e.queued&q.mark == 0 {
		e.queued |= q.mark
		q.entries = append(q.entries, e)
	}
}

func (q *queue) pop() *entry {
	e := q.entries[q.head]
	e.queued &^= q.mark
	if q.head++; 2*q.head >= len(q.entries) { // reuse the front half
		rest := copy(q.entries, q.entries[q.head:])
		clear(q.entries[rest:])
		q.entries, q.head = q.entries[:rest], 0
	}
	return e
}

func (q *queue) moveTo(other *queue) {
	for q.len() > 0 {
		other.push(q.pop())
	}
}
