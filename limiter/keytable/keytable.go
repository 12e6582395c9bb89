// Package keytable bounds how many keys the stores of one process hold between them.
//
// A full table makes room by evicting the entry that has used least of its limit, out of a random
// sample, so a flood of new keys pushes out other keys of the flood. It never evicts an entry that
// is at its limit or has counts that Redis lacks.
package keytable

import (
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"sync"

	"rate-limiting-go/limiter"
)

// DefaultMax is the size of a table that a store makes for itself.
const DefaultMax = 1_000_000

const (
	// sampleSize entries are weighed for each eviction. The one that goes is, 97 times in 100,
	// among the least used tenth of the table.
	sampleSize = 32

	// sweepStep entries are weighed in one hold of the lock.
	sweepStep = 256
)

// An Entry is what a store keeps for one key.
type Entry interface {
	// Load returns the share of its limit that the key has used. At 0 the entry has expired, and
	// from 1 it must stay. The table is locked during the call.
	Load() float64
}

// A Table holds the entries of any number of stores, and its lock guards them too: a decision takes
// a fraction of a microsecond, and one lock makes it atomic across keys.
type Table struct {
	mu    sync.Mutex
	turn  uint64 // counts the times that the lock was taken
	seeds [2]maphash.Seed
	index map[id]int32
	slots []slot
	rand  *rand.Rand
	stats Stats

	overflow map[id]Entry // apart from the slots, so that they are never evicted
	spaces   int
}

// An id stands for a key, so that the table's size does not depend on the keys' lengths. It is a
// 128-bit hash with secret seeds: two keys colliding is less likely than a memory fault.
type id [2]uint64

type slot struct {
	id    id
	entry Entry
	turn  uint64 // when it was last looked up
}

// Stats describe a table.
type Stats struct {
	Keys, Max int
	Evictions uint64 // entries dropped before they expired
	Overflows uint64 // times that a new key found no room
}

// New returns a table of at most maxKeys entries.
func New(maxKeys int) *Table {
	return &Table{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		index: map[id]int32{},
		rand:  rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		stats: Stats{Max: maxKeys},

		overflow: map[id]Entry{},
	}
}

// Lock starts a turn. Entries that are looked up during it are not evicted during it.
func (t *Table) Lock() {
	t.mu.Lock()
	t.turn++
}

// Unlock ends a turn.
func (t *Table) Unlock() { t.mu.Unlock() }

// Stats returns the table's present figures.
func (t *Table) Stats() Stats {
	t.Lock()
	defer t.Unlock()
	t.stats.Keys = len(t.slots)
	return t.stats
}

// Sweep drops every expired entry, a few at a time so that decisions go on meanwhile. Without it a
// table is still bounded, but keeps expired entries until it needs their room.
func (t *Table) Sweep() {
	for i := t.Stats().Keys; i > 0; {
		t.Lock()
		i = min(i, len(t.slots))
		for stop := max(i-sweepStep, 0); i > stop; {
			if i--; t.slots[i].entry.Load() == 0 {
				t.remove(i)
			}
		}
		t.Unlock()
	}
	t.Lock()
	defer t.Unlock()
	maps.DeleteFunc(t.overflow, func(_ id, e Entry) bool { return e.Load() == 0 })
}

func (t *Table) remove(i int) {
	last := len(t.slots) - 1
	t.index[t.slots[last].id] = int32(i)
	delete(t.index, t.slots[i].id)
	t.slots[i], t.slots[last] = t.slots[last], slot{}
	t.slots = t.slots[:last]
}

// evict removes one entry, if it finds one that may go.
func (t *Table) evict() bool {
	victim, least := -1, 1.0
	for n := 0; n < min(sampleSize, len(t.slots)) && least > 0; n++ {
		i := n
		if len(t.slots) > sampleSize {
			i = t.rand.IntN(len(t.slots))
		}
		if s := &t.slots[i]; s.turn != t.turn {
			if load := s.entry.Load(); load < least {
				victim, least = i, load
			}
		}
	}
	if victim < 0 {
		return false
	}
	if least > 0 {
		t.stats.Evictions++
	}
	t.remove(victim)
	return true
}

// A Space is one store's part of a table. Its methods need the table's lock.
type Space[E Entry] struct {
	*Table
	number int
}

// NewSpace returns an empty space in t, or in a new table of DefaultMax entries if t is nil.
func NewSpace[E Entry](t *Table) Space[E] {
	if t == nil {
		t = New(DefaultMax)
	}
	t.Lock()
	defer t.Unlock()
	t.spaces++
	return Space[E]{t, t.spaces}
}

func (s Space[E]) id(key limiter.Key) id {
	name := struct {
		space int
		key   limiter.Key
	}{s.number, key}
	return id{maphash.Comparable(s.seeds[0], name), maphash.Comparable(s.seeds[1], name)}
}

// Get returns key's entry, if it has one.
func (s Space[E]) Get(key limiter.Key) (e E, ok bool) {
	i, ok := s.index[s.id(key)]
	if !ok {
		return e, false
	}
	s.slots[i].turn = s.turn
	return s.slots[i].entry.(E), true
}

// Add stores an entry for a key that has none. It reports false if there is no room.
func (s Space[E]) Add(key limiter.Key, e E) bool {
	if len(s.slots) >= s.stats.Max && !s.evict() {
		s.stats.Overflows++
		return false
	}
	id := s.id(key)
	s.index[id] = int32(len(s.slots))
	s.slots = append(s.slots, slot{id, e, s.turn})
	return true
}

// Overflow returns the entry that all keys of one namespace and rule share when they find no room.
// If there is none yet, spare becomes it.
func (s Space[E]) Overflow(key limiter.Key, spare E) E {
	id := s.id(limiter.Key{Namespace: key.Namespace, Rule: key.Rule})
	if s.overflow[id] == nil {
		s.overflow[id] = spare
	}
	return s.overflow[id].(E)
}
