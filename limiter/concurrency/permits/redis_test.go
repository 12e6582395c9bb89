package permits_test

import (
	"context"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

const heldKey = "test:permits1:{payments::}:held"

func awaitInRedis(t *testing.T, server *redistest.Server, count int64) {
	t.Helper()
	eventually(t, "Redis counts the permits that are out", func() bool {
		return server.Client().ZCard(t.Context(), heldKey).Val() == count
	})
}

// awaitRecovery returns once n decides by Redis again. Its requests take no permit: they ask for one of one.
func (n node) awaitRecovery() {
	n.t.Helper()
	eventually(n.t, "Redis is used again", func() bool {
		return n.Acquire(n.t.Context(), oneOf(1)).Source == limiter.Remote
	})
}

func TestInAnOutageEachNodeHasItsShareAndRedisLearnsOfItAfterwards(t *testing.T) {
	t.Parallel()
	server, a, b := redisNodes(t)
	before := a.take(1, oneOf(6))
	server.Kill()
	a.take(2, oneOf(6))
	during := b.take(3, oneOf(6))
	a.expectRefusal(oneOf(6), permits.Concurrency)
	b.expectRefusal(oneOf(6), permits.Concurrency)
	a.release(before...)
	b.release(during[0])

	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	awaitInRedis(t, server, 4)
	b.awaitRecovery()
	b.take(2, oneOf(6))
	b.expectRefusal(oneOf(6), permits.Concurrency)
}

func TestAnOutageServesOrRefusesThoseWhoWait(t *testing.T) {
	t.Parallel()
	server, a, b := redisNodes(t)
	strict := patient(oneOf(2), 0)
	strict.Limits.FaultTolerant = false
	a.take(2, strict)
	refused, served := a.queue(strict), b.queue(patient(oneOf(2), 0))
	server.Kill()
	expectDecision(t, refused, permits.Unavailable)
	a.expectRefusal(strict, permits.Unavailable)
	if d := expectDecision(t, served, ""); d.Source != limiter.Fallback {
		t.Errorf("the source is %v", d.Source)
	}
}

func TestALostReplyLeaksNoPermit(t *testing.T) {
	for name, tolerant := range map[string]bool{"granted meanwhile": true, "refused meanwhile": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.New(t, redistest.Options{})
			proxy := redistest.NewProxy(t, server)
			n, r := redisNode(t, redisconn.Options{Addr: proxy.Addr()}), oneOf(10)
			r.Limits.FaultTolerant = tolerant
			taken := n.take(1, r)

			proxy.Lose(redistest.HangUp)
			if d := n.Acquire(t.Context(), r); (d.Refusal == "") != tolerant || proxy.Lost() == 0 {
				t.Fatalf("got %+v after %d lost replies", d, proxy.Lost())
			} else if tolerant {
				taken = append(taken, d.Permit)
			}
			proxy.Lose(redistest.NoLoss)
			n.awaitRecovery()
			awaitInRedis(t, server, int64(len(taken)))

			n.release(taken...)
			n.awaitIdle()
			awaitInRedis(t, server, 0)
		})
	}
}

func TestACallThatRunsLateTakesNoPermit(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	client := redisconn.New(
		redisconn.Options{
			Addr:           server.Addr(),
			ConnectTimeout: time.Second,
			SendTimeout:    time.Second,
			ReadTimeout:    time.Second,
		},
		nil,
	)
	defer client.Close()
	n := node{permits.New(permits.NewRedis(client, "test"), options()), t}
	n.take(1, oneOf(10))
	n.awaitRecovery()

	if err := server.Stall(); err != nil {
		t.Fatal(err)
	}
	n.release(n.take(3, oneOf(10))...)
	if err := server.Resume(); err != nil {
		t.Fatal(err)
	}
	n.awaitRecovery()
	awaitInRedis(t, server, 1)
}

func TestPermitsAreRestatedToARedisThatLostThem(t *testing.T) {
	t.Parallel()
	server, a, b := redisNodes(t)
	taken := a.take(3, oneOf(3))
	server.Client().FlushAll(t.Context())
	a.release(taken[0])
	awaitInRedis(t, server, 2)
	b.take(1, oneOf(3))
	b.expectRefusal(oneOf(3), permits.Concurrency)
}

func TestADeadNodesPermitsAndPlacesExpire(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	proxy := redistest.NewProxy(t, server)
	dead, survivor := redisNode(t, redisconn.Options{Addr: proxy.Addr()}), redisNode(t,
		redisconn.Options{Addr: server.Addr()})
	brief := oneOf(2)
	brief.Hold = time.Second
	survivor.take(1, oneOf(2))
	dead.take(1, brief)
	dead.queue(patient(oneOf(1), permits.MaxPriority))
	proxy.Refuse("eval", "evalsha")
	survivor.take(1, patient(oneOf(2), 0))

	for _, name := range server.Client().Keys(t.Context(), "*").Val() {
		if server.Client().PTTL(t.Context(), name).Val() == -1 {
			t.Errorf("%s has no TTL", name)
		}
	}
}

// leaseEnds returns when Redis will stop counting each permit.
func leaseEnds(t *testing.T, server *redistest.Server) map[string]time.Time {
	ends := map[string]time.Time{}
	for _, z := range server.Client().ZRangeWithScores(t.Context(), heldKey, 0, -1).Val() {
		ends[z.Member.(string)] = time.UnixMilli(int64(z.Score))
	}
	return ends
}

func TestALiveNodeRenewsItsShortLeases(t *testing.T) {
	t.Parallel()
	server, a, successor := redisNodes(t)
	taken := a.take(2, oneOf(2))
	kept, revoked := taken[0].ID, taken[1]
	first := leaseEnds(t, server)[kept]
	if left := time.Until(first); left > 7*time.Second {
		t.Errorf("if the node died now, its permit would count for %v", left)
	}
	successor.Revoke(revoked)
	awaitInRedis(t, server, 1)

	eventually(t, "the lease is renewed", func() bool { return leaseEnds(t, server)[kept].After(first) })
	if ends := leaseEnds(t, server); len(ends) != 1 || time.Until(ends[kept]) > 7*time.Second {
		t.Errorf("the leases end at %v, want one short lease", ends)
	}
}

func TestClosingDoesNotWaitForADeadRedis(t *testing.T) {
	t.Parallel()
	server, a, _ := redisNodes(t)
	taken := a.take(2, oneOf(2))
	server.Kill()
	a.release(taken[0])
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if err := a.Close(ctx); err != nil {
		t.Error(err)
	}
}

func TestASuccessorRevokesAPermit(t *testing.T) {
	t.Parallel()
	_, old, successor := redisNodes(t)
	p := old.take(1, oneOf(1))[0]
	if successor.Release(p, 0) {
		t.Error("a table released another's permit")
	}
	successor.Revoke(p)
	successor.take(1, oneOf(1))
}

func TestClosingDeliversReleasesAndHastensTheRest(t *testing.T) {
	t.Parallel()
	server, a, _ := redisNodes(t)
	a.release(a.take(2, oneOf(2))[0])
	if err := a.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	held := server.Client().ZRangeWithScores(t.Context(), heldKey, 0, -1).Val()
	if len(held) != 1 || time.Until(time.UnixMilli(int64(held[0].Score))) > long/2 {
		t.Errorf("Redis holds %v, want one permit that expires soon", held)
	}
}

func TestNodesAgreeOnOneScale(t *testing.T) {
	t.Parallel()
	_, a, b := redisNodes(t)
	for i, step := range []struct {
		node           node
		last, proposed float64
		want           permits.Agreement
	}{
		{a, 1, 0.5, permits.Agreement{Scale: 0.5, Nodes: 1}},
		{b, 1, 1, permits.Agreement{Scale: 0.5, Nodes: 2}},     // a newcomer learns it
		{a, 0.5, 0.6, permits.Agreement{Scale: 0.6, Nodes: 2}}, // the first step stands
		{b, 0.5, 0.7, permits.Agreement{Scale: 0.6, Nodes: 2}}, // and a second is not added to it
		{a, 0.6, 0.4, permits.Agreement{Scale: 0.4, Nodes: 2}},
		{b, 0.6, 0.3, permits.Agreement{Scale: 0.3, Nodes: 2}}, // unless it is a deeper cut
	} {
		got, err := step.node.Agree(t.Context(), key.Namespace, step.last, step.proposed)
		if err != nil || got != step.want {
			t.Fatalf("step %d: got %+v and error %v, want %+v", i, got, err, step.want)
		}
	}
}

func TestOnACluster(t *testing.T) {
	t.Parallel()
	opts := redisconn.Options{
		ClusterAddrs: []string{redistest.NewCluster(t, redistest.Options{}, false).Primaries[0].Addr()},
	}
	a, b := redisNode(t, opts), redisNode(t, opts)
	for _, namespace := range []string{"a", "b", "c", "}{"} {
		r := oneOf(2)
		r.Key.Namespace = namespace
		r.Limits.FaultTolerant = false
		a.take(2, r)
		b.expectRefusal(r, permits.Concurrency)
		if _, err := a.Agree(t.Context(), namespace, 1, 1); err != nil {
			t.Error(err)
		}
	}
}
