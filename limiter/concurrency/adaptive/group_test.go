package adaptive_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"rate-limiting-go/limiter/concurrency/adaptive"
)

// A crowd is the clients of one group, on simulated time.
type crowd struct {
	*adaptive.Group
	now time.Time
}

func newCrowd() *crowd { return &crowd{Group: adaptive.NewGroup(), now: time.Unix(100, 0)} }

// run ends one request of each client every 10 ms, and returns the lowest limit that a bystander had.
func (c *crowd) run(d time.Duration, latency func(client string) time.Duration, clients ...string) (lowest int) {
	lowest = usual.Max
	for end := c.now.Add(d); c.now.Before(end); c.now = c.now.Add(10 * ms) {
		for _, client := range clients {
			c.Observe(c.now, client, latency(client), usual)
		}
		lowest = min(lowest, c.Limit("bystander", usual))
	}
	return lowest
}

func (c *crowd) expectLimit(t *testing.T, client string, want int) {
	t.Helper()
	if got := c.Limit(client, usual); got != want {
		t.Errorf("%q has the limit %d, want %d", client, got, want)
	}
}

func quick(string) time.Duration { return 10 * ms }
func slow(string) time.Duration  { return time.Second }

func slowForAlice(client string) time.Duration {
	if client == "alice" {
		return slow(client)
	}
	return quick(client)
}

func TestOneClientsSlowRequestsLowerOnlyItsOwnLimit(t *testing.T) {
	for _, clients := range [][]string{{"alice"}, {"alice", "bob"}, {"bob", "alice", "alice", "carol"}} {
		c := newCrowd()
		if lowest := c.run(time.Minute, slowForAlice, clients...); lowest != usual.Max {
			t.Errorf("%v: a bystander's limit fell to %d", clients, lowest)
		}
		c.expectLimit(t, "alice", usual.Min)
		c.expectLimit(t, "bob", usual.Max)

		c.run(time.Minute, quick, clients...)
		c.expectLimit(t, "alice", usual.Max)
	}
}

func TestASlowClientDoesNotMakeOthersOutliersCountForMore(t *testing.T) {
	requests := 0
	latency := func(client string) time.Duration {
		if client == "bob" {
			requests++
		}
		if client == "bob" && requests%150 == 0 {
			return slow(client)
		}
		return slowForAlice(client)
	}
	if lowest := newCrowd().run(time.Minute, latency, "alice", "bob"); lowest != usual.Max {
		t.Errorf("a bystander's limit fell to %d", lowest)
	}
}

func TestAnUpstreamThatIsSlowForAllLowersEveryLimit(t *testing.T) {
	for _, clients := range [][]string{{adaptive.Everybody}, {"alice", "bob"}, {"alice", "alice", "alice", "bob"}} {
		c := newCrowd()
		c.run(15*time.Second, slow, clients...)
		c.expectLimit(t, "bystander", usual.Min)

		c.run(time.Minute, quick, clients[0])
		c.expectLimit(t, "bystander", usual.Max)
		c.expectLimit(t, clients[0], usual.Max)
	}
}

func TestClientsThatComeOnlyOnceLowerTheSharedLimit(t *testing.T) {
	c := newCrowd()
	for range 5000 {
		c.run(10*ms, slow, fmt.Sprint(rand.Uint64()))
	}
	c.expectLimit(t, "bystander", usual.Min)
}
