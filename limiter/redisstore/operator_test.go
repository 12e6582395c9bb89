package redisstore_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/limiter/storetest"
	"rate-limiting-go/test/redistest"
)

// A fixture is a backend and a synchronous store on it, with a clock that the test moves.
type fixture struct {
	*testing.T
	client  *redisconn.Client
	clock   *storetest.Clock
	backend *redisstore.Backend
	store   limiter.Store
	damaged []limiter.Key // that scans have found
}

func newFixture(t *testing.T, client *redisconn.Client) *fixture {
	f := &fixture{T: t, client: client, clock: storetest.NewClock()}
	f.backend = redisstore.New(client, redisstore.Options{Now: f.clock.Now})
	f.store = newNode(t, f.backend, f.clock.Now).Store(fleet.Policy{Fallback: fleet.FallbackFail})
	return f
}

var month = limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 10}

func checkOf(who string, windows ...limiter.Window) limiter.Check {
	return limiter.Check{Key: limiter.Key{Value: who}, Windows: windows}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) take(checks ...limiter.Check) (d limiter.Decision) {
	f.Helper()
	f.must(f.store.Take(f.Context(), checks, &d))
	return d
}

// drain takes until a refusal, and returns how many passed.
func (f *fixture) drain(check limiter.Check) (admitted int) {
	for admitted < 100 && f.take(check).Allowed {
		admitted++
	}
	return admitted
}

func (f *fixture) grant(check limiter.Check, n int64) limiter.Status {
	f.Helper()
	d, err := f.backend.Grant(f.Context(), check, n)
	f.must(err)
	return d.Windows[0]
}

func (f *fixture) scan(namespace string) map[limiter.Key][]redisstore.WindowUsage {
	f.Helper()
	found := map[limiter.Key][]redisstore.WindowUsage{}
	f.must(f.backend.Scan(f.Context(), redisstore.ScanOptions{Namespace: namespace}, func(u *redisstore.Usage) error {
		if u.Damaged {
			f.damaged = append(f.damaged, u.Key)
			return nil
		}
		if found[u.Key] != nil {
			f.Errorf("%+v was visited twice", u.Key)
		}
		found[u.Key] = slices.Clone(u.Windows)
		return nil
	}))
	return found
}

func TestAGrantLastsUntilItsWindowEnds(t *testing.T) {
	f := newFixture(t, single(t))
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.Calendar} {
		f.clock.Set(0)
		check := checkOf(a.String(), limiter.Window{Algorithm: a, Size: limiter.Day, Limit: 10})
		f.grant(check, 1) // before a first request
		before := f.drain(check)
		if s := f.grant(check, 4); before != 11 || s.Limit != 15 || s.Granted != 5 || s.Used != 11 || s.Remaining != 4 {
			t.Errorf("%v: %d admitted, and then %+v", a, before, s)
		}
		after := f.drain(check)
		if d := f.take(check); after != 4 || d.Windows[0].Used != 15 || d.RetryAfter != limiter.Day {
			t.Errorf("%v: %d more admitted, and then %+v", a, after, d)
		}

		// A sliding window takes over the 10 of the limit and not the 5 of the grant.
		f.clock.Set(limiter.Day * 3 / 2)
		if got, want := f.drain(check), map[bool]int{true: 6, false: 10}[a == limiter.Sliding]; got != want {
			t.Errorf("%v: %d admitted in the next window, want %d", a, got, want)
		}
	}
	_, err := f.backend.Grant(t.Context(),
		checkOf("a", limiter.Window{Algorithm: limiter.TokenBucket, Size: time.Hour, Limit: 1}), 1)
	if !errors.Is(err, limiter.ErrInvalid) {
		t.Errorf("a grant to a bucket: %v", err)
	}
}

func TestAGrantKeepsTheStoredLimitAndCalendar(t *testing.T) {
	f := newFixture(t, single(t))
	check := checkOf("a", month)
	check.BillingDay = 17
	f.take(check)
	f.clock.Set(20 * limiter.Day)
	f.grant(checkOf("a", limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 999}), 5)
	if s := f.scan("")[check.Key][0]; s.Limit != 15 || s.Used != 0 || s.Reset != 27*limiter.Day {
		t.Errorf("got %+v", s)
	}
}

func TestInspectShowsABanAndResetLiftsIt(t *testing.T) {
	f := newFixture(t, single(t))
	check := checkOf("a", limiter.Window{Algorithm: limiter.Fixed, Size: time.Second, Limit: 1})
	check.Ban = time.Hour
	f.drain(check)
	f.clock.Set(time.Minute)
	if ttl := f.client.Redis().TTL(t.Context(), "rl:v1:{:a}::").Val(); ttl < 59*time.Minute {
		t.Errorf("the key expires in %v, before the ban ends", ttl)
	}
	if w := f.scan("")[check.Key][0]; w.Ban != 59*time.Minute {
		t.Errorf("a scan finds %+v", w)
	}
	d, err := f.backend.Reset(t.Context(), check.Key)
	if err != nil || d.Allowed || d.Windows[0].Ban != 59*time.Minute || !f.take(check).Allowed {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestAnImportAddsOnlyWhatIsNew(t *testing.T) {
	f := newFixture(t, single(t))
	check := checkOf("a", limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 100})
	f.take(check)
	for i, step := range []struct {
		in          redisstore.Import
		added, used int64
	}{
		{redisstore.Import{Source: "x", Total: 15}, 15, 16},
		{redisstore.Import{Source: "x", Total: 15}, 0, 16},
		{redisstore.Import{Source: "x", Total: 12}, 0, 16},
		{redisstore.Import{Source: "x", Total: 18, At: storetest.Epoch}, 3, 19},
		{redisstore.Import{Source: "y", Total: 2}, 2, 21},
		{redisstore.Import{Source: "z", Total: 20, AtLeast: true}, 0, 21},
		{redisstore.Import{Source: "z", Total: 30, AtLeast: true}, 9, 30},
		{redisstore.Import{Source: "last month", Total: 7, At: storetest.Epoch.Add(-time.Hour)}, 7, 30},
		{redisstore.Import{Source: "last year", Total: 7, At: storetest.Epoch.Add(-limiter.Year)}, 0, 30},
	} {
		f.clock.Add(2 * time.Hour) // longer than a dedup record lasts
		step.in.Check = check
		imports := []redisstore.Import{step.in}
		f.must(f.backend.Import(t.Context(), imports))
		if w := f.scan("")[check.Key][0]; imports[0].Added != step.added || w.Used != step.used {
			t.Errorf("step %d added %d, and left %+v", i, imports[0].Added, w)
		}
	}
}

func TestACalendarPeriodStaysReadableThroughTheNext(t *testing.T) {
	f := newFixture(t, single(t))
	berlin, err := time.LoadLocation("Europe/Berlin")
	f.must(err)
	check := checkOf("a", month, limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Day, Limit: 10})
	check.Zone = berlin
	check.BillingDay = 17
	check.Cost = 7
	f.take(check)
	if ttl := f.client.Redis().TTL(t.Context(), "rl:v1:{:a}::").Val(); ttl < (16+31)*limiter.Day {
		t.Errorf("the key expires in %v", ttl)
	}

	turn := func(m time.Month) time.Time { return time.Date(2028, m, 17, 0, 0, 0, 0, berlin) }
	f.clock.Set(turn(time.February).Sub(storetest.Epoch) - time.Millisecond)
	w := f.scan("")[check.Key][1]
	want := []redisstore.Period{
		{Start: turn(0), End: turn(1), Used: 7, Limit: 10},
		{Start: turn(1), End: turn(2), Limit: 10},
	}
	if fmt.Sprint([]redisstore.Period{w.Previous, w.Current}) != fmt.Sprint(want) {
		t.Errorf("got %+v", w)
	}
	f.clock.Add(time.Millisecond)
	if w := f.scan("")[check.Key][1]; w.Previous.Used != 0 {
		t.Errorf("two periods later: %+v", w)
	}
}

func TestAScanVisitsEveryKeyOnceAndAgreesWithInspect(t *testing.T) {
	sentinel := func(t *testing.T) *redisconn.Client {
		g := redistest.NewSentinelGroup(t, redistest.Options{}, redistest.Options{})
		return connect(t,
			redisconn.Options{SentinelAddrs: redistest.Addrs(g.Sentinels), SentinelMaster: redistest.SentinelMaster})
	}
	for name, topology := range map[string]func(*testing.T) *redisconn.Client{
		"single": single, "sentinel": sentinel, "cluster": cluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, topology(t))
			const clients = 1500
			imports := make([]redisstore.Import, clients)
			for i := range imports {
				check := checkOf("{a}:"+strconv.Itoa(i),
					limiter.Window{Algorithm: limiter.Algorithm(i % 6), Size: limiter.Day, Limit: 5})
				check.Key.Namespace = []string{"pay*", "payments"}[i/6%2]
				imports[i] = redisstore.Import{Check: check, Total: int64(1 + i%5)}
			}
			f.must(f.backend.Import(t.Context(), imports))
			f.client.Redis().Set(t.Context(), "rl:v1:{x:y}:not:ours", "text", 0)
			f.client.Redis().HSet(t.Context(), "rl:v1:{x:y}:is:damaged", "fixed:0", "short")
			f.clock.Set(6 * time.Hour)

			found := f.scan("")
			if len(f.damaged) != 1 || f.damaged[0].Rule != "damaged" {
				t.Errorf("these were reported as damaged: %v", f.damaged)
			}
			if some := f.scan("pay*"); len(found) != clients || len(some) != clients/2 {
				t.Fatalf("found %d keys, and %d in one namespace", len(found), len(some))
			}
			for _, in := range imports[:30] {
				d, err := f.backend.Inspect(t.Context(), in.Check.Key)
				if got := found[in.Check.Key]; err != nil || got[0].Status != d.Windows[0] {
					t.Errorf("a scan finds %+v, and Inspect %+v, %v", got, d, err)
				}
			}
			stop := errors.New("stop")
			visits := 0
			total := int64(0)
			opts := redisstore.ScanOptions{Progress: func(_, of int64) { total = of }}
			err := f.backend.Scan(t.Context(), opts, func(*redisstore.Usage) error { visits++; return stop })
			if !errors.Is(err, stop) || visits != 1 || total != clients+clients/6+2 { // a log has a second key
				t.Errorf("%v after %d visits, of %d keys", err, visits, total)
			}
		})
	}
}

func TestARefusalInAnotherSlotTakesBackAThreshold(t *testing.T) {
	f := newFixture(t, cluster(t))
	quota, burst := checkOf("a", month), checkOf("b", limiter.Window{Size: time.Second, Limit: 1})
	quota.NotifyAt = []int{10}
	f.take(burst)
	refused, next := f.take(quota, burst), f.take(quota)
	if refused.Windows[0].Threshold != 0 || next.Windows[0].Threshold != 10 {
		t.Errorf("the refused request got %+v, and the next %+v", refused, next)
	}
}
