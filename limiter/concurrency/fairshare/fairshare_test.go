package fairshare_test

import (
	"testing"

	"rate-limiting-go/limiter/concurrency/fairshare"
)

// flood lets the namespaces take places in turn until none gets one, and returns how many they got.
func flood(p *fairshare.Pool, namespaces ...string) (taken int) {
	for before := -1; before != taken; {
		before = taken
		for _, namespace := range namespaces {
			if p.TryAcquire(namespace) {
				taken++
			}
		}
	}
	return taken
}

func TestAFloodLeavesPlacesForOthers(t *testing.T) {
	p := fairshare.New(900)
	if first, second := flood(p, "a"), flood(p, "b"); first != 450 || second != 225 {
		t.Errorf("one after the other, they took %d and %d, want 450 and 225", first, second)
	}
	if both := flood(fairshare.New(900), "a", "b"); both != 600 {
		t.Errorf("together, they took %d, want 600", both)
	}
}

func TestAReleasedPlaceCanBeTakenAgain(t *testing.T) {
	p := fairshare.New(1)
	if !p.TryAcquire("a") || p.TryAcquire("b") {
		t.Fatal("a pool of one did not give out exactly one place")
	}
	p.Release("a")
	if !p.TryAcquire("b") {
		t.Error("the released place is not free")
	}
}
