package engine

import (
	"sync"
	"sync/atomic"
)

// An IdleMap holds state that Kong never says it has finished with. It forgets the values that nobody
// has asked for between two sweeps. The zero value is empty. It
// is safe for concurrent use.
type IdleMap[K comparable, V any] struct {
	mu    sync.RWMutex
	slots map[K]*slot[V]
}

type slot[V any] struct {
	value V
	used  atomic.Bool
}

// Get returns key's value, if it has one.
func (m *IdleMap[K, V]) Get(key K) (value V, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	s, ok := m.slots[key]
	if !ok {
		return value, false
	}
	s.used.Store(true)
	return s.value, true
}

// GetOrMake returns key's value, which it gets from create if there is none.
func (m *IdleMap[K, V]) GetOrMake(key K, create func() V) V {
	if value, ok := m.Get(key); ok {
		return value
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ok := m.slots[key]
	if !ok {
		if m.slots == nil {
			m.slots = map[K]*slot[V]{}
		}
		s = &slot[V]{value: create()}
		m.slots[key] = s
	}
	s.used.Store(true)
	return s.value
}

// Delete forgets key.
func (m *IdleMap[K, V]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.slots, key)
}

// Len returns the number of values.
func (m *IdleMap[K, V]) Len() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.slots)
}

// Values returns the values, without counting that as a use.
func (m *IdleMap[K, V]) Values() []V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	values := make([]V, 0, len(m.slots))
	for _, s := range m.slots {
		values = append(values, s.value)
	}
	return values
}

// Sweep removes and returns the values that have not been used since the last sweep, except those
// that keep, if it is not nil, reports true for.
func (m *IdleMap[K, V]) Sweep(keep func(V) bool) (removed []V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, s := range m.slots {
		if !s.used.Swap(false) && (keep == nil || !keep(s.value)) {
			delete(m.slots, key)
			removed = append(removed, s.value)
		}
	}
	return removed
}
