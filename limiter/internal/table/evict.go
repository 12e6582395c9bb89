package table

const (
	// Up to sampleSize entries are weighed for each eviction. The least used of so many is, 97 times in
	// 100, among the least used tenth of its namespace.
	sampleSize = 32

	// quickSample entries are enough if they give as good a result as the namespace's last sample. In a
	// flood, whose keys are all alike, they nearly always do.
	quickSample = 4

	// In case they have expired, expirySample entries are weighed in the largest namespace and in each of
	// up to otherNamespaces more.
	expirySample    = 4
	otherNamespaces = 7

	// recountAfter this many evictions, the table looks again for its largest namespace.
	recountAfter = 64
)

// A Need says what an entry that wants room may displace in a much larger namespace.
type Need float64

// The needs.
const (
	Usual  Need = Unsynced // anything but counts that Redis lacks
	Urgent Need = InUse    // those too: without room, the entry's own counts would be lost
)

// A victim is an entry that could be evicted.
type victim struct {
	namespace *namespace // nil for none
	slot      int
	load      float64
}

// evict removes one entry to make room in own, which is nil for a namespace without entries. It
// reports false if it finds none that may go.
func (t *Table) evict(own *namespace, need Need) bool {
	if len(t.namespaces) == 0 {
		return false
	}
	v := t.sample(own, sampleSize, AtLimit)
	if own != nil {
		own.lastSample = v.load
	}
	if v.load > 0 {
		largest := t.largestNamespace()
		if expired := t.expiredElsewhere(own, largest); expired.namespace != nil {
			v = expired
		} else if largest != nil && own.dwarfedBy(largest) {
			if other := t.sample(largest, sampleSize, float64(need)); other.namespace != nil {
				v = other
			}
		}
	}
	if v.namespace == nil {
		return false
	}
	if v.load > 0 {
		t.stats.Evictions++
	}
	t.remove(v.namespace, v.slot)
	return true
}

// expiredElsewhere returns an expired entry outside own, if it comes across one.
func (t *Table) expiredElsewhere(own, largest *namespace) victim {
	ns, first := largest, t.rand.IntN(len(t.namespaces))
	for i := range 1 + min(otherNamespaces, len(t.namespaces)) {
		if ns != own {
			if v := t.sample(ns, expirySample, AtLimit); v.load == 0 {
				return v
			}
		}
		ns = t.namespaces[(first+i)%len(t.namespaces)]
	}
	return victim{}
}

// dwarfedBy reports whether ns, which may be nil, would hold less than half as much as other even with
// one more key.
func (ns *namespace) dwarfedBy(other *namespace) bool {
	bytes := int64(BytesPerKey)
	if ns != nil {
		bytes += ns.bytes
	}
	return 2*bytes < other.bytes
}

// sample returns the least loaded of size entries of ns, if its load is below the given one.
func (t *Table) sample(ns *namespace, size int, below float64) victim {
	v := victim{load: below}
	for n := 0; ns != nil && n < min(size, len(ns.slots)) && v.load > 0; n++ {
		if n >= quickSample && len(ns.slots) > size && v.load <= ns.lastSample {
			break
		}
		i := n
		if len(ns.slots) > size {
			i = t.rand.IntN(len(ns.slots))
		}
		if e := ns.slots[i].entry; e.header().turn != t.turn {
			if load := e.Load(); load < v.load {
				v = victim{ns, i, load}
			}
		}
	}
	return v
}

func (t *Table) largestNamespace() *namespace {
	t.evicted++
	if t.largest != nil && t.largest.bytes > 0 && t.evicted%recountAfter != 0 && len(t.namespaces) > recountAfter {
		return t.largest
	}
	t.largest = nil
	for _, ns := range t.namespaces {
		if ns != nil && (t.largest == nil || ns.bytes > t.largest.bytes) {
			t.largest = ns
		}
	}
	return t.largest
}

// Overfull reports whether entries that cannot be evicted have grown well past the table's size.
func (t *Table) Overfull() bool { return t.stats.Bytes > t.stats.MaxBytes+t.stats.MaxBytes/64 }

// Resize records that an entry now takes so many bytes, and evicts others if it has grown. It reports
// false if the table is then Overfull, so that the caller should give the growth up.
func (t *Table) Resize(h *Header, bytes int, need Need) bool {
	bytes += slotBytes
	if !h.Cached() || bytes == int(h.bytes) {
		return true
	}
	grown := bytes > int(h.bytes)
	t.Use(h)
	t.setBytes(h, bytes)
	for grown && t.stats.Bytes > t.stats.MaxBytes {
		if !t.evict(h.namespace, need) {
			return !t.Overfull()
		}
	}
	return true
}
