// Package table holds the entries of the stores of one process, within a number of keys and of bytes.
// Package keytable is its public face, and describes how it makes room.
package table

import (
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// The size of a table that a store makes for itself.
const (
	DefaultKeys = 1_000_000
	BytesPerKey = 230 // a key with one window takes about 220
)

const (
	// slotBytes is the table's own memory for each entry, with the unused part of its map and slices.
	slotBytes = 76

	// sweepStep entries are weighed in one hold of the lock.
	sweepStep = 256
)

// An Entry is what a store keeps for one key. It embeds a [Header]. The table is locked during its methods.
type Entry interface {
	// Load returns the share of its limit that the key has used, from 0, which means that the entry has
	// expired, to AtLimit. Or it returns Unsynced or InUse.
	Load() float64

	// Evicted is called when the entry has left the table.
	Evicted()

	header() *Header
}

// The highest loads.
const (
	AtLimit  = 1 + iota
	Unsynced // it has counts that Redis lacks
	InUse    // it cannot be evicted
)

// A Header is the table's part of an entry.
type Header struct {
	namespace *namespace // nil outside the table
	bytes     uint32
	turn      uint32 // when it was last used
}

func (h *Header) header() *Header { return h } //nolint:unused // entries get it by embedding

// Cached reports whether the entry is in the table.
func (h *Header) Cached() bool { return h.namespace != nil }

// A Table holds the entries of any number of stores, and its lock guards them too: a decision takes
// a fraction of a microsecond, and one lock makes it atomic across keys.
type Table struct {
	mu    sync.Mutex
	turn  uint32 // counts the times that the lock was taken
	seeds [2]maphash.Seed
	index map[uint64]position // by the first half of the id
	rand  *rand.Rand
	stats Stats

	byName     map[string]*namespace
	namespaces []*namespace // by number; nil where one has gone
	largest    *namespace   // as of at most recountAfter evictions ago; may be nil
	evicted    int

	overflow map[id]Entry // apart from the slots, so that they are never evicted
	spaces   int
}

// An id stands for a key, so that the table's size does not depend on the keys' lengths. It is a
// 128-bit hash with secret seeds: two keys colliding is less likely than a memory fault.
type id [2]uint64

type position struct{ namespace, slot uint32 }

type slot struct {
	id    id
	entry Entry
}

// A namespace holds the entries of one limiter.Key.Namespace.
type namespace struct {
	name   string
	number uint32
	slots  []slot
	bytes  int64

	lastSample float64 // the least load that it found, or AtLimit
}

// Stats describe a table.
type Stats struct {
	Keys, Max       int
	Bytes, MaxBytes int64
	Evictions       uint64 // entries dropped before they expired
	Overflows       uint64 // times that a new key found no room
}

// New returns an empty table.
func New(maxKeys int, maxBytes int64) *Table {
	return &Table{
		seeds:    [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		index:    map[uint64]position{},
		rand:     rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		stats:    Stats{Max: maxKeys, MaxBytes: maxBytes},
		byName:   map[string]*namespace{},
		overflow: map[id]Entry{},
	}
}

// Lock starts a turn. Entries that are used during it are not evicted during it.
func (t *Table) Lock() {
	t.mu.Lock()
	t.turn++
}

// Unlock ends a turn.
func (t *Table) Unlock() { t.mu.Unlock() }

// Use keeps an entry from an earlier turn in the table for this one.
func (t *Table) Use(h *Header) { h.turn = t.turn }

// Stats returns the table's present figures.
func (t *Table) Stats() Stats {
	t.Lock()
	defer t.Unlock()
	return t.stats
}

// Sweep drops every expired entry, a few at a time so that decisions go on meanwhile.
func (t *Table) Sweep() {
	t.Lock()
	defer t.Unlock()
	weighed := 0
	for _, ns := range slices.Collect(maps.Values(t.byName)) {
		for i := len(ns.slots) - 1; i >= 0; i = min(i, len(ns.slots)) - 1 {
			if ns.slots[i].entry.Load() == 0 {
				t.remove(ns, i)
			}
			weighed++
			if weighed%sweepStep == 0 {
				t.Unlock()
				t.Lock()
			}
		}
	}
	maps.DeleteFunc(t.overflow, func(_ id, e Entry) bool { return e.Load() == 0 })
}

func (t *Table) insert(name string, id id, e Entry) {
	ns := t.byName[name]
	if ns == nil {
		free := slices.Index(t.namespaces, nil)
		if free < 0 {
			free = len(t.namespaces)
			t.namespaces = append(t.namespaces, nil)
		}
		ns = &namespace{name: strings.Clone(name), number: uint32(free)}
		t.byName[ns.name] = ns
		t.namespaces[free] = ns
	}
	t.index[id[0]] = position{ns.number, uint32(len(ns.slots))}
	ns.slots = append(ns.slots, slot{id, e})
	t.stats.Keys++
	*e.header() = Header{namespace: ns, turn: t.turn}
	t.setBytes(e.header(), slotBytes)
}

func (t *Table) setBytes(h *Header, bytes int) {
	growth := int64(bytes) - int64(h.bytes)
	h.bytes = uint32(bytes)
	h.namespace.bytes += growth
	t.stats.Bytes += growth
}

func (t *Table) remove(ns *namespace, i int) {
	gone, last := ns.slots[i], len(ns.slots)-1
	t.index[ns.slots[last].id[0]] = position{ns.number, uint32(i)}
	delete(t.index, gone.id[0])
	ns.slots[i] = ns.slots[last]
	ns.slots[last] = slot{}
	ns.slots = ns.slots[:last]
	if last < cap(ns.slots)/2 { // or each namespace would keep the memory of its largest flood
		ns.slots = slices.Clone(ns.slots)
	}
	if last == 0 {
		delete(t.byName, ns.name)
		t.namespaces[ns.number] = nil
	}
	t.stats.Keys--
	t.setBytes(gone.entry.header(), 0)
	gone.entry.header().namespace = nil
	gone.entry.Evicted()
}
