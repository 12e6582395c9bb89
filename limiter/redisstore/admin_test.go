package redisstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/limiter/storetest"
)

func TestAdminConformance(t *testing.T) {
	exact := fleet.Policy{Fallback: fleet.FallbackFail}
	batched := fleet.Policy{SyncRate: 9 * time.Second, MaxOvershoot: 0.5, Fallback: fleet.FallbackFail}
	for name, setup := range map[string]struct {
		topology func(*testing.T) *redisconn.Client
		policy   fleet.Policy
	}{
		"single":  {topology: single, policy: exact},
		"cluster": {topology: cluster, policy: exact},
		"batched": {topology: single, policy: batched},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := setup.topology(t)
			storetest.RunAdmin(t, func(t *testing.T, now func() time.Time) (limiter.Store, limiter.Admin) {
				backend := redisstore.New(client, redisstore.Options{Now: now})
				node := newNode(t, longWarm{Backend: backend}, now)
				return flushing{Store: node.Store(setup.policy), node: node, local: new(atomic.Int64)}, backend
			})
		})
	}
}

// A side is one of two stores that are given the same steps.
type side struct {
	limiter.Store
	limiter.Admin
}

// The scripts mirror package counter. Random steps must leave both with the same answers.
func TestRedisAgreesWithMemory(t *testing.T) {
	client := single(t)
	for seed := range uint64(24) {
		clock, rng := storetest.NewClock(), rand.New(rand.NewPCG(seed, 20))
		inMemory := memory.New(memory.Options{Now: clock.Now, History: true})
		backend := redisstore.New(client, redisstore.Options{Now: clock.Now})
		node := newNode(t, backend, clock.Now)
		sides := []side{
			{Store: inMemory, Admin: inMemory},
			{Store: flushing{Store: node.Store(fleet.Policy{}), node: node, local: new(atomic.Int64)}, Admin: backend},
		}

		algorithm := []limiter.Algorithm{limiter.Calendar, limiter.Calendar, limiter.Fixed, limiter.Sliding}[seed%4]
		check := checkOf(fmt.Sprint(seed), limiter.Window{Algorithm: algorithm, Size: limiter.Week, Limit: 20})
		check.NotifyAt = []int{50, 100}
		for step := range 150 {
			clock.Add(time.Duration(rng.Int64N(24*60*60)*rng.Int64N(3)) * time.Second)
			what, do := randomStep(t, rng, &check, clock.Now())
			got := [2][]any{}
			for i, s := range sides {
				result := do(s)
				u, err := s.Usage(t.Context(), check.Key)
				for j := range u.Windows { // beyond Since, the two may keep more or less
					u.Windows[j].History = slices.DeleteFunc(append([]limiter.Period{}, u.Windows[j].History...),
						func(p limiter.Period) bool { return p.Start.Before(u.Windows[j].Since) })
				}
				got[i] = []any{result, u, err}
			}
			if !reflect.DeepEqual(got[0], got[1]) {
				t.Fatalf("seed %d, step %d, %s:\nmemory %+v\nRedis  %+v", seed, step, what, got[0], got[1])
			}
		}
	}
}

// randomStep returns an operation on a check, whose settings it may change first.
func randomStep(t *testing.T, rng *rand.Rand, check *limiter.Check, now time.Time) (string, func(side) any) {
	id, units := fmt.Sprint(rng.IntN(30)), 1+rng.Int64N(15)
	switch n := rng.IntN(20); {
	case n < 2:
		g := limiter.Grant{ID: id, Units: units, Keep: n == 0 && check.Windows[0].Algorithm == limiter.Calendar}
		return fmt.Sprint("grant ", g), func(s side) any { return fmt.Sprint(s.AddGrant(t.Context(), *check, g)) }
	case n < 4:
		return "revoke " + id, func(s side) any { return fmt.Sprint(s.Revoke(t.Context(), check.Key, id)) }
	case n < 5:
		return "reset", func(s side) any {
			d, err := s.Reset(t.Context(), check.Key)
			return fmt.Sprint(d.Windows, err)
		}
	case n < 8:
		at := now.Add(-time.Duration(rng.Int64N(10*24)) * time.Hour)
		units -= 6
		return fmt.Sprint("adjust ", units, " at ", at), func(s side) any { return s.Adjust(*check, at, units) }
	case n < 10:
		check.Windows[0].Limit = rng.Int64N(4) * 10
		check.Overage = rng.Int64N(7) - 1
		check.Member = id[:1]
		check.Name = id
	}
	check.Cost = units
	check.Partial = rng.IntN(4) == 0
	return fmt.Sprintf("take %+v", *check), func(s side) any {
		var d limiter.Decision
		err := s.Take(t.Context(), []limiter.Check{*check}, &d)
		return fmt.Sprint(d.Allowed, d.RetryAfter, d.Windows, err)
	}
}

func TestPagesOfAScanHoldEveryKeyOnce(t *testing.T) {
	for name, topology := range map[string]func(*testing.T) *redisconn.Client{"single": single, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, topology(t))
			imports := make([]redisstore.Import, 700)
			for i := range imports {
				imports[i] = redisstore.Import{Check: checkOf(fmt.Sprint(i), month), Total: 1}
			}
			f.must(f.backend.Import(t.Context(), imports))
			for _, who := range []string{"5", "a stranger"} {
				_, err := f.backend.Ban(t.Context(), checkOf(who).Key, time.Hour)
				f.must(err)
			}

			for banned, want := range map[bool]int{false: 701, true: 2} {
				seen := map[limiter.Key]bool{}
				for cursor, more := "", true; more; more = cursor != "" {
					page, next, err := f.backend.ScanPage(t.Context(), redisstore.ScanOptions{Banned: banned}, cursor,
						50)
					f.must(err)
					for _, u := range page {
						if seen[u.Key] || len(page) > 100 {
							t.Fatalf("%+v came again, or among too many: %d", u.Key, len(page))
						}
						seen[u.Key] = true
					}
					cursor = next
				}
				if len(seen) != want {
					t.Errorf("found %d keys, want %d", len(seen), want)
				}
			}
			_, _, err := f.backend.ScanPage(t.Context(), redisstore.ScanOptions{}, "nonsense-1", 50)
			if !errors.Is(err, limiter.ErrInvalid) {
				t.Errorf("a bad cursor: %v", err)
			}
		})
	}
}
