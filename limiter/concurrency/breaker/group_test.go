package breaker_test

import (
	"strconv"
	"testing"
	"time"

	"rate-limiting-go/limiter/concurrency/breaker"
)

// send has a client's request fail or succeed, and reports whether it was admitted.
func send(g *breaker.Group, now time.Duration, client string, succeeds bool, s breaker.Settings) bool {
	if !g.Admit(at(now), client, 0, s) {
		return false
	}
	if succeeds {
		g.Succeeded(at(now), at(now), client, s)
	} else {
		g.Failed(at(now), at(now), client, s)
	}
	return true
}

func failedByMany(clients int) *breaker.Group {
	g := &breaker.Group{}
	for i := range clients {
		send(g, time.Second, strconv.Itoa(i), false, settings)
	}
	return g
}

func TestOneClientShutsOutOnlyItself(t *testing.T) {
	for _, failures := range []int{1, 10} {
		s := settings
		s.Failures = failures
		g := &breaker.Group{}
		admitted := 0
		for now := time.Second; now < 61*time.Second; now += 10 * ms {
			if send(g, now, "mallory", false, s) {
				admitted++
			}
			if state := g.State(at(now), "alice", s); state != breaker.Closed {
				t.Fatalf("with %d failures, another client finds the state %d at %v", failures, state, now)
			}
		}
		if probes := 59; admitted != failures+probes {
			t.Errorf("with %d failures, %d requests were admitted in a minute", failures, admitted)
		}
	}
}

func TestFailuresOfManyClientsShutOutEverybody(t *testing.T) {
	if !failedByMany(9).Admit(at(time.Second), "alice", 0, settings) {
		t.Error("nine failures opened it")
	}
	if failedByMany(10).Admit(at(time.Second), "alice", 0, settings) {
		t.Error("ten failures left it closed")
	}
}

func TestAClientThatAlwaysFailsCannotTakeEveryProbe(t *testing.T) {
	g := failedByMany(10)
	for now := time.Second; now <= 10*time.Second; now += 10 * ms {
		send(g, now, "mallory", false, settings) // always first in line
		send(g, now, "alice", true, settings)
	}
	if state := g.State(at(10*time.Second), "alice", settings); state != breaker.Closed {
		t.Errorf("the state is %d, long after the upstream has recovered", state)
	}
}

func TestAClientThatIsAloneStillProbes(t *testing.T) {
	g := failedByMany(10)
	send(g, 2*time.Second, "alice", false, settings)
	if !send(g, 4*time.Second, "alice", true, settings) {
		t.Error("its second probe was refused")
	}
}
