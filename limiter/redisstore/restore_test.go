package redisstore_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/redistest"
)

// A crashFixture has a Redis that can be taken back to a snapshot, and nodes that say what they notice.
type crashFixture struct {
	*fixture
	server   *redistest.Server
	nodes    []*fleet.Node
	backends []*redisstore.Backend // of the nodes

	mu       sync.Mutex
	restored int64
	lost     int64
}

func newCrashFixture(t *testing.T) *crashFixture {
	server := redistest.New(t, redistest.Options{})
	client := func() *redisconn.Client { return connect(t, redisconn.Options{Addr: server.Addr()}) }
	f := &crashFixture{fixture: newFixture(t, client()), server: server}
	for range 3 {
		backend := redisstore.New(client(), redisstore.Options{Now: f.clock.Now})
		f.backends = append(f.backends, backend)
		f.nodes = append(f.nodes, f.newNode(backend))
	}
	return f
}

func (f *crashFixture) newNode(backend fleet.Backend) *fleet.Node {
	node := fleet.NewNode(backend, fleet.Options{
		Now:       f.clock.Now,
		Restored:  func(_ string, units int64) { f.add(&f.restored, units) },
		Uncounted: func(_ string, _ fleet.Loss, hits int64) { f.add(&f.lost, hits) },
	})
	f.Cleanup(func() { _ = node.Close(f.Context()) }) // which has ended
	return node
}

func (f *crashFixture) add(sum *int64, n int64) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	*sum += n
	return *sum
}

// spend has a node charge a cost, a second later.
func (f *crashFixture) spend(node int, check limiter.Check, cost int64) limiter.Status {
	f.Helper()
	f.clock.Add(time.Second)
	f.store = f.nodes[node].Store(fleet.Policy{Fallback: fleet.FallbackFail})
	check.Cost = cost
	return f.take(check).Windows[0]
}

func (f *crashFixture) snapshot() { f.must(f.server.Client().Save(f.Context()).Err()) }

func (f *crashFixture) crash() {
	f.server.Kill()
	f.clock.Add(time.Second)
	f.must(f.server.Restart())
	for _, backend := range append(f.backends, f.backend) {
		f.eventually(func() bool {
			_, err := backend.Peek(f.Context(), checkOf("probe", month))
			return err == nil
		})
	}
}

func (f *crashFixture) eventually(done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("timed out")
		}
	}
}

func (f *crashFixture) audit() {
	f.Helper()
	for _, node := range f.nodes {
		f.must(node.Audit(f.Context()))
	}
}

func (f *crashFixture) window(check limiter.Check) limiter.WindowUsage {
	f.Helper()
	u, err := f.backend.Usage(f.Context(), check.Key)
	f.must(err)
	if len(u.Windows) == 0 {
		return limiter.WindowUsage{}
	}
	return u.Windows[0]
}

func (f *crashFixture) expectUsed(check limiter.Check, want int64) {
	f.Helper()
	if w := f.window(check); w.Used != want {
		f.Errorf("%s has used %d, want %d", check.Key.Value, w.Used, want)
	}
}

var quota = limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 1000}

func TestLostCountsArePutBackOnce(t *testing.T) {
	f := newCrashFixture(t)
	busy, refunded := checkOf("busy", quota), checkOf("refunded", quota)
	reset, resetLater := checkOf("reset", quota), checkOf("reset later", quota)
	all := []limiter.Check{busy, refunded, reset, resetLater}
	for _, check := range all {
		f.spend(0, check, 25)
	}
	f.snapshot()
	for _, check := range all {
		f.spend(0, check, 75)
		f.spend(1, check, 5)
	}
	f.must(f.nodes[0].Store(fleet.Policy{}).Adjust(refunded, f.clock.Now(), -95))
	f.must(f.nodes[0].Flush(t.Context()))
	_, err := f.backend.Reset(t.Context(), reset.Key)
	f.must(err)
	f.spend(0, reset, 3)

	f.crash()
	_, err = f.backend.Reset(t.Context(), resetLater.Key)
	f.must(err)
	for range 10 { // by a node that knows nothing of the key
		f.spend(2, busy, 1)
		f.clock.Add(-900 * time.Millisecond)
	}
	if s := f.spend(1, busy, 1); s.Used != 116 {
		t.Errorf("the first request of a node that knew more got %+v", s)
	}
	f.audit()
	f.audit()
	f.expectUsed(busy, 116)
	f.expectUsed(refunded, 10)
	f.expectUsed(reset, 3)
	f.expectUsed(resetLater, 0)
}

func TestCountsOfSilentClientsComeBackByThemselves(t *testing.T) {
	f := newCrashFixture(t)
	f.snapshot()
	const clients = 300
	for i := range clients {
		f.spend(i%2, checkOf(fmt.Sprint(i), quota), 2)
		f.spend(2, checkOf(fmt.Sprint(i), quota), 1)
	}
	f.crash()
	f.eventually(func() bool {
		f.clock.Add(100 * time.Millisecond)
		return f.add(&f.restored, 0) >= 3*clients
	})
	f.audit()
	if restored, lost := f.add(&f.restored, 0), f.add(&f.lost, 0); restored != 3*clients || lost != 0 {
		t.Errorf("%d units were put back, and %d reported as lost", restored, lost)
	}
	f.expectUsed(checkOf("7", quota), 3)
}

func TestAnEmptyRedisGetsBackWhatIsLeftOfKeptGrants(t *testing.T) {
	f := newCrashFixture(t)
	prepaid := checkOf("a", limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month})
	grant := limiter.Grant{ID: "paid", Units: 100, Keep: true}
	_, err := f.backend.AddGrant(t.Context(), prepaid, grant)
	f.must(err)
	for range 4 {
		f.clock.Add(31 * limiter.Day)
		f.spend(0, prepaid, 10)
		f.spend(1, prepaid, 5)
	}
	f.audit()
	f.crash()
	f.audit()

	w := f.window(prepaid)
	_, knowsOlder := w.PeriodAt(w.Previous.Start.Add(-time.Hour))
	if w.Remaining != 40 || w.Current.Kept != 15 || w.Previous.Kept != 15 || knowsOlder {
		t.Errorf("got %+v", w)
	}
	added, err := f.backend.AddGrant(t.Context(), prepaid, grant)
	if added || err != nil {
		t.Errorf("the same grant again: %v, %v", added, err)
	}
}

func TestANodeReportsOtherCountsThatWentBackwards(t *testing.T) {
	f := newCrashFixture(t)
	hour := limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1000}
	older := checkOf("older", hour)
	gone := checkOf("gone", hour)
	reset := checkOf("reset", hour)
	ended := checkOf("ended", limiter.Window{Algorithm: limiter.Fixed, Size: time.Second, Limit: 5})
	f.spend(0, older, 25)
	f.spend(0, reset, 25)
	_, err := f.backend.Reset(t.Context(), reset.Key)
	f.must(err)
	f.spend(0, reset, 1)
	f.snapshot()
	f.spend(0, older, 80)
	f.spend(0, gone, 7)
	f.spend(0, ended, 3)

	f.crash()
	for range 2 {
		for _, check := range []limiter.Check{older, gone, reset, ended} {
			f.spend(0, check, 1)
		}
	}
	if lost := f.add(&f.lost, 0); lost != 80+7 {
		t.Errorf("%d hits were reported as lost", lost)
	}
}

func TestALimitWithoutCalendarStoresNoLedger(t *testing.T) {
	f := newFixture(t, single(t))
	f.take(checkOf("a", limiter.Window{Size: time.Minute, Limit: 5}))
	if fields := f.client.Redis().HKeys(t.Context(), redisstore.DefaultPrefix+":v1:{:a}::").Val(); len(fields) != 3 {
		t.Errorf("got %q, want the counter, a dedup record and the key's life", fields)
	}
}

// docs/guarantees.md says how many clients' periods a node remembers.
func TestANodeRemembersThePeriodsOf350000Clients(t *testing.T) {
	f := newFixture(t, single(t))
	keys := keytable.New(keytable.DefaultMax)
	node := fleet.NewNode(f.backend, fleet.Options{Keys: keys, Now: f.clock.Now})
	defer node.Close(t.Context())
	f.store = node.Store(fleet.Policy{})
	check := checkOf("00000000-0000-4000-8000-000000000000", quota)
	check.Name = "customer-123"
	f.take(check)
	if stats := keys.Stats(); stats.MaxBytes/stats.Bytes < 350_000 {
		t.Errorf("a client takes %d bytes of %d", stats.Bytes, stats.MaxBytes)
	}
}
