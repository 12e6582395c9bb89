package table_test

import (
	"slices"
	"strconv"
	"testing"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/table"
)

type entry struct {
	table.Header
	load    float64
	evicted bool
}

func (e *entry) Load() float64 { return e.load }
func (e *entry) Evicted()      { e.evicted = true }

type space = table.Space[*entry]

func newSpace(maxKeys int) space { return table.NewSpace[*entry](table.New(maxKeys, 1e9)) }

func key(namespace string, i int) limiter.Key {
	return limiter.Key{Namespace: namespace, Value: strconv.Itoa(i)}
}

func add(s space, namespace string, i int, load float64) bool {
	s.Lock()
	defer s.Unlock()
	e := &entry{load: load}
	return s.Add(key(namespace, i), e, table.Usual) && s.Resize(&e.Header, 150, table.Usual)
}

// flood offers a namespace n keys.
func flood(s space, namespace string, n int, load float64) {
	for i := range n {
		add(s, namespace, i, load)
	}
}

// held returns which of a namespace's first n keys are in s.
func held(s space, namespace string, n int) (found []int) {
	s.Lock()
	defer s.Unlock()
	for i := range n {
		if _, ok := s.Get(key(namespace, i)); ok {
			found = append(found, i)
		}
	}
	return found
}

func TestEvictsExpiredThenLeastUsedAndNeverTheLimited(t *testing.T) {
	s := newSpace(4)
	for i, load := range []float64{0.9, table.AtLimit, 0.1, 0} {
		add(s, "", i, load)
	}
	for i, want := range [][]int{{0, 1, 2}, {0, 1}, {1}, {1}} {
		if added := add(s, "", 10+i, table.AtLimit); added != (i < 3) {
			t.Errorf("key %d: added %v", i, added)
		}
		if got := held(s, "", 4); !slices.Equal(got, want) {
			t.Errorf("after key %d: %v are held, want %v", i, got, want)
		}
	}
	if got := s.Stats(); got.Keys != 4 || got.Evictions != 2 || got.Overflows != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestOneDecisionDoesNotEvictItsOwnKeys(t *testing.T) {
	s := newSpace(1)
	s.Lock()
	defer s.Unlock()
	if !s.Add(key("a", 0), &entry{}, table.Urgent) || s.Add(key("b", 1), &entry{}, table.Urgent) {
		t.Error("the second key took the place of the first")
	}
}

func TestSpacesShareRoomButNotKeys(t *testing.T) {
	a := newSpace(1)
	b := table.NewSpace[*entry](a.Table)
	add(a, "", 0, 0.5)
	if held(b, "", 1) != nil {
		t.Error("one space sees the other's key")
	}
	if !add(b, "", 0, 0.5) || held(a, "", 1) != nil {
		t.Error("one space could not evict from the other")
	}
}

func TestAFloodLeavesOtherNamespacesTheirKeysAndAThirdOfTheTable(t *testing.T) {
	for _, load := range []float64{0.5, table.AtLimit} {
		s := newSpace(900)
		flood(s, "before", 590, 0.01)
		flood(s, "flood", 5000, load)
		if kept := len(held(s, "before", 590)); kept != 590 {
			t.Errorf("load %v: the flood left %d of 590 keys", load, kept)
		}

		s = newSpace(900)
		flood(s, "flood", 5000, load)
		flood(s, "after", 299, 0.01)
		if len(held(s, "after", 299)) != 299 {
			t.Errorf("load %v: %d of 299 keys found room", load, len(held(s, "after", 299)))
		}
	}
}

func TestOnlyAnUrgentNeedEvictsUnsyncedCountsAndNothingEvictsWhatIsInUse(t *testing.T) {
	for load, want := range map[float64]bool{table.Unsynced: true, table.InUse: false} {
		s := newSpace(10)
		flood(s, "flood", 10, load)
		usual := add(s, "other", 0, 0.5)
		s.Lock()
		if urgent := s.Add(key("other", 1), &entry{}, table.Urgent); usual || urgent != want {
			t.Errorf("load %v: usual %v, urgent %v", load, usual, urgent)
		}
		s.Unlock()
	}
}

func TestAnotherNamespacesExpiredKeysGoBeforeLiveOnes(t *testing.T) {
	s := newSpace(1000)
	flood(s, "gone", 400, 0)
	flood(s, "live", 3000, 0.5)
	if left := len(held(s, "gone", 400)); left > 0 {
		t.Errorf("%d expired keys are left", left)
	}
}

func TestNoKeyIsDroppedOrTurnedAwayWhileALargeNamespaceHasOnlyExpiredKeys(t *testing.T) {
	for _, load := range []float64{0.5, table.AtLimit} {
		for _, bystanders := range []int{0, 100} {
			s := newSpace(1000 + bystanders)
			for i := range bystanders {
				add(s, strconv.Itoa(i), 0, table.AtLimit)
			}
			flood(s, "gone", 1000, 0)
			live := 1000
			if bystanders > 0 { // among so many, only the largest is sure to be looked at
				live = 500
			}
			flood(s, "live", live, load)
			if got := s.Stats(); got.Evictions+got.Overflows > 0 {
				t.Errorf("load %v and %d other namespaces: %+v", load, bystanders, got)
			}
		}
	}
}

func TestEntriesThatGrowEvictOthers(t *testing.T) {
	const maxBytes = 100_000
	s := table.NewSpace[*entry](table.New(1000, maxBytes))
	var entries []*entry
	for i := range 500 {
		e := &entry{load: 0.5}
		s.Lock()
		if !s.Add(key("", i), e, table.Usual) || !s.Resize(&e.Header, 1000, table.Usual) {
			t.Fatalf("key %d found no room", i)
		}
		s.Unlock()
		entries = append(entries, e)
	}
	left := slices.DeleteFunc(entries, func(e *entry) bool { return e.evicted })
	if stats := s.Stats(); stats.Bytes > maxBytes || stats.Keys < 90 || stats.Keys != len(left) {
		t.Errorf("%d entries were not told of an eviction; %+v", len(left), stats)
	}
}

func TestSweepDropsExactlyTheExpired(t *testing.T) {
	s := table.NewSpace[*entry](nil)
	var want []int
	for i := range 2000 {
		add(s, "a", i, float64(i%3)/2)
		if i%3 != 0 {
			want = append(want, i)
		}
	}
	flood(s, "b", 600, 0)
	s.Sweep()
	if got := held(s, "a", 2000); !slices.Equal(got, want) || s.Stats().Keys != len(want) {
		t.Errorf("%d keys are held, want %d", len(got), len(want))
	}
}
