package keytable_test

import (
	"slices"
	"strconv"
	"testing"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/keytable"
)

type load float64

func (l load) Load() float64 { return float64(l) }

func key(i int) limiter.Key { return limiter.Key{Value: strconv.Itoa(i)} }

func add(s keytable.Space[load], i int, l load) bool {
	s.Lock()
	defer s.Unlock()
	return s.Add(key(i), l)
}

// held returns which of the first n keys are in s.
func held(s keytable.Space[load], n int) (found []int) {
	s.Lock()
	defer s.Unlock()
	for i := range n {
		if _, ok := s.Get(key(i)); ok {
			found = append(found, i)
		}
	}
	return found
}

func TestEvictsExpiredThenLeastUsedAndNeverTheLimited(t *testing.T) {
	s := keytable.NewSpace[load](keytable.New(4))
	for i, l := range []load{0.9, 1, 0.1, 0} {
		add(s, i, l)
	}
	for i, want := range [][]int{{0, 1, 2}, {0, 1}, {1}, {1}} {
		if added := add(s, 10+i, 1); added != (i < 3) {
			t.Errorf("key %d: added %v", i, added)
		}
		if got := held(s, 4); !slices.Equal(got, want) {
			t.Errorf("after key %d: %v are held, want %v", i, got, want)
		}
	}
	if got, want := s.Stats(), (keytable.Stats{Keys: 4, Max: 4, Evictions: 2, Overflows: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOneDecisionDoesNotEvictItsOwnKeys(t *testing.T) {
	s := keytable.NewSpace[load](keytable.New(1))
	s.Lock()
	defer s.Unlock()
	if !s.Add(key(0), 0) || s.Add(key(1), 0) {
		t.Error("the second key took the place of the first")
	}
}

func TestSpacesShareRoomButNotKeys(t *testing.T) {
	table := keytable.New(1)
	a, b := keytable.NewSpace[load](table), keytable.NewSpace[load](table)
	add(a, 0, 0.5)
	if held(b, 1) != nil {
		t.Error("one space sees the other's key")
	}
	if !add(b, 0, 0.5) || held(a, 1) != nil {
		t.Error("one space could not evict from the other")
	}
}

func TestSweepDropsExactlyTheExpired(t *testing.T) {
	s := keytable.NewSpace[load](nil)
	var want []int
	for i := range 2000 {
		if add(s, i, load(i%3)/2); i%3 != 0 {
			want = append(want, i)
		}
	}
	s.Sweep()
	if got := held(s, 2000); !slices.Equal(got, want) || s.Stats().Keys != len(want) {
		t.Errorf("%d keys are held, want %d", len(got), len(want))
	}
}
