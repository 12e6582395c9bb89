package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// A job is one turn, wanted by "namespace/client" for so long.
type job struct {
	who   string
	takes time.Duration
}

// orderOf queues the jobs in order for a single place, and returns whose turn came when.
func orderOf(t *testing.T, jobs ...job) (order string) {
	synctest.Test(t, func(*testing.T) {
		q := newFairQueue(1, 1)
		var (
			all   sync.WaitGroup
			turns []string
		)
		for _, j := range jobs {
			all.Go(func() {
				namespace, client, _ := strings.Cut(j.who, "/")
				turn, _ := q.take(namespace, client, 1, Wait{}) // it waits for ever
				turns = append(turns, j.who)
				time.Sleep(j.takes)
				turn.end()
			})
			synctest.Wait()
		}
		all.Wait()
		order = strings.Join(turns, " ")
	})
	return order
}

func TestTheNamespaceThatHasUsedLeastGoesFirst(t *testing.T) {
	costly, cheap := job{"flood", time.Second}, job{"calm", time.Millisecond}
	got := orderOf(t, costly, costly, costly, cheap, cheap, cheap)
	if got != "flood calm calm calm flood flood" {
		t.Error(got)
	}
}

func TestTheClientsOfANamespaceTakeTurns(t *testing.T) {
	eve, bob := job{"a/eve", time.Second}, job{"a/bob", time.Second}
	got := orderOf(t, eve, eve, eve, eve, bob, bob)
	if got != "a/eve a/eve a/bob a/eve a/bob a/eve" {
		t.Error(got)
	}
}

func TestANamespaceGetsNoMoreThanItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newFairQueue(10, 6)
		soon := func() Wait { return Wait{Until: time.Now().Add(time.Second)} }
		_, first := q.take("flood", "", 6, soon())
		_, second := q.take("flood", "", 1, soon())
		_, other := q.take("calm", "", 4, soon())
		if first != nil || !errors.Is(second, errTimeUp) || other != nil {
			t.Errorf("got %v, %v and %v", first, second, other)
		}
	})
}

func TestEveryTurnComesOrIsGivenUpWithinTheBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size, share = 10, 6
		q := newFairQueue(size, share)
		var turns []*turn
		end := func(t *rapid.T) {
			i := rapid.IntRange(0, len(turns)-1).Draw(t, "turn")
			turns[i].end()
			turns = append(turns[:i], turns[i+1:]...)
		}
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			if len(turns) > 0 && rapid.IntRange(0, 2).Draw(t, "ends") == 0 {
				end(t)
			} else {
				turn := &turn{queue: q, amount: rapid.IntRange(0, share).Draw(t, "amount")}
				name := func() string { return fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "name")) }
				q.join(turn, name(), name())
				turns = append(turns, turn)
			}

			total := 0
			held := map[*borrower]int{}
			begun := 0
			for _, turn := range turns {
				if !turn.began.IsZero() {
					begun++
					total += turn.amount
					held[turn.borrower] += turn.amount
				}
				if held[turn.borrower] > share {
					t.Fatalf("a namespace holds %d", held[turn.borrower])
				}
			}
			if total != size-q.free || q.free < 0 || len(turns) > 0 && begun == 0 {
				t.Fatalf("%d of %d turns hold %d, and %d is free", begun, len(turns), total, q.free)
			}
		}
		for len(turns) > 0 {
			end(t)
		}
		if q.free != size || len(q.namespaces) > 0 {
			t.Fatalf("in the end %d is free, and %d namespaces are left", q.free, len(q.namespaces))
		}
	})
}
