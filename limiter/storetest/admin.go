package storetest

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
)

// An AdminFactory is a [Factory] that also returns the admin of the store's counters.
type AdminFactory func(t *testing.T, now func() time.Time) (limiter.Store, limiter.Admin)

// RunAdmin runs the suite for stores that have a [limiter.Admin].
func RunAdmin(t *testing.T, newStore AdminFactory) {
	for name, test := range map[string]func(*operator){
		"a grant ends with its window":              grantsEnd,
		"an id grants once":                         anIDGrantsOnce,
		"a kept grant is spent last, and once":      keptGrants,
		"a late cost spends its own period's grant": keptGrantsAndLateCosts,
		"a revocation takes back what is unspent":   revocations,
		"a downgrade eats no grant":                 downgrades,
		"a grant arms thresholds again":             thresholdsAfterAGrant,
		"thirteen periods stay readable":            closedPeriods,
		"settling changes no setting":               settlingKeepsSettings,
		"a reset clears the present only":           resets,
		"a ban by hand holds in any limit":          bansByHand,
		"an invalid grant or ban is an error":       invalidOperations,
	} {
		t.Run(name, func(t *testing.T) {
			clock := NewClock()
			store, admin := newStore(t, clock.Now)
			test(&operator{subject: &subject{T: t, store: store, clock: clock}, admin: admin})
		})
	}
}

// An operator is a subject with an admin.
type operator struct {
	*subject
	admin limiter.Admin
}

// notice gives a batching store the time to hear of an operator's change.
func (o *operator) notice() { o.clock.Add(10 * sec) }

func (o *operator) grant(check limiter.Check, g limiter.Grant) {
	o.Helper()
	added, err := o.admin.AddGrant(o.Context(), check, g)
	if err != nil || !added {
		o.Fatalf("AddGrant(%+v): %v, %v", g, added, err)
	}
	o.notice()
}

func (o *operator) usage(check limiter.Check) limiter.Usage {
	o.Helper()
	u, err := o.admin.Usage(o.Context(), check.Key)
	o.must(err)
	return u
}

// A bill is the figures of a period.
type bill struct{ used, limit, kept, overage int64 }

// expectBill compares the period of the check's first window that a month starts, counted from Epoch's.
func (o *operator) expectBill(check limiter.Check, month int, want bill) {
	o.Helper()
	p, known := o.usage(check).Windows[0].PeriodAt(Epoch.AddDate(0, month, 0))
	if got := (bill{used: p.Used, limit: p.Limit, kept: p.Kept, overage: p.Overage}); !known || got != want {
		o.Fatalf("month %d: got %+v (known: %v), want %+v", month, got, known, want)
	}
}

func grantsEnd(o *operator) {
	for _, a := range []limiter.Algorithm{limiter.Fixed, limiter.Calendar} {
		o.clock.Set(0)
		check := o.check(a.String(), limiter.Window{Algorithm: a, Size: day, Limit: 10})
		o.grant(check, limiter.Grant{Units: 1}) // before a first request
		o.expectAdmitted(check, 11)
		o.grant(check, limiter.Grant{Units: 40})
		o.spend(check, 30)
		o.clock.Set(day)
		o.expectAdmitted(check, 10)
		if grants := o.usage(check).Grants; len(grants) != 2 || grants[1].Units != 40 || grants[1].Left != 0 {
			o.Fatalf("%v: got %+v", a, grants)
		}
	}
}

func anIDGrantsOnce(o *operator) {
	check, g := o.monthly("a", 1), limiter.Grant{ID: "invoice \"7\"\x00é", Units: 5}
	var added atomic.Int64
	var retries sync.WaitGroup
	for i := range 12 {
		retries.Go(func() {
			grant := g
			if i%2 == 1 {
				grant.ID = fmt.Sprint(i)
			}
			isNew, err := o.admin.AddGrant(o.Context(), check, grant)
			if err != nil {
				o.Error(err)
			}
			if isNew {
				added.Add(1)
			}
		})
	}
	retries.Wait()
	if added.Load() != 7 {
		o.Fatalf("%d grants were added, want 7", added.Load())
	}
	o.expectAdmitted(check, 1+7*5)

	o.setMonth(2)
	if isNew, err := o.admin.AddGrant(o.Context(), check, g); isNew || err != nil {
		o.Fatalf("two months later: %v, %v", isNew, err)
	}
	g.Units++
	if _, err := o.admin.AddGrant(o.Context(), check, g); !errors.Is(err, limiter.ErrGrantConflict) {
		o.Fatalf("with another amount: %v", err)
	}
	o.expectAdmitted(check, 1)
}

func keptGrants(o *operator) {
	check := o.monthly("a", 10)
	check.Overage = 3
	o.grant(check, limiter.Grant{ID: "first", Units: 20, Keep: true})
	o.grant(check, limiter.Grant{ID: "second", Units: 30, Keep: true})
	o.grant(check, limiter.Grant{Units: 5})
	o.spend(check, 10+5+8)
	o.setMonth(1)
	o.spend(check, 4)
	o.setMonth(5)
	o.spend(check, 10+13)
	if grants := o.usage(check).Grants; grants[0].Left != 0 || grants[1].Left != 29 || !grants[1].Keep {
		o.Fatalf("got %+v", grants)
	}
	o.expectAdmitted(check, 29+3)
	o.setMonth(6)
	o.expectAdmitted(check, 10+3)

	o.expectBill(check, 0, bill{used: 23, limit: 65, kept: 8})
	o.expectBill(check, 1, bill{used: 4, limit: 52})
	o.expectBill(check, 3, bill{})
	o.expectBill(check, 5, bill{used: 55, limit: 52, kept: 42, overage: 3})
	o.expectBill(check, 6, bill{used: 13, limit: 10, overage: 3})
}

func keptGrantsAndLateCosts(o *operator) {
	check := o.monthly("a", 0)
	o.grant(check, limiter.Grant{Units: 100, Keep: true})
	o.clock.Set(31*day - sec)
	at := o.spend(check, 40).Now
	o.setMonth(1)
	o.spend(check, 50)
	o.adjust(check, at, 25)
	o.expectBill(check, 0, bill{used: 65, limit: 100, kept: 65})
	o.expectBill(check, 1, bill{used: 50, limit: 35, kept: 35, overage: 15})
	o.adjust(check, at, -45)
	o.notice()
	o.expectAdmitted(check, 30)
	if d := o.take(check); d.RetryAfter != limiter.Never {
		o.Fatalf("with no credit left: got %+v", d)
	}
}

func revocations(o *operator) {
	for _, keep := range []bool{false, true} {
		check := o.monthly(fmt.Sprint(keep), 10)
		for _, id := range []string{"a", "b", "c"} {
			o.grant(check, limiter.Grant{ID: id, Units: 10, Keep: keep})
		}
		o.spend(check, 24)
		for _, step := range []struct {
			id    string
			units int64
		}{{"a", 0}, {"b", 6}, {"b", 0}} {
			units, err := o.admin.Revoke(o.Context(), check.Key, step.id)
			if err != nil || units != step.units {
				o.Fatalf("revoking %s: %d, %v", step.id, units, err)
			}
		}
		if _, err := o.admin.Revoke(o.Context(), check.Key, "d"); !errors.Is(err, limiter.ErrNoGrant) {
			o.Fatalf("revoking an unknown id: %v", err)
		}
		isNew, err := o.admin.AddGrant(o.Context(), check, limiter.Grant{ID: "b", Units: 10, Keep: keep})
		if grants := o.usage(check).Grants; isNew || err != nil || !grants[1].Revoked || grants[2].Left != 10 {
			o.Fatalf("granting a revoked id: %v, %v, and then %+v", isNew, err, grants)
		}
		o.notice()
		o.expectAdmitted(check, 10)
	}
}

func downgrades(o *operator) {
	check := o.monthly("a", 1000)
	o.grant(check, limiter.Grant{Units: 50, Keep: true})
	o.spend(check, 900)
	suspended := o.monthly("a", 0)
	o.spend(suspended, 20)
	o.expectBill(check, 0, bill{used: 920, limit: 50, kept: 20})
	o.setMonth(1)
	o.expectAdmitted(suspended, 30)

	upgraded := o.monthly("a", 5) // the period that has ended keeps its own limit
	o.setMonth(2)
	o.expectAdmitted(upgraded, 5)
	o.expectBill(check, 1, bill{used: 30, limit: 30, kept: 30})
}

func thresholdsAfterAGrant(o *operator) {
	check := o.notifying("", 10)
	o.expectThresholds(check, 11, 5, 8, 10)
	o.grant(check, limiter.Grant{Units: 90})
	o.adjust(check, o.clock.Now(), 45) // past 50% before any request has seen the grant
	o.expectThresholds(check, 50, 56, 80, 100)
}

func closedPeriods(o *operator) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	o.must(err)
	const months = 16
	turn := func(n int) time.Time { return time.Date(2028, time.Month(1+n), 17, 0, 0, 0, 0, berlin) }
	var check limiter.Check
	for n := range months {
		check = o.monthly("a", int64(100+n))
		check.Zone = berlin
		check.BillingDay = 17
		check.Name = fmt.Sprint("name ", n)
		check.Overage = limiter.AnyOverage
		o.clock.Set(turn(n).Sub(Epoch))
		o.spend(check, int64(100+2*n))
	}

	u := o.usage(check)
	w := u.Windows[0]
	if u.Name != "name 15" || len(w.History) != limiter.MaxHistory || w.Previous != w.History[0] {
		o.Fatalf("got %+v", u)
	}
	for n := range months {
		p, known := w.PeriodAt(turn(n).Add(day))
		if known != (n >= months-1-limiter.MaxHistory) {
			o.Fatalf("period %d is known: %v", n, known)
		}
		if known && (p.Used != int64(100+2*n) || p.Limit != int64(100+n) || p.Overage != int64(n) ||
			p.Name != fmt.Sprint("name ", n) || p.Start.String() != turn(n).String() || !p.End.Equal(turn(n+1))) {
			o.Fatalf("period %d: got %+v", n, p)
		}
	}
}

func settlingKeepsSettings(o *operator) {
	old := o.monthly("a", 10)
	old.Name = "old"
	r := o.viaTicket(o.spend(old, 5), old)
	upgraded := o.monthly("a", 1000)
	upgraded.Name = "new"
	upgraded.Overage = 7
	upgraded.BillingDay = 20
	o.spend(upgraded, 1)
	o.must(r.Settle(o.store, 50))

	o.setMonth(1)
	u := o.usage(old)
	if w := u.Windows[0]; u.Name != "new" || w.AllowedOverage != 7 || w.Current.End.Day() != 20 {
		o.Fatalf("got %+v", u)
	}
	o.expectBill(old, 0, bill{used: 51, limit: 1000})
}

func resets(o *operator) {
	check := o.monthly("a", 10)
	check.Ban = day
	o.spend(check, 7)
	o.setMonth(1)
	o.grant(check, limiter.Grant{Units: 5})
	o.grant(check, limiter.Grant{Units: 20, Keep: true})
	o.spend(check, 10+5+4)
	check.Cost = 30
	o.take(check)

	before, err := o.admin.Reset(o.Context(), check.Key)
	if err != nil || before.Allowed || before.Windows[0].Used != 19 || before.Windows[0].Ban == 0 {
		o.Fatalf("got %+v, %v", before, err)
	}
	o.notice()
	o.expectBill(check, 0, bill{used: 7, limit: 10})
	check.Cost = 1
	o.expectAdmitted(check, 10+16)

	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		check := o.check(a.String(), limiter.Window{Algorithm: a, Size: day, Limit: 3, Burst: 3})
		admitted := o.drain(check)
		_, err := o.admin.Reset(o.Context(), check.Key)
		o.must(err)
		o.notice()
		if again := o.drain(check); again != admitted {
			o.Fatalf("%v admitted %d, and %d after a reset", a, admitted, again)
		}
	}
}

func bansByHand(o *operator) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		check := o.check(a.String(), limiter.Window{Algorithm: a, Size: day, Limit: 100, Burst: 100})
		if a%2 == 0 { // the others have neither counters nor a ban of their own
			check.Ban = sec
			o.spend(check, 1)
		}
		until, err := o.admin.Ban(o.Context(), check.Key, time.Hour)
		if err != nil || !until.Equal(o.clock.Now().Add(time.Hour)) || !o.usage(check).BannedUntil.Equal(until) {
			o.Fatalf("%v: banned until %v, %v", a, until, err)
		}
		o.clock.Add(time.Minute)
		for _, d := range []limiter.Decision{o.peek(check), o.take(check), o.take(check)} {
			if d.Allowed || d.RetryAfter != 59*time.Minute || d.Windows[0].BanStarted {
				o.Fatalf("%v: got %+v", a, d)
			}
		}
		for _, want := range []bool{true, false} {
			was, err := o.admin.Unban(o.Context(), check.Key)
			if err != nil || was != want {
				o.Fatalf("%v: Unban says %v, %v", a, was, err)
			}
		}
		o.notice()
		o.spend(check, 1)
	}
}

func invalidOperations(o *operator) {
	grant := func(check limiter.Check, g limiter.Grant) error {
		_, err := o.admin.AddGrant(o.Context(), check, g)
		return err
	}
	ban := func(length time.Duration) error {
		_, err := o.admin.Ban(o.Context(), o.monthly("a", 1).Key, length)
		return err
	}
	for name, err := range map[string]error{
		"no units":     grant(o.monthly("a", 1), limiter.Grant{}),
		"a long id":    grant(o.monthly("a", 1), limiter.Grant{Units: 1, ID: fmt.Sprintf("%200d", 1)}),
		"a bucket":     grant(o.check("a", windows(limiter.TokenBucket, 1, day, 0)...), limiter.Grant{Units: 1}),
		"a kept fixed": grant(o.check("a", windows(limiter.Fixed, 1, day, 0)...), limiter.Grant{Units: 1, Keep: true}),
		"no length":    ban(0),
		"two years":    ban(2 * limiter.Year),
	} {
		if !errors.Is(err, limiter.ErrInvalid) {
			o.Errorf("%s: got %v", name, err)
		}
	}
	if u := o.usage(o.monthly("a", 1)); len(u.Windows) > 0 {
		o.Errorf("they left %+v", u)
	}
}
