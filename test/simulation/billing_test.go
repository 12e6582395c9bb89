package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisstore"
)

var seeds = flag.Int("billing-seeds", 2, "how many runs of 14 months to simulate; every other one batches")

// Three nodes serve six customers for 14 months, while plans change, operators grant, revoke and reset, nodes are
// replaced, and Redis goes back to snapshots that are up to three weeks old. Every bill must equal the tally of what
// happened, less only what neither the snapshot nor any live node had seen.
func TestFourteenMonthsOfBillsEqualTheTally(t *testing.T) {
	b := newBackend(t)
	for seed := range *seeds {
		policy := fleet.Policy{Fallback: fleet.FallbackFail}
		if seed%2 == 1 {
			policy.SyncRate = 250 * time.Millisecond
			policy.MaxOvershoot = 0.3
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				y := newYear(t, b, uint64(seed), policy)
				defer y.close()
				for end := b.clock().AddDate(0, 14, 0); b.clock().Before(end); {
					y.step()
				}
				y.checkBills()
				t.Logf("%+v", y.counts)
				c := y.counts
				rarest := min(c.rollbacks, c.restoredUnits, c.unseenEvents, c.keptSpent, c.overage, c.resets, c.revoked)
				if rarest == 0 || policy.SyncRate > 0 && c.onCredit == 0 {
					t.Error("the run has missed a case")
				}
			})
		})
	}
}

// A year is one run of the simulation.
type year struct {
	*testing.T
	backend   *backend
	policy    fleet.Policy
	rng       *rand.Rand
	customers []*customer
	nodes     []*witness

	snapshot   map[string]int // how many events of each customer it holds
	snapshotAt time.Time

	mu     sync.Mutex // guards the events, what witnesses have seen, and counts
	counts struct {
		requests, onCredit, rollbacks, restoredUnits, unseenEvents int64
		keptSpent, overage, resets, revoked                        int64
	}
}

func newYear(t *testing.T, b *backend, seed uint64, policy fleet.Policy) *year {
	y := &year{T: t, backend: b, policy: policy, rng: rand.New(rand.NewPCG(seed, 14))}
	b.skipped.Store(0)
	y.command("FLUSHALL")
	zones := []string{"UTC", "UTC", "Europe/Berlin", "America/Sao_Paulo", "Pacific/Kiritimati", "Asia/Kathmandu"}
	for i, day := range []int{1, 31, 17, 1, 29, 5} {
		zone, err := time.LoadLocation(zones[i])
		y.must(err)
		overage := []int64{0, 40, limiter.AnyOverage}[i%3]
		y.customers = append(y.customers, &customer{name: fmt.Sprint(i), zone: zone, billingDay: day, overage: overage})
	}
	for range 3 {
		y.nodes = append(y.nodes, y.startNode())
	}
	for _, c := range y.customers {
		c.limit = 100
		y.request(c, y.nodes[0])
	}
	y.takeSnapshot()
	return y
}

func (y *year) close() {
	for _, n := range y.nodes {
		y.must(n.node.Close(context.Background()))
	}
}

func (y *year) must(err error) {
	y.Helper()
	if err != nil {
		y.Fatal(err)
	}
}

func (y *year) command(args ...any) {
	var err error
	y.backend.do(func(*redisstore.Backend) { err = y.backend.command(args...) })
	y.must(err)
}

func (y *year) check(c *customer) limiter.Check {
	return limiter.Check{
		Key:        limiter.Key{Namespace: "api", Value: c.name},
		Windows:    []limiter.Window{{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: c.limit}},
		Zone:       c.zone,
		BillingDay: c.billingDay,
		Overage:    c.overage,
	}
}

// record adds an event of the given time to a customer's.
func (y *year) record(c *customer, at time.Time, e event) {
	y.mu.Lock()
	defer y.mu.Unlock()
	e.period = c.periodOf(at)
	c.events = append(c.events, e)
}

func (y *year) skip(d time.Duration) { y.backend.skipped.Add(int64(d)) }

// wait lets the nodes do their background work for so long.
func (y *year) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (y *year) step() {
	y.skip(time.Duration(y.rng.Int64N(int64(26 * time.Hour))))
	c, n := y.customers[y.rng.IntN(len(y.customers))], y.nodes[y.rng.IntN(len(y.nodes))]
	if untilTurn := y.untilTurn(c); untilTurn < 2*limiter.Day && y.rng.IntN(2) == 0 {
		y.replyAfterTurn(c, n)
	}
	switch what := y.rng.IntN(100); {
	case what < 8:
		c.limit = []int64{0, 30, 100, 200}[y.rng.IntN(4)]
		y.request(c, n)
	case what < 20:
		y.grant(c, what < 15)
	case what < 25:
		y.revoke(c)
	case what < 28:
		y.reset(c)
	case what < 31:
		y.replaceNode()
	case what < 35:
		y.takeSnapshot()
	case what < 43:
		y.rollBack()
	default:
		y.burst(c)
	}
	if y.backend.clock().Sub(y.snapshotAt) > 3*limiter.Week {
		y.takeSnapshot()
	}
	y.wait(200 * time.Millisecond)
}

func (y *year) untilTurn(c *customer) time.Duration {
	now := y.backend.clock()
	return c.turn(c.periodOf(now) + 1).Sub(now)
}

// request sends one request, and returns what it has reserved.
func (y *year) request(c *customer, n *witness) (r limiter.Reservation, charged bool) {
	checks := []limiter.Check{y.check(c)}
	checks[0].Cost = 1 + y.rng.Int64N(9)
	checks[0].Partial = y.rng.IntN(4) == 0
	var d limiter.Decision
	y.must(n.node.Store(y.policy).Take(context.Background(), checks, &d))
	r, charged = d.Reservation(checks, 0)
	y.record(c, d.Now, event{setsLimit: true, limit: c.limit, used: r.Check.Cost})
	if charged || d.Source == limiter.Remote {
		y.synced(c, n)
	}
	y.counts.requests++
	if charged && d.Source == limiter.Local {
		y.counts.onCredit++
	}
	return r, charged
}

// synced waits until Redis has a customer's last event, which a node has caused and so has seen.
func (y *year) synced(c *customer, n *witness) {
	y.must(n.node.Flush(context.Background()))
	n.see(c.name)
	synctest.Wait()
	y.skip(time.Millisecond)
}

func (y *year) settle(c *customer, r limiter.Reservation, cost int64) {
	if cost == r.Check.Cost {
		return
	}
	n := y.nodes[y.rng.IntN(len(y.nodes))]
	y.must(r.Settle(n.node.Store(y.policy), cost))
	y.record(c, r.At, event{used: cost - r.Check.Cost})
	y.synced(c, n)
}

func (y *year) burst(c *customer) {
	if y.policy.SyncRate > 0 { // until the nodes have credit
		for _, n := range y.nodes {
			y.request(c, n)
		}
		y.wait(5 * y.policy.SyncRate)
	}
	for range 1 + y.rng.IntN(12) {
		r, charged := y.request(c, y.nodes[y.rng.IntN(len(y.nodes))])
		if charged && y.rng.IntN(3) == 0 {
			y.settle(c, r, y.rng.Int64N(12))
		}
	}
}

func (y *year) replyAfterTurn(c *customer, n *witness) {
	y.skip(y.untilTurn(c) - time.Minute)
	r, charged := y.request(c, n)
	y.skip(2 * time.Minute)
	y.request(c, n)
	if charged {
		y.settle(c, r, r.Check.Cost+20)
	}
}

func (y *year) operate(do func(*redisstore.Backend) error) {
	var err error
	y.backend.do(func(r *redisstore.Backend) { err = do(r) })
	y.must(err)
}

func (y *year) grant(c *customer, keep bool) {
	g := limiter.Grant{ID: fmt.Sprint(y.rng.Uint64()), Units: 1 + y.rng.Int64N(60), Keep: keep}
	e := event{id: g.ID, grant: g.Units}
	if keep {
		e = event{id: g.ID, kept: g.Units}
	}
	y.addGrant(c, g, true)
	y.record(c, y.backend.clock(), e)
}

func (y *year) addGrant(c *customer, g limiter.Grant, wantAdded bool) {
	var added bool
	y.operate(func(r *redisstore.Backend) (err error) {
		added, err = r.AddGrant(context.Background(), y.check(c), g)
		return err
	})
	if added != wantAdded {
		y.Fatalf("customer %s: %+v was added: %v", c.name, g, added)
	}
}

// revoke retries one of a customer's latest grants, which must add nothing, and revokes it.
func (y *year) revoke(c *customer) {
	grants := slices.DeleteFunc(slices.Clone(c.events), func(e event) bool { return e.id == "" })
	if len(grants) == 0 {
		return
	}
	e := grants[max(len(grants)-1-y.rng.IntN(2), 0)]
	y.addGrant(c, limiter.Grant{ID: e.id, Units: e.grant + e.kept, Keep: e.kept > 0}, false)
	var units int64
	y.operate(func(r *redisstore.Backend) (err error) {
		units, err = r.Revoke(context.Background(), y.check(c).Key, e.id)
		return err
	})
	y.counts.revoked += units
	if e.kept > 0 {
		y.record(c, y.backend.clock(), event{kept: -units})
	} else {
		y.record(c, y.backend.clock(), event{grant: -units})
	}
}

func (y *year) reset(c *customer) {
	y.operate(func(r *redisstore.Backend) error {
		_, err := r.Reset(context.Background(), y.check(c).Key)
		return err
	})
	y.record(c, y.backend.clock(), event{reset: true})
	y.counts.resets++
}

func (y *year) replaceNode() {
	i := y.rng.IntN(len(y.nodes))
	y.must(y.nodes[i].node.Close(context.Background()))
	y.nodes[i] = y.startNode()
}

func (y *year) takeSnapshot() {
	y.command("SAVE")
	y.snapshot = map[string]int{}
	y.snapshotAt = y.backend.clock()
	for _, c := range y.customers {
		y.snapshot[c.name] = len(c.events)
	}
}

// lastMoments leaves the nodes with different sightings of one customer, and maybe with none of the last events.
func (y *year) lastMoments() {
	c := y.customers[y.rng.IntN(len(y.customers))]
	for range y.rng.IntN(5) {
		r, charged := y.request(c, y.nodes[y.rng.IntN(len(y.nodes))])
		if charged && y.rng.IntN(2) == 0 {
			y.settle(c, r, 0)
		}
	}
	switch y.rng.IntN(4) {
	case 0:
		y.replaceNode()
	case 1:
		y.grant(c, true)
	case 2:
		y.reset(c)
	}
}

// rollBack takes Redis back to its snapshot. Some requests come before the nodes have noticed.
func (y *year) rollBack() {
	y.lastMoments()
	y.mu.Lock()
	for _, c := range y.customers {
		known := y.snapshot[c.name]
		for _, n := range y.nodes {
			known = max(known, n.seen[c.name])
		}
		y.counts.unseenEvents += int64(len(c.events) - known)
		c.events = c.events[:known]
		c.limit = c.appliedLimit()
	}
	y.counts.rollbacks++
	y.mu.Unlock()
	y.command("DEBUG", "RELOAD", "NOSAVE")
	y.command("SCRIPT", "FLUSH")
	y.skip(2 * time.Second)

	for range y.rng.IntN(6) {
		y.request(y.customers[y.rng.IntN(len(y.customers))], y.nodes[y.rng.IntN(len(y.nodes))])
	}
	y.wait(2 * time.Second)
	y.checkBills()
}

func (y *year) checkBills() {
	y.counts.keptSpent = 0
	y.counts.overage = 0
	for _, c := range y.customers {
		var u limiter.Usage
		y.operate(func(r *redisstore.Backend) (err error) {
			u, err = r.Usage(context.Background(), y.check(c).Key)
			return err
		})
		present := c.periodOf(y.backend.clock())
		bills, left, writtenOff := c.tally(present)
		var spent, given int64
		for n, want := range bills {
			spent += want.kept
			y.counts.overage += want.overage
			p, known := u.Windows[0].PeriodAt(c.turn(n))
			got := bill{used: p.Used, kept: p.Kept, overage: p.Overage}
			if n >= present-limiter.MaxHistory && (!known || got != want) {
				y.Fatalf("customer %s, period %d of %d: got %+v, known %v; want %+v\n%+v",
					c.name, n, present, p, known, want, c.events[max(len(c.events)-20, 0):])
			}
		}
		y.counts.keptSpent += spent
		for _, e := range c.events {
			given += e.kept
		}
		current := u.Windows[0].Current
		onHand := current.Granted - c.grantOf(present) - current.Kept
		if onHand != left || given != spent+writtenOff+left {
			y.Fatalf("customer %s has %d of kept grants left, want %d; %d were given, %d spent and %d written off",
				c.name, onHand, left, given, spent, writtenOff)
		}
	}
}

// A witness is a node and its way to Redis, which notes how many of each customer's events the node has seen.
type witness struct {
	*year
	node *fleet.Node
	seen map[string]int
}

func (y *year) startNode() *witness {
	w := &witness{year: y, seen: map[string]int{}}
	w.node = fleet.NewNode(w, fleet.Options{Now: y.backend.clock, Restored: func(_ string, units int64) {
		y.mu.Lock()
		defer y.mu.Unlock()
		y.counts.restoredUnits += units
	}})
	return w
}

func (w *witness) see(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.customers, func(c *customer) bool { return c.name == name })
	w.seen[name] = len(w.customers[i].events)
}

func (w *witness) Take(_ context.Context, calls []*fleet.Call) (allowed bool, err error) {
	w.backend.do(func(r *redisstore.Backend) { allowed, err = r.Take(context.Background(), calls) })
	return allowed, err
}

func (w *witness) Confirm(_ context.Context, calls []*fleet.Call) {
	w.backend.do(func(r *redisstore.Backend) { r.Confirm(context.Background(), calls) })
}

func (w *witness) Audit(_ context.Context, calls []*fleet.Call) {
	w.backend.do(func(r *redisstore.Backend) { r.Audit(context.Background(), calls) })
	for _, c := range calls {
		w.see(c.Key.Value)
	}
}

func (w *witness) SyncJournal(_ context.Context, c *fleet.Call, earlier fleet.Journal) (j fleet.Journal, err error) {
	w.backend.do(func(r *redisstore.Backend) { j, err = r.SyncJournal(context.Background(), c, earlier) })
	return j, err
}

func (w *witness) LastLift(context.Context) (string, error) { return "", nil } // nobody is banned

func (w *witness) Reconnects() int64 { return w.backend.reconnects() }

func (w *witness) Heartbeat(
	_ context.Context,
	namespace, node string,
	ttl time.Duration,
) (m fleet.Membership, err error) {
	w.backend.do(func(r *redisstore.Backend) { m, err = r.Heartbeat(context.Background(), namespace, node, ttl) })
	return m, err
}
